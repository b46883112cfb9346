"""Start analyses, follow them, and download their results."""

from collections.abc import Sequence
from typing import Annotated, Any

from flask import Response, abort, send_from_directory
from pydantic import AfterValidator, BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import defer

from server.api import schemas
from server.api.schemas import ById, Reply, reply
from server.api.studies import newest
from server.auth import access, audit
from server.context import lab, reader
from server.results import reviewed, sources
from server.studies import submission
from server.studies.deletion import delete_record
from workers.catalogue import ANALYSES
from workers.core.analysis import Action
from workers.core.summary import Summary
from workers.jobs.queue import lifecycle
from workers.store.tables import Job, Sample, Standing, State, Study

api = schemas.blueprint("jobs")


class ChosenFile(schemas.Request):
    id: schemas.Id
    name: Annotated[str, Field(max_length=700), AfterValidator(schemas.one_line)] | None = Field(
        None, description="The file's name in the tables. By default, its name in the sample."
    )


def _describe_parameters(schema: dict[str, Any]) -> None:
    models = [a.parameters for a in ANALYSES.values()]
    models += [a.training.parameters for a in ANALYSES.values() if a.training]
    schema["anyOf"] = [model.model_json_schema() | {"required": []} for model in models]


class NewJob(schemas.Request):
    sample_id: schemas.Id | None = Field(
        None, description="The sample to analyse or to learn from."
    )
    study_id: schemas.Id | None = Field(
        None, description="A study, to train or evaluate on all of its samples."
    )
    action: Action = "analyse"
    kind: schemas.Kind
    parameters: dict[str, Any] = Field(
        {}, description="The species is the sample's.", json_schema_extra=_describe_parameters
    )
    files: list[ChosenFile] | None = Field(None, description="By default, all that suit the kind.")
    declined: list[schemas.Id] | None = Field(
        None,
        description="The ids of the files that you leave out on purpose. If this is given, a "
        "suitable file that is in neither list refuses the job.",
    )
    microscope: schemas.Text = Field(
        "", description="A saved microscope profile, which supplies missing parameters."
    )
    tonight: bool = Field(False, description="Wait for the lab's nightly window.")


class JobRecord(schemas.Record):
    study_id: int
    sample_id: int | None
    kind: str
    action: Action
    made_model: bool = Field(description="Whether it made a model, which is named `job-ID`.")
    parameters: dict[str, Any]
    state: State
    night: str | None = Field(description="The window that it runs in, if it is batch work.")
    progress: float = Field(0, description="The share done, from 0 to 1.")
    error: str | None
    standing: Standing = Field(
        description="`latest` for a sample's newest job of its kind, until the sample's files "
        "change and it is `outdated`. Earlier jobs are `replaced`."
    )
    change: str | None = Field(description="Why it is outdated.")
    created_at: schemas.Time
    finished_at: schemas.Time | None


class InputRecord(schemas.Record):
    file_id: int | None
    name: str
    error: str | None


class JobResult(JobRecord):
    summary: Summary | None = Field(description="Null until the job has ended with a result.")
    inputs: list[InputRecord] = Field([], description="Empty until the job has a result.")


class JobQuery(schemas.Page):
    sample_id: schemas.Id | None = None


class Followed(schemas.Request):
    jobs: str = Field(pattern=r"^[0-9]{1,9}(,[0-9]{1,9}){0,499}$", description="Ids, as in 1,2,3.")


class Jobs(BaseModel):
    jobs: list[JobRecord]


class Download(BaseModel):
    id: int
    name: str


class Version(BaseModel):
    predicted: bool = Field(False, description="Get the model's own output, without reviews.")


def job_records(jobs: Sequence[Job]) -> list[JobRecord]:
    done = lifecycle.progress_of(reader(), jobs)
    return [
        JobRecord.model_validate(job).model_copy(update={"progress": done[job.id]}) for job in jobs
    ]


def job_result(job: Job) -> JobResult:
    fields = dict(job_records([job])[0]) | {"summary": None}
    if job.summary:
        fields |= {"summary": reviewed.summaries([job])[0], "inputs": job.inputs}
    return JobResult.model_validate(fields)


