"""Studies and their samples."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement

from server import access, samples
from server.api import schemas
from server.api.schemas import ById, Reply, reply
from server.context import lab, reader, user
from workers.store.tables import Sample, Study

api = schemas.blueprint("studies")


def newest(
    table: type[access.Record], page: schemas.Page, *conditions: ColumnElement[bool]
) -> Sequence[access.Record]:
    query = access.visible(table).where(table.id < page.before, *conditions)
    return reader().scalars(query.order_by(table.id.desc()).limit(page.limit)).all()


@api.get("/studies", responses={200: schemas.Studies})
def list_studies(query: schemas.StudyQuery) -> Reply:
    """List the studies that you may see."""
    found = newest(Study, query, *([Study.name == query.name] if query.name else []))
    return reply(schemas.Studies.model_validate({"studies": found}))


@api.post("/studies", responses={201: schemas.StudyRecord})
def add_study(body: schemas.NewStudy) -> Reply:
    """Make a study, with you as its member."""
    with lab().database.write() as session:
        study = samples.add_study(session, body.name, user())
    return reply(schemas.StudyRecord.model_validate(study), 201)


@api.get("/studies/<int:id>", responses={200: schemas.StudyRecord})
def get_study(path: ById) -> Reply:
    """Get a study."""
    return reply(schemas.StudyRecord.model_validate(access.get(Study, path.id)))


@api.get("/studies/<int:id>/samples", responses={200: schemas.Samples})
def list_samples(path: ById, query: schemas.Page) -> Reply:
    """List a study's samples."""
    found = newest(Sample, query, Sample.study_id == access.get(Study, path.id).id)
    return reply(schemas.Samples.model_validate({"samples": found}))


@api.post("/studies/<int:id>/samples", responses={201: schemas.SampleRecord})
def add_sample(path: ById, body: schemas.NewSample) -> Reply:
    """Add a sample: an ovary or an ejaculate."""
    sample = Sample(study_id=access.get(Study, path.id).id, **body.model_dump())
    with lab().database.write() as session:
        session.add(sample)
    return reply(schemas.SampleRecord.model_validate(sample), 201)


@api.get("/samples/<int:id>", responses={200: schemas.SampleRecord})
def get_sample(path: ById) -> Reply:
    """Get a sample."""
    return reply(schemas.SampleRecord.model_validate(access.get(Sample, path.id)))
