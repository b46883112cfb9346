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

from cachetools import LRUCache, cached

from server.checks import Correction, corrections
from server.context import lab, reader
from workers import revision
from workers.analysis import Input, Tables
from workers.catalogue import ANALYSES
from workers.formats.summary import Summary
from workers.formats.tables import in_order
from workers.jobs.lifecycle import parameters_of
from workers.reviews import Reviews
from workers.store.disk import discard
from workers.store.reviews import read_reviews, stamps
from workers.store.rows import read_rows
from workers.store.tables import Job, JobInput

_CACHED_ROWS = 1_500_000
_WRITING = Lock()


def is_reviewable(job: Job) -> bool:
    return bool(job.sample_id and job.summary and job.action == "analyse")


def rows_of(job: Job, used: JobInput | None = None) -> Tables:
    """The rows of the job, or of one input. Those that a review rejected are flagged."""
    return _applied(job, *_stamps([job]), used=used)


def rows_of_each(jobs: Sequence[Job]) -> list[Tables]:
    return list(map(_applied, jobs, _stamps(jobs)))


def summaries(jobs: Sequence[Job]) -> list[Summary]:
    """Of jobs that have one. Jobs without reviews cost no query of their own."""
    return list(map(_summary, jobs, _stamps(jobs), _corrections(jobs)))


def folder(job: Job) -> Path:
    """The results folder as it stands now."""
    original, [stamp], [correction] = lab().disk.finished(job), _stamps([job]), _corrections([job])
    if not (correction or _reviewed_inputs(job, stamp)):
        return original
    digest = hashlib.sha256(f"{stamp} {correction and correction.stamp}".encode()).hexdigest()
    wanted = original.with_name(f"reviewed-{digest[:16]}")
    with _WRITING:
        if not wanted.exists():
            for stale in original.parent.glob("reviewed-*"):
                discard(stale)
            with TemporaryDirectory(dir=original.parent) as scratch:
                (partial := Path(scratch, "results")).mkdir()
                summary, rows = _revised(job, stamp, correction, partial), _applied(job, stamp)
                revision.write(ANALYSES[job.kind], summary, _sources(job), rows, original, partial)
                with suppress(OSError):  # another web process was first
                    partial.rename(wanted)
    return wanted


def _stamps(jobs: Sequence[Job]) -> list[str]:
    found = stamps(reader(), {job.sample_id or 0 for job in jobs})
    return [found.get((job.sample_id or 0, job.kind), "") for job in jobs]


def _corrections(jobs: Sequence[Job]) -> list[Correction | None]:
    found = corrections([job for job in jobs if job.kind == "follicles" and is_reviewable(job)])
    return [found.get(job.id) for job in jobs]


def _size(tables: Tables) -> int:
    return sum(map(len, tables.values())) + 1000


@cached(
    LRUCache(_CACHED_ROWS, _size),
    key=lambda job, stamp, used=None: (job.results_folder, stamp, used and used.id),
    lock=Lock(),
)
def _applied(job: Job, stamp: str, used: JobInput | None = None) -> Tables:
    reviews = _reviews(job, [used] if used else job.inputs) if stamp else {}
    models = (job.summary or {})["models"]
    return ANALYSES[job.kind].reviewing.apply(_predicted(job, used), reviews, models)


@cached(
    LRUCache(_CACHED_ROWS, _size),
    key=lambda job, used: (job.results_folder, used and used.id),
    lock=Lock(),
)
def _predicted(job: Job, used: JobInput | None) -> Tables:
    if used and len(job.inputs) == 1:
        return _predicted(job, None)
    rows = read_rows(reader(), ANALYSES[job.kind], job.id, used.name if used else None)
    return rows if used else in_order(rows, [each.name for each in job.inputs])


def _reviews(job: Job, inputs: Sequence[JobInput]) -> Reviews:
    found = read_reviews(reader(), job.kind, [sample_id := job.sample_id or 0])
    own = {u.name: found.get((sample_id, u.sha256 or "")) for u in inputs if not u.error}
    return {name: reviews for name, reviews in own.items() if reviews}


def _reviewed_inputs(job: Job, stamp: str) -> list[str]:
    return list(_reviews(job, job.inputs)) if stamp and is_reviewable(job) else []


@cached(
    LRUCache(2000),
    key=lambda job, stamp, correction: (job.results_folder, stamp, correction and correction.stamp),
    lock=Lock(),
)
def _summary(job: Job, stamp: str, correction: Correction | None) -> Summary:
    return _revised(job, stamp, correction, None)


def _revised(job: Job, stamp: str, correction: Correction | None, folder: Path | None) -> Summary:
    summary = Summary.model_validate(job.summary)
    if reviewed := _reviewed_inputs(job, stamp):
        request = ANALYSES[job.kind], parameters_of(reader(), lab().disk, job), summary
        summary = revision.revised(*request, _sources(job), _applied(job, stamp), reviewed, folder)
    return correction.apply(summary, _applied(job, stamp)) if correction else summary


def _sources(job: Job) -> list[Input]:
    return [lab().disk.input(used) for used in job.inputs if not used.error]
