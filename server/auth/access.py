"""Decide who may see a study, and who may change it.

Members and administrators may do both. If a study is open to the lab, other users may see it but
not change it. Otherwise they get a 404 response for its records, as if those did not exist.
"""

from typing import Any, TypeVar

from flask import request
from sqlalchemy import ColumnElement, Select, exists, select, true
from sqlalchemy.orm import contains_eager
from werkzeug.exceptions import Forbidden, NotFound

from server.context import reader, user
from workers.store.tables import (
    File,
    GroupCheck,
    Job,
    JobInput,
    Membership,
    Sample,
    Schedule,
    Study,
)

Record = TypeVar("Record", Study, Sample, File, Job, Schedule, GroupCheck)


def may_change() -> ColumnElement[bool]:
    if user().is_admin:
        return true()
    return exists().where(Membership.study_id == Study.id, Membership.user_id == user().id)


def is_member(study: Study) -> bool:
    return bool(reader().scalar(select(Study.id).where(Study.id == study.id, may_change())))


def visible(table: type[Record]) -> Select[Record]:
    query: Select[Any] = select(table)
    if table is File:
        query = query.join(File.sample).join(Sample.study)
    elif table is not Study:
        study = getattr(table, "study")  # noqa: B009
        query = query.join(study).options(contains_eager(study))
    return query.where(Study.is_open | may_change())


def get(table: type[Record], record_id: int) -> Record:
    query = visible(table).add_columns(may_change()).where(table.id == record_id)
    row = reader().execute(query).first()
    if row is None:
        noun = table.__name__.removeprefix("Group").lower()
        raise NotFound(f"There is no such {noun}, or it is not shared with you.")
    if request.method not in ("GET", "HEAD") and not row[1]:
        raise Forbidden("Only the study's members can change it. Ask one of them to add you.")
    record: Record = row[0]
    return record


def finished_input(job_id: int, input_id: int) -> tuple[Job, JobInput]:
    """Return a finished analysis and one of its inputs, or raise 404 if that has no result."""
    job, job_input = get(Job, job_id), reader().get(JobInput, input_id)
    has_result = job.results_folder and job.action == "analyse"
    if not has_result or job_input is None or job_input.job_id != job.id or job_input.error:
        raise NotFound("The job has no result for that input.")
    return job, job_input


def require_admin() -> None:
    if not user().is_admin:
        raise Forbidden("Only an administrator can do that.")
