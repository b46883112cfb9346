"""A user's own password and API tokens."""

from flask import abort, request
from pydantic import Field
from sqlalchemy import delete

from server.api import schemas
from server.api.schemas import ById, Reply, reply
from server.auth import accounts, audit, login, throttle
from server.context import lab, user
from workers.store.tables import Token, User

api = schemas.blueprint("own")


class NewToken(schemas.Request):
    label: schemas.Name


class TokenRecord(schemas.Record):
    token: str = Field(description="The secret token. It cannot be read again later.")


class NewPassword(schemas.Request):
    current: str
    password: str


@api.put("/password", responses={204: None})
def change_password(body: NewPassword) -> Reply:
    """Change your password. Other browsers are logged out."""
    if not throttle.authenticate(user().name, body.current):
        abort(403, "The current password is wrong.")
    with lab().database.write() as session:
        accounts.set_password(session, account := session.get_one(User, user().id), body.password)
    if not request.authorization:
        login.log_in(account)
    return "", 204


@api.post("/tokens", responses={201: TokenRecord})
def add_token(body: NewToken) -> Reply:
    """Make a token that acts as you."""
    with lab().database.write() as session:
        token, secret = accounts.add_token(session, user(), body.label)
    return reply(TokenRecord(id=token.id, token=secret), 201)


@api.delete("/tokens/<int:id>", responses={204: None})
def revoke_token(path: ById) -> Reply:
    """Revoke one of your tokens."""
    statement = delete(Token).where(Token.id == path.id, Token.user_id == user().id)
    with lab().database.write() as session:
        if (label := session.scalar(statement.returning(Token.label))) is None:
            abort(404, "You have no such token.")
        audit.record(session, "revoked", f"token {label}")
    return "", 204
