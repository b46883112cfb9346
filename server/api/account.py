"""A user's own API tokens."""

from flask import abort
from sqlalchemy import delete

from server import accounts
from server.api import schemas
from server.api.schemas import ById, Reply, reply
from server.context import lab, user
from workers.store.tables import Token

api = schemas.blueprint("tokens")


@api.post("/tokens", responses={201: schemas.TokenRecord})
def add_token(body: schemas.NewToken) -> Reply:
    """Make a token that acts as you."""
    with lab().database.write() as session:
        token, secret = accounts.add_token(session, user(), body.label)
    return reply(schemas.TokenRecord(id=token.id, token=secret), 201)


@api.delete("/tokens/<int:id>", responses={204: None})
def revoke_token(path: ById) -> Reply:
    """Revoke one of your tokens."""
    own = delete(Token).where(Token.id == path.id, Token.user_id == user().id)
    with lab().database.write() as session:
        if session.scalar(own.returning(Token.id)) is None:
            abort(404, "You have no such token.")
    return "", 204
