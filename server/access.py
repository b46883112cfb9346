"""The one check on who may see a study. To anyone else, its records do not exist."""

from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Select, exists, select, true
from sqlalchemy.orm import contains_eager
from werkzeug.exceptions import NotFound

from server.context import reader, user
from workers.store.tables import File, Job, JobInput, Membership, Sample, Study

Record = TypeVar("Record", Study, Sample, File, Job)


def _may_see() -> ColumnElement[bool]:
    if user().is_admin:
        return true()
    return exists().where(Membership.study_id == Study.id, Membership.user_id == user().id)


def visible(table: type[Record]) -> Select[Record]:
    query: Select[Any] = select(table)
    if table is File:
        query = query.join(File.sample).join(Sample.study)
    elif table is not Study:
        study = Job.study if table is Job else Sample.study
        query = query.join(study).options(contains_eager(study))
    return query.where(_may_see())


def get(table: type[Record], key: int) -> Record:
    record = reader().scalar(visible(table).where(table.id == key))
    if record is None:
        raise NotFound(f"There is no such {table.__name__.lower()}, or it is not shared with you.")
    return record


def result(job_id: int, input_id: int) -> tuple[Job, JobInput]:
    """An input that a finished job has a result for."""
    job, used = get(Job, job_id), reader().get(JobInput, input_id)
    has_result = job.results_folder and job.action == "analyse"
    if not has_result or used is None or used.job_id != job.id or used.error:
        raise NotFound("The job has no result for that input.")
    return job, used
