"""Saved microscope profiles, which the whole lab shares."""

from flask import abort
from pydantic import BaseModel
from sqlalchemy import select

from server.api import schemas
from server.api.schemas import ById, Reply, reply
from server.context import lab, reader, user
from workers.core.parameters import Scale
from workers.motility import Positive
from workers.store.tables import Microscope

api = schemas.blueprint("microscopes")


class NewMicroscope(schemas.Request):
    name: schemas.Name
    mpp: Scale
    fps: schemas.Blank[Positive] = None
    depth: schemas.Blank[Positive] = None


class MicroscopeRecord(schemas.Record):
    name: str
    mpp: float
    fps: float | None
    depth: float | None


class Microscopes(BaseModel):
    microscopes: list[MicroscopeRecord]


@api.get("/microscopes", responses={200: Microscopes})
def list_microscopes() -> Reply:
    """List the profiles. A job can name one in place of its scale, frame rate and depth."""
    profiles = reader().scalars(select(Microscope).order_by(Microscope.name))
    return reply(Microscopes.model_validate({"microscopes": profiles}))


@api.post("/microscopes", responses={201: MicroscopeRecord})
def add_microscope(body: NewMicroscope) -> Reply:
    """Save a profile: µm per pixel and, for videos, frames per second and chamber depth in µm."""
    with lab().database.write() as session:
        if session.scalar(select(Microscope.id).filter_by(name=body.name)):
            abort(409, f"There is a profile {body.name} already. Choose another name.")
        session.add(added := Microscope(user_id=user().id, **body.model_dump()))
    return reply(MicroscopeRecord.model_validate(added), 201)


@api.delete("/microscopes/<int:id>", responses={204: None})
def remove_microscope(path: ById) -> Reply:
    """Delete a profile that you saved. Results keep their values."""
    with lab().database.write() as session:
        profile = session.get(Microscope, path.id) or abort(404, "There is no such profile.")
        if profile.user_id != user().id and not user().is_admin:
            abort(403, "Only the person who saved it, or an administrator, can delete it.")
        session.delete(profile)
    return "", 204
