"""Stored guided checks of follicle counts, and which results each one corrects."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock

from cachetools import LRUCache, cached
from sqlalchemy import func, select

from server.context import reader
from workers.core.provenance import Provenance
from workers.follicles import checking
from workers.follicles.checking import Check, Drawn
from workers.follicles.correction import CheckCorrection
from workers.store.reviews import read_reviews, stamps
from workers.store.tables import GroupCheck, Job, JobInput, Sample


@dataclass(frozen=True)
class AppliedCheck:
    """A finished guided check that corrects one result."""

    id: int
    correction: CheckCorrection
    stamp: str
    """A cache key that changes whenever the check's answers might."""


def rows_key(job: Job) -> str | None:
    """Identifies a result's detections. A check applies to every result with the same key."""
    return Provenance(**job.provenance).rows_key if job.provenance else None


def slide_key(job: Job, slide: JobInput) -> str:
    return f"{job.sample_id}:{slide.sha256}"


def answered(stored: GroupCheck) -> tuple[Check, str]:
    """The check with its answers so far, and a cache key that changes whenever they might."""
    review_stamps = stamps(reader(), map(int, stored.covers))
    stamp = f"{stored.id} {stored.created_at} {sorted(review_stamps.items())}"
    return _answered(stored, stamp), stamp


@cached(LRUCache(200), key=lambda _, stamp: stamp, lock=Lock())
def _answered(stored: GroupCheck, _stamp: str) -> Check:
    by_file = read_reviews(reader(), "follicles", map(int, stored.covers))
    reviews = {f"{sample_id}:{sha256}": made for (sample_id, sha256), made in by_file.items()}
    drawn = Drawn.model_validate(stored.drawn)
    return Check(drawn, checking.answers(drawn, reviews))


def applied_checks(jobs: Sequence[Job]) -> dict[int, AppliedCheck]:
    """By job, the newest finished check that was drawn from the same detections."""
    by_job: dict[int, AppliedCheck] = {}
    in_studies = select(GroupCheck).where(GroupCheck.study_id.in_({job.study_id for job in jobs}))
    for stored in reader().scalars(in_studies.order_by(GroupCheck.id)).all() if jobs else []:
        drawn_from = (job for job in jobs if str(job.sample_id) in stored.covers)
        covered = [job for job in drawn_from if stored.covers[str(job.sample_id)] == rows_key(job)]
        if covered and is_valid(stored):
            check, stamp = answered(stored)
            if check.answers.is_complete:
                correction = CheckCorrection(check, stored.treatment_group)
                by_job |= {job.id: AppliedCheck(stored.id, correction, stamp) for job in covered}
    return by_job


def is_valid(stored: GroupCheck) -> bool:
    """Whether all of the check's samples still exist, and are still in its treatment group."""
    count = select(func.count()).where(Sample.id.in_(map(int, stored.covers)))
    remaining = reader().scalar(count.where(Sample.treatment_group == stored.treatment_group))
    return remaining == len(stored.covers)
