"""A job's result as it stands now: with its reviews applied, and corrected by its group's check.

Predictions are never changed. What follows from them is worked out on demand, and kept for as long
as the reviews stay the same.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import TYPE_CHECKING

from cachetools import LRUCache, cached

from server.context import lab, reader
from workers.analysis import Input, Tables
from workers.catalogue import ANALYSES
from workers.formats.summary import Summary
from workers.jobs.lifecycle import parameters_of
from workers.reviews import Reviews
from workers.store.disk import discard
from workers.store.reviews import read_reviews, stamps
from workers.store.tables import Job, JobInput

if TYPE_CHECKING:
    from server.checks import Correction

_CACHED_ROWS = 1_500_000


def is_reviewable(job: Job) -> bool:
    return bool(job.sample_id and job.summary and job.action == "analyse")


def stamp(job: Job) -> str:
    return stamps(reader(), [job.sample_id or 0]).get((job.sample_id or 0, job.kind), "")


def _size(tables: Tables) -> int:
    return sum(map(len, tables.values())) + 1000


@cached(
    LRUCache(_CACHED_ROWS, _size),
    key=lambda job, stamp, used=None: (job.results_folder, stamp, used and used.id),
    lock=Lock(),
)
def applied(job: Job, stamp: str, used: JobInput | None = None) -> Tables:
    """The rows of the job, or of one input. Those that a review rejected are flagged."""
    reviews = reviews_of(job, [used] if used else job.inputs) if stamp else {}
    models = (job.summary or {})["models"]
    return ANALYSES[job.kind].reviewing.apply(_predicted(job, used), reviews, models)


@cached(
    LRUCache(_CACHED_ROWS, _size),
    key=lambda job, used: (job.results_folder, used and used.id),
    lock=Lock(),
)
def _predicted(job: Job, used: JobInput | None) -> Tables:
    from workers.results import in_order
    from workers.store.rows import read_rows

    rows = read_rows(reader(), ANALYSES[job.kind], job.id, used.name if used else None)
    return rows if used else in_order(rows, [each.name for each in job.inputs])


def rows_of(job: Job, used: JobInput | None = None) -> Tables:
    return applied(job, stamp(job), used)


def reviews_of(job: Job, inputs: Sequence[JobInput]) -> Reviews:
    found = read_reviews(reader(), job.kind, [sample_id := job.sample_id or 0])
    own = {
        used.name: found.get((sample_id, used.sha256 or "")) for used in inputs if not used.error
    }
    return {name: reviews for name, reviews in own.items() if reviews}


def summaries(jobs: Sequence[Job]) -> list[Summary]:
    """Of jobs that have one. Jobs without reviews cost no query of their own."""
    from server.checks import corrections

    marks = stamps(reader(), {job.sample_id for job in jobs if job.sample_id})
    by_job = corrections([job for job in jobs if job.kind == "follicles" and is_reviewable(job)])
    return [
        _summary(job, marks.get((job.sample_id or 0, job.kind), ""), by_job.get(job.id))
        for job in jobs
    ]


@cached(
    LRUCache(2000),
    key=lambda job, stamp, correction: (job.results_folder, stamp, correction and correction.stamp),
    lock=Lock(),
)
def _summary(job: Job, stamp: str, correction: "Correction | None") -> Summary:
    return _revised(job, stamp, correction, None)


def _revised(job: Job, stamp: str, correction: "Correction | None", folder: Path | None) -> Summary:
    summary = Summary.model_validate(job.summary)
    if stamp and is_reviewable(job) and (reviewed := list(reviews_of(job, job.inputs))):
        from workers.revision import revised

        parameters = parameters_of(reader(), lab().disk, job)
        summary = revised(
            ANALYSES[job.kind],
            parameters,
            summary,
            _sources(job),
            applied(job, stamp),
            reviewed,
            folder,
        )
    return correction.apply(summary, applied(job, stamp)) if correction else summary


def folder(job: Job) -> Path:
    """The results folder as it stands now."""
    from server.checks import corrections

    original, mark = lab().disk.finished(job), stamp(job)
    correction = (
        corrections([job]).get(job.id) if job.kind == "follicles" and is_reviewable(job) else None
    )
    if not is_reviewable(job) or not (correction or (mark and reviews_of(job, job.inputs))):
        return original
    digest = hashlib.sha256(f"{mark} {correction and correction.stamp}".encode()).hexdigest()
    wanted = original.with_name(f"reviewed-{digest[:16]}")
    with _WRITING:
        if not wanted.exists():
            from workers.revision import write

            for stale in original.parent.glob("reviewed-*"):
                discard(stale)
            with TemporaryDirectory(dir=original.parent) as scratch:
                (partial := Path(scratch, "results")).mkdir()
                summary = _revised(job, mark, correction, partial)
                write(
                    ANALYSES[job.kind],
                    summary,
                    _sources(job),
                    applied(job, mark),
                    original,
                    partial,
                )
                with suppress(OSError):  # another web process was first
                    partial.rename(wanted)
    return wanted


def _sources(job: Job) -> list[Input]:
    return [lab().disk.input(used) for used in job.inputs if not used.error]


_WRITING = Lock()
