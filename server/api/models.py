"""A study's models: train one on its reviews, fit one to its groups, promote one, roll back."""

from flask import abort
from pydantic import BaseModel, Field
from sqlalchemy import select

from server.api import schemas
from server.api.jobs import JobResult, job_result
from server.api.schemas import ById, Reply, reply
from server.auth import access, audit
from server.context import lab, reader, user
from server.studies import submission, training_jobs
from workers.catalogue import ANALYSES
from workers.core.parameters import Effort, SpeciesName
from workers.store.tables import Promotion, Study

api = schemas.blueprint("models")


class KindAndSpecies(schemas.Request):
    kind: schemas.Kind
    species: SpeciesName


class TrainingRequest(KindAndSpecies):
    effort: Effort = 1


class HyperactivationRequest(schemas.Request):
    species: SpeciesName
    control: schemas.Text
    treated: schemas.Text


class PromotionRequest(KindAndSpecies):
    model: schemas.Name = Field(description="A shipped model's name, or job-ID for a trained one.")


class DefaultModel(BaseModel):
    model: str | None = Field(description="The study's default model, or null for the shipped one.")


@api.post("/studies/<int:id>/training", responses={201: JobResult})
def train_on_reviews(path: ById, body: TrainingRequest) -> Reply:
    """Fine-tune the study's current model on its reviews. Unreviewed objects are not used."""
    study = access.get(Study, path.id)
    job = training_jobs.from_reviews(study, ANALYSES[body.kind], body.species, body.effort)
    return reply(job_result(job), 201)


@api.post("/studies/<int:id>/hyperactivation", responses={201: JobResult})
def fit_hyperactivation(path: ById, body: HyperactivationRequest) -> Reply:
    """Fit a hyperactivation model to the tracks of two treatment groups."""
    job = training_jobs.from_groups(
        access.get(Study, path.id), body.species, body.control, body.treated
    )
    return reply(job_result(job), 201)


@api.post("/studies/<int:id>/promote", responses={200: DefaultModel})
def promote(path: ById, body: PromotionRequest) -> Reply:
    """Make a model the default of the study's new analyses. Old results keep theirs."""
    study = access.get(Study, path.id)
    submission.validate_settings(
        ANALYSES[body.kind], "analyse", {"species": body.species, "model": body.model}
    )
    with lab().database.write() as session:
        session.add(Promotion(study_id=study.id, user_id=user().id, **body.model_dump()))
        audit.record(session, f"promoted the {body.kind} model {body.model} in", study)
    return reply(DefaultModel(model=body.model))


@api.post("/studies/<int:id>/roll-back", responses={200: DefaultModel})
def roll_back(path: ById, body: KindAndSpecies) -> Reply:
    """Go back to the model that was in use before the last promotion."""
    study = access.get(Study, path.id)
    promotions = select(Promotion).filter_by(study_id=study.id, **body.model_dump())
    with lab().database.write() as session:
        last = session.scalar(promotions.order_by(Promotion.id.desc()).limit(1))
        session.delete(last or abort(409, "No model has been promoted, so there is none to undo."))
        audit.record(session, f"rolled back the {body.kind} model in", study)
    return reply(
        DefaultModel(model=submission.promoted(reader(), study.id).get((body.kind, body.species)))
    )
