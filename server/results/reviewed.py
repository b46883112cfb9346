"""A job's result as it stands now: with its reviews applied, and corrected by its group's check.

Predictions are never changed. What follows from them is worked out on demand, and kept for as long
as the reviews stay the same.
"""

from collections.abc import Sequence
from pathlib import Path
from threading import Lock

import pandas as pd
from cachetools import LRUCache, cached
from sqlalchemy import false, true

from server.context import lab, reader
from server.results.checks import Correction, corrections
from server.results.reviewed_folders import reviewed_folder
from server.results.sources import source_of
from workers.catalogue import ANALYSES
from workers.core.analysis import Input, Tables
from workers.core.reviews import Reviews
from workers.core.summary import Summary
from workers.core.tables import in_order
from workers.jobs.queue.lifecycle import parameters_of
from workers.motility import reviewing as motility_reviewing
from workers.pipeline import revision
from workers.store.points import POINTS, in_frames
from workers.store.reviews import read_reviews, stamps
from workers.store.rows import Condition, read_rows, read_table
from workers.store.tables import Job, JobInput

_CACHED_ROWS = 1_500_000


def is_reviewable(job: Job) -> bool:
    return bool(job.sample_id and job.summary and job.action == "analyse")


def rows_of(job: Job, used: JobInput | None = None) -> Tables:
    """The rows of the job, or of one input. Those that a review rejected are flagged.

    Of a recording's points there are only those in reviewed frames. `with_points` gives others.
    """
    return _applied(job, *_stamps([job]), used=used)


def with_points(job: Job, used: JobInput, chosen: Condition) -> Tables:
    """The rows of one recording, with the points that meet a condition of `store.points`."""
    return motility_reviewing.with_points(rows_of(job, used), points_of(job, used, chosen))


def points_of(job: Job, used: JobInput | None, chosen: Condition) -> pd.DataFrame:
    """Points as they were stored, with no review applied."""
    name = used.name if used else None
    rows = read_table(reader(), ANALYSES[job.kind], POINTS, job.id, name, chosen)
    return rows if used else in_order({POINTS: rows}, [each.name for each in job.inputs])[POINTS]


def rows_of_each(jobs: Sequence[Job]) -> list[Tables]:
    return list(map(_applied, jobs, _stamps(jobs)))


def summaries(jobs: Sequence[Job]) -> list[Summary]:
    """Of jobs that have one. Jobs without reviews cost no query of their own."""
    return list(map(_summary, jobs, _stamps(jobs), _corrections(jobs)))


def folder(job: Job) -> Path:
    """The results folder as it stands now. It stays until the request has its response."""
    original, [stamp], [correction] = lab().disk.finished(job), _stamps([job]), _corrections([job])
    if not (correction or _reviewed_inputs(job, stamp)):
        return original
    sources = _sources(job, is_read=True)
    state = stamp, correction and correction.stamp, [source.problem for source in sources]

    def write(partial: Path) -> None:
        summary, rows = _revised(job, stamp, correction, partial), _applied(job, stamp)
        if ANALYSES[job.kind].moving:
            rows = motility_reviewing.with_points(rows, points_of(job, None, true()))
        revision.write(ANALYSES[job.kind], summary, sources, rows, original, partial)

    return reviewed_folder(original, str(state), write)


def _stamps(jobs: Sequence[Job]) -> list[str]:
    found = stamps(reader(), {job.sample_id or 0 for job in jobs})
    return [found.get((job.sample_id or 0, job.kind), "") for job in jobs]


def _corrections(jobs: Sequence[Job]) -> list[Correction | None]:
    found = corrections([job for job in jobs if job.kind == "follicles" and is_reviewable(job)])
    return [found.get(job.id) for job in jobs]


def _size(tables: Tables) -> int:
    return sum(map(len, tables.values())) + 1000


def _scope(job: Job, used: JobInput | None) -> tuple[str | None, int | None]:
    """What identifies some rows in a cache. A job's only input has the rows of the job."""
    return job.results_folder, used.id if used and len(job.inputs) > 1 else None


@cached(
    LRUCache(_CACHED_ROWS, _size),
    key=lambda job, stamp, used=None: (_scope(job, used), stamp),
    lock=Lock(),
)
def _applied(job: Job, stamp: str, used: JobInput | None = None) -> Tables:
    reviews = _reviews(job, [used] if used else job.inputs) if stamp else {}
    analysis, tables = ANALYSES[job.kind], _predicted(job, used)
    if analysis.moving and reviews:
        frames = {each.frame for own in reviews.values() for each in own if each.frame is not None}
        tables = tables | {POINTS: points_of(job, used, in_frames(frames))}
    return analysis.reviewing.apply(tables, reviews, (job.summary or {})["models"])


@cached(LRUCache(_CACHED_ROWS, _size), key=_scope, lock=Lock())
def _predicted(job: Job, used: JobInput | None) -> Tables:
    name = used.name if used else None
    rows = read_rows(reader(), ANALYSES[job.kind], job.id, name, {POINTS: false()})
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
        sources = _sources(job, is_read=folder is not None)
        summary = revision.revised(*request, sources, _applied(job, stamp), reviewed, folder)
    return correction.apply(summary, _applied(job, stamp)) if correction else summary


def _sources(job: Job, is_read: bool) -> list[Input]:
    """Figures need only the names, which spares them a look at each file."""
    return [(source_of if is_read else lab().disk.input)(u) for u in job.inputs if not u.error]
