"""Users, allowed folders, the audit log and the server's status."""

from pathlib import Path

from flask import abort
from pydantic import BaseModel, Field
from sqlalchemy import delete, select

from server.api import schemas
from server.api.schemas import ById, Reply, reply
from server.auth import access, accounts, audit
from server.context import lab, reader, user
from server.runtime import health
from workers.store.tables import Event, Root, User

api = schemas.blueprint("administration")
api.before_request(access.require_admin)


class NewUser(schemas.Request):
    name: str
    password: str
    is_admin: bool = False


class UserChange(schemas.Request):
    password: str | None = Field(
        None, description="A new password. It logs the user out everywhere, and lifts a lockout."
    )
    is_admin: bool | None = None
    is_active: bool | None = Field(None, description="False blocks the user's logins and tokens.")


class UserRecord(schemas.Record):
    name: str
    is_admin: bool
    is_active: bool


class Users(BaseModel):
    users: list[UserRecord]


class NewRoot(schemas.Request):
    path: schemas.Folder


class RootRecord(schemas.Record):
    path: str


class EventRecord(schemas.Record):
    user: str
    action: str
    subject: str
    created_at: schemas.Time


class Events(BaseModel):
    events: list[EventRecord]


@api.get("/users", responses={200: Users})
def list_users() -> Reply:
    """List the users."""
    return reply(Users.model_validate({"users": reader().scalars(select(User).order_by(User.id))}))


@api.post("/users", responses={201: UserRecord})
def add_user(body: NewUser) -> Reply:
    """Add a user."""
    with lab().database.write() as session:
        added = accounts.add_user(session, body.name, body.password, body.is_admin)
    return reply(UserRecord.model_validate(added), 201)


@api.patch("/users/<int:id>", responses={200: UserRecord})
def change_user(path: ById, body: UserChange) -> Reply:
    """Change a user's password or rights."""
    if path.id == user().id and False in (body.is_admin, body.is_active):
        abort(409, "You cannot take away your own rights. Ask another administrator.")
    with lab().database.write() as session:
        changed = session.get(User, path.id) or abort(404, "There is no such user.")
        if body.password is not None:
            accounts.set_password(session, changed, body.password)
        for name, value in body.model_dump(exclude_none=True, exclude={"password"}).items():
            setattr(changed, name, value)
            audit.record(session, f"set {name} to {value}", f"user {changed.name}")
        if not changed.is_active:
            accounts.end_logins(session, changed)
    return reply(UserRecord.model_validate(changed))


@api.post("/roots", responses={201: RootRecord})
def add_root(body: NewRoot) -> Reply:
    """Allow any user to watch a folder on the server, or a folder inside it."""
    folder, data = Path(body.path).resolve(), lab().disk.root.resolve()
    if not Path(body.path).is_absolute() or not folder.is_dir():
        abort(422, f"The server has no folder {body.path}. Give its absolute path.")
    if folder.is_relative_to(data) or data.is_relative_to(folder):
        abort(422, "That would let users read each other's uploads. Choose a narrower folder.")
    with lab().database.write() as session:
        root = session.scalar(select(Root).filter_by(path=str(folder))) or Root(path=str(folder))
        session.add(root)
        audit.record(session, "allowed", f"folder {folder}")
    return reply(RootRecord.model_validate(root), 201)


@api.delete("/roots/<int:id>", responses={204: None})
def remove_root(path: ById) -> Reply:
    """Remove an allowed folder. Schedules can no longer read the files inside it."""
    with lab().database.write() as session:
        removed = session.scalar(delete(Root).where(Root.id == path.id).returning(Root.path))
        audit.record(session, "disallowed", f"folder {removed or abort(404, 'No such folder.')}")
    return "", 204


@api.get("/events", responses={200: Events})
def list_events(query: schemas.Search) -> Reply:
    """Read the audit log."""
    matches = query.matches(Event.user, Event.action, Event.subject)
    events = select(Event).where(Event.id < query.before, matches).order_by(Event.id.desc())
    return reply(Events.model_validate({"events": reader().scalars(events.limit(query.limit))}))


@api.get("/status", responses={200: health.Status})
def get_status() -> Reply:
    """Get the state of the workers, queues and disk, with any problems."""
    return reply(health.status(lab(), reader()))