@api.get("/jobs", responses={200: Jobs})
def list_jobs(query: JobQuery) -> Reply:
    """List the jobs that you may see."""
    jobs = newest(Job, query, *([Job.sample_id == query.sample_id] if query.sample_id else []))
    return reply(Jobs(jobs=job_records(jobs)))


@api.post("/jobs", responses={201: JobResult})
def start_job(body: NewJob) -> Reply:
    """Queue an analysis of a sample's files, or training or evaluation on labelled ones."""
    analysis = ANALYSES[body.kind]
    if body.sample_id:
        samples = [access.get(Sample, body.sample_id)]
    elif body.study_id and body.action != "analyse":
        query = select(Sample).where(Sample.study_id == access.get(Study, body.study_id).id)
        species = body.parameters.get("species")
        samples = [s for s in reader().scalars(query) if species in (None, s.species)]
    else:
        abort(422, "Give a sample_id or, to train or evaluate, a study_id.")
    chosen = None if body.files is None else [(file.id, file.name) for file in body.files]
    options = body.model_dump(include={"declined", "tonight", "microscope"})
    job = submission.start(samples, analysis, body.action, body.parameters, chosen, **options)
    return reply(job_result(job), 201)


@api.get("/jobs/<int:id>", responses={200: JobResult})
def get_job(path: ById) -> Reply:
    """Get a job's state and progress and, once it has ended, its figures."""
    return reply(job_result(access.get(Job, path.id)))


@api.post("/jobs/<int:id>/cancel", responses={200: JobResult})
def cancel_job(path: ById) -> Reply:
    """Stop a job and drop its rows. A job that has ended is left as it is."""
    job = access.get(Job, path.id)
    with lab().database.write() as session:
        lifecycle.cancel(session, job.id)
        audit.record(session, "cancelled", job)
    reader().refresh(job)
    return reply(job_result(job))


@api.post("/jobs/<int:id>/retry", responses={201: JobResult})
def retry_job(path: ById) -> Reply:
    """Queue a failed, cancelled or outdated job again, on the files that its sample has now.

    Files that were analysed successfully are not analysed again.
    """
    return reply(job_result(submission.retry(access.get(Job, path.id))), 201)


@api.delete("/jobs/<int:id>", responses={204: None, 409: schemas.Problem})
def delete_job(path: ById) -> Reply:
    """Delete a job and its results. Its files and their reviews stay.

    If it holds a promoted model, add `?confirm=true`.
    """
    delete_record(lab(), access.get(Job, path.id))
    return "", 204


@api.get("/progress", responses={200: None})
def follow_jobs(query: Followed) -> Reply:
    """Follow jobs as server-sent events.

    Each answer is one event, after which the browser connects again. An open stream therefore
    holds no thread of the server, and the right to see each job is checked every time.
    """
    wanted = access.visible(Job).where(Job.id.in_(map(int, query.jobs.split(","))))
    jobs = Jobs(jobs=job_records(reader().scalars(wanted.options(defer(Job.summary))).all()))
    fields = {"id", "state", "standing", "progress"}
    event = jobs.model_dump_json(include={"jobs": {"__all__": fields}})
    return Response(f"retry: 500\ndata: {event}\n\n", mimetype="text/event-stream")


@api.get("/jobs/<int:id>/results/<name>", responses={200: None, 409: schemas.Problem})
def download(path: Download, query: Version) -> Reply:
    """Download one of the summary's `outputs`, with the reviews applied."""
    job = access.get(Job, path.id)
    if not job.results_folder:
        abort(409, f"The job has no results: it is {job.state}.")
    if query.predicted or not reviewed.download_stamp(job):
        response = send_from_directory(lab().disk.finished(job), path.name, as_attachment=True)
    elif (content := reviewed.download(job, path.name)) is not None:
        response = schemas.attachment(content, path.name)
    else:
        for job_input in job.inputs if path.name in (job.summary or {})["outputs"] else []:
            sources.readable(job_input)  # a missing input gives a 409 that names it
        abort(404, "With its reviews applied, the result has no such file.")
    response.cache_control.private = True
    return response
