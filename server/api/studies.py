"""Studies and their samples."""

from collections.abc import Sequence

from flask import abort
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, delete, select

from server.api import schemas
from server.api.schemas import ById, Reply, reply
from server.auth import access, accounts, audit
from server.context import lab, reader, user
from server.studies import creation
from server.studies.deletion import delete_record
from workers.core.parameters import SpeciesName
from workers.store.contents import group_spelling
from workers.store.tables import Membership, Sample, Study, User

api = schemas.blueprint("studies")


class NewStudy(schemas.Request):
    name: schemas.Name


class StudyChange(schemas.Request):
    name: schemas.Name | None = None
    is_open: bool | None = Field(None, description="Whether the whole lab may look at it.")


class NewMember(schemas.Request):
    name: schemas.Name = Field(description="A user's name.")


class Member(schemas.Record):
    name: str


class Members(BaseModel):
    members: list[Member]


class StudyRecord(schemas.Record):
    name: str
    is_open: bool
    created_at: schemas.Time


class StudyQuery(schemas.Search):
    mine: bool = Field(False, description="List only studies that you may change.")
    name: schemas.Text = Field("", description="List only studies with exactly this name.")


class Studies(BaseModel):
    studies: list[StudyRecord]


class NewSample(schemas.Request):
    name: schemas.Name
    species: SpeciesName
    subject: schemas.Text = Field("", description="The animal's or patient's id.")
    treatment_group: schemas.Text = ""


class SampleChange(schemas.Request):
    name: schemas.Name | None = None
    subject: schemas.Text | None = None
    treatment_group: schemas.Text | None = None


class SampleRecord(schemas.Record):
    study_id: int
    name: str
    species: str
    subject: str
    treatment_group: str
    simulated: bool
    created_at: schemas.Time


class Samples(BaseModel):
    samples: list[SampleRecord]


def newest(
    table: type[access.Record], page: schemas.Page, *conditions: ColumnElement[bool]
) -> Sequence[access.Record]:
    query = access.visible(table).where(table.id < page.before, *conditions)
    return reader().scalars(query.order_by(table.id.desc()).limit(page.limit)).all()


@api.get("/studies", responses={200: Studies})
def list_studies(query: StudyQuery) -> Reply:
    """List the studies that you may see."""
    matches = Study.name == query.name if query.name else query.matches(Study.name)
    studies = newest(Study, query, matches, *([access.may_change()] if query.mine else []))
    return reply(Studies.model_validate({"studies": studies}))


@api.post("/studies", responses={201: StudyRecord})
def add_study(body: NewStudy) -> Reply:
    """Make a study, with you as its member."""
    with lab().database.write() as session:
        study = creation.add_study(session, body.name, user())
    return reply(StudyRecord.model_validate(study), 201)


@api.get("/studies/<int:id>", responses={200: StudyRecord})
def get_study(path: ById) -> Reply:
    """Get a study."""
    return reply(StudyRecord.model_validate(access.get(Study, path.id)))


@api.patch("/studies/<int:id>", responses={200: StudyRecord})
def change_study(path: ById, body: StudyChange) -> Reply:
    """Rename a study, or open it to the lab."""
    return reply(StudyRecord.model_validate(_update(access.get(Study, path.id), body)))


@api.delete("/studies/<int:id>", responses={204: None, 409: schemas.Problem})
def delete_study(path: ById) -> Reply:
    """Delete a study with all its samples, uploads and results.

    If it holds a promoted model, add `?confirm=true`.
    """
    delete_record(lab(), access.get(Study, path.id))
    return "", 204


def members(study: Study) -> Sequence[User]:
    query = select(User).join(Membership).where(Membership.study_id == study.id)
    return reader().scalars(query.order_by(User.name)).all()


@api.get("/studies/<int:id>/members", responses={200: Members})
def list_members(path: ById) -> Reply:
    """List a study's members."""
    return reply(Members.model_validate({"members": members(access.get(Study, path.id))}))


@api.post("/studies/<int:id>/members", responses={201: Member})
def add_member(path: ById, body: NewMember) -> Reply:
    """Let another user see and change a study."""
    study = access.get(Study, path.id)
    member = accounts.find_user(reader(), body.name) or abort(422, f"There is no user {body.name}.")
    with lab().database.write() as session:
        session.merge(Membership(study_id=study.id, user_id=member.id))
        audit.record(session, f"added {member.name} to", study)
    return reply(Member.model_validate(member), 201)


class ByMember(ById):
    user_id: int


@api.delete("/studies/<int:id>/members/<int:user_id>", responses={204: None})
def remove_member(path: ByMember) -> Reply:
    """Remove a member from a study. The last member cannot be removed."""
    study = access.get(Study, path.id)
    names = {member.id: member.name for member in members(study)}
    if path.user_id not in names:
        abort(404, "The study has no such member.")
    if len(names) == 1:
        abort(409, "A study needs a member. Add another first.")
    with lab().database.write() as session:
        session.execute(delete(Membership).filter_by(study_id=study.id, user_id=path.user_id))
        audit.record(session, f"removed {names[path.user_id]} from", study)
    return "", 204


@api.get("/studies/<int:id>/samples", responses={200: Samples})
def list_samples(path: ById, query: schemas.Search) -> Reply:
    """List a study's samples."""
    matches = query.matches(Sample.name, Sample.subject, Sample.treatment_group)
    samples = newest(Sample, query, Sample.study_id == access.get(Study, path.id).id, matches)
    return reply(Samples.model_validate({"samples": samples}))


@api.post("/studies/<int:id>/samples", responses={201: SampleRecord})
def add_sample(path: ById, body: NewSample) -> Reply:
    """Add a sample: an ovary or an ejaculate."""
    sample = Sample(study_id=access.get(Study, path.id).id, **body.model_dump())
    with lab().database.write() as session:
        sample.treatment_group = group_spelling(session, sample.study_id, body.treatment_group)
        session.add(sample)
    return reply(SampleRecord.model_validate(sample), 201)


@api.get("/samples/<int:id>", responses={200: SampleRecord})
def get_sample(path: ById) -> Reply:
    """Get a sample."""
    return reply(SampleRecord.model_validate(access.get(Sample, path.id)))


@api.patch("/samples/<int:id>", responses={200: SampleRecord})
def change_sample(path: ById, body: SampleChange) -> Reply:
    """Correct a sample's name, animal or group."""
    sample = access.get(Sample, path.id)
    if (typed := body.treatment_group) is not None:
        body.treatment_group = group_spelling(reader(), sample.study_id, typed, sample.id)
    return reply(SampleRecord.model_validate(_update(sample, body)))


@api.delete("/samples/<int:id>", responses={204: None, 409: schemas.Problem})
def delete_sample(path: ById) -> Reply:
    """Delete a sample with its uploads, results and reviews, and free their space.

    If it holds a promoted model, add `?confirm=true`.
    """
    delete_record(lab(), access.get(Sample, path.id))
    return "", 204


def _update(record: Study | Sample, body: schemas.Request) -> object:
    with lab().database.write() as session:
        stored = session.get_one(type(record), record.id)
        for name, value in body.model_dump(exclude_none=True).items():
            if getattr(stored, name) != value:
                audit.record(session, f"set {name} to {value!r}", record)
                setattr(stored, name, value)
    return stored
