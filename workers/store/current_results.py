"""A sample's current result: the newest analysis of the files that it has now.

If that analysis gave no total, or the files have changed since, there is no current result. An
earlier one never takes its place. Each job stores its `standing`, so that a study's current results
are found by one query. Call `refresh` in every transaction that changes a sample's files or jobs.
"""

from collections.abc import Sequence

from sqlalchemy import Select, select
from sqlalchemy.orm import Session, defer

from workers.catalogue import ANALYSES
from workers.store.contents import SampleFile, contents, suitable
from workers.store.disk import ABSENCES
from workers.store.tables import LACKING, UNFINISHED, Job, Sample

IS_NEWEST = Job.standing.in_(("latest", "outdated")) & Job.sample_id.is_not(None)
"""Selects each sample's newest job of each kind, whatever became of it."""
IS_CURRENT = (Job.standing == "latest") & Job.series.is_not(None)
"""Selects the jobs that are current results. Only a sample's total has a series."""


def newest(session: Session, sample_id: int, kind: str) -> Job | None:
    jobs = select(Job).filter_by(sample_id=sample_id, kind=kind).options(defer(Job.summary))
    return session.scalar(jobs.where(IS_NEWEST))


def with_newest(samples: Select[Sample], kind: str) -> Select[Sample, Job]:
    """Adds each sample's newest job of this kind, which is None if it has no such job."""
    newest_job = (Job.sample_id == Sample.id) & (Job.kind == kind) & IS_NEWEST
    return samples.add_columns(Job).outerjoin(Job, newest_job).options(defer(Job.summary))


def refresh(session: Session, sample_id: int) -> None:
    """Set the standing of the sample's jobs. The caller holds the sample's lock."""
    session.flush()
    query = select(Job).filter_by(sample_id=sample_id).options(defer(Job.summary)).order_by(Job.id)
    if not (jobs := session.scalars(query).all()):
        return
    sample, items = session.get_one(Sample, sample_id), contents(session, sample_id)
    last = {job.kind: job for job in jobs}
    for job in jobs:
        if job is last[job.kind]:
            session.expire(job, ["inputs"])  # the database unlinks the files that were deleted
            job.change = sample.problem or _first_missing(job, items) or first_change(job, items)
            job.standing = "outdated" if job.change else "latest"
        else:
            job.standing, job.change = "replaced", None
    session.flush()


def refresh_after_arrival(session: Session, sample_id: int) -> None:
    """Refresh only if a job is still `latest`, as a new file cannot make a job current again."""
    if session.scalar(select(Job.id).filter_by(sample_id=sample_id, standing="latest").limit(1)):
        refresh(session, sample_id)


def first_change(job: Job, items: Sequence[SampleFile]) -> str | None:
    """A sentence on the first change of files that outdates the job, or None if there is none.

    A file that was there when the job began, and was not chosen for it, does not count.
    """
    present = {item.file.id for item in items}
    analysed = {source.file_id for source in job.inputs}
    if gone := next((source for source in job.inputs if source.file_id not in present), None):
        return f"{gone.name} has been removed or replaced since this analysis began."
    relevant = analysed | {item.file.id for item in suitable(ANALYSES[job.kind], items)}
    for item in items:
        if item.changed_at > job.created_at and item.file.id in relevant:
            return f"{item.file.name} has been added or changed since this analysis began."
    return None


def _first_missing(job: Job, items: Sequence[SampleFile]) -> str | None:
    analysed = {source.file_id for source in job.inputs}
    for item in (item for item in items if item.file.presence in LACKING):
        if item.file.id in analysed or item.changed_at > job.created_at:
            return f"{item.file.name}: {ABSENCES[item.file.presence]}"
    return None


def why_not_current(job: Job) -> str | None:
    """A sentence on why a sample's job is not its current result, or None if it is."""
    if job.standing == "replaced":
        return "The sample has a newer analysis."
    if job.change:
        return job.change
    if job.state in UNFINISHED:
        return "Its newest analysis has not finished."
    if job.state == "cancelled":
        return "Its newest analysis was cancelled."
    if job.error:
        return f"Its newest analysis failed. {job.error}"
    return None if job.series else str((job.summary or {}).get("no_total"))
