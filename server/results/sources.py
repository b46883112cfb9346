"""The file behind a result, which may have been removed or changed since the result was made."""

from werkzeug.exceptions import Conflict

from server.context import lab, reader
from workers.catalogue import ANALYSES
from workers.core.data import Input
from workers.store import sources
from workers.store.tables import Job, JobInput


def source_of(job_input: JobInput) -> Input:
    """The input's file. Its `problem` is set if it can no longer be read as it was analysed."""
    analysis = ANALYSES[reader().get_one(Job, job_input.job_id).kind]
    return sources.source_of(lab().disk, analysis, job_input)


def readable(job_input: JobInput) -> Input:
    """The input's file, for a route that cannot answer without its pixels."""
    if (source := source_of(job_input)).problem:
        raise Conflict(f"{job_input.name} cannot be shown. {source.problem}")
    return source
