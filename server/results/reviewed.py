"""A stored result as it stands now: with its reviews applied, and corrected by a guided check.

Stored rows never change. Whatever is derived from them is built on demand and cached. Each cache
key includes a `stamp`, which is text that changes with every review of the sample.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import BoundedSemaphore, Condition, Lock
from typing import Any

import pandas as pd
from cachetools import LRUCache, cached

from server.context import lab, reader
from server.results.checks import AppliedCheck, applied_checks
from server.results.sources import readable, source_of
from workers.catalogue import ANALYSES
from workers.core.data import POINTS, Input, PointSelection, Setup, Tables
from workers.core.reviews import Reviews
from workers.core.summary import ModelRecord, Summary
from workers.core.tables import in_order
from workers.jobs.queue.lifecycle import parameters_of
from workers.pipeline import results
from workers.store.reviews import read_reviews, stamps
from workers.store.rows import read_points, read_rows
from workers.store.tables import Job, JobInput

_CACHED_ROWS, _CACHED_BYTES = 1_500_000, 300 * 10**6
_WRITING = BoundedSemaphore(2)
"""Writing the file of a long recording takes much memory."""


@dataclass(frozen=True)
class StoredInput:
    """One input of a finished job."""

    job: Job
    record: JobInput

    def tables(self, selection: PointSelection | None = None) -> Tables:
        """Its rows with the reviews applied. For a recording, `selection` chooses the points."""
        tables = rows_of(self.job, self.record)
        if selection is None:
            return tables
        points, flagged = self.points(selection), tables[POINTS]
        rejected = points["track"].isin(flagged.loc[flagged["rejected"], "track"])
        return tables | {POINTS: points.assign(rejected=rejected)}

    def predicted(self) -> Tables:
        return _predicted(self.job, self.record)

    def points(self, selection: PointSelection) -> pd.DataFrame:
        analysis = ANALYSES[self.job.kind]
        return read_points(reader(), analysis, self.job.id, self.record.name, selection)

    def source(self) -> Input:
        return readable(self.record)


def is_reviewable(job: Job) -> bool:
    return bool(job.sample_id and job.summary and job.action == "analyse")


def setup_of(job: Job) -> Setup[Any]:
    models = [ModelRecord(**record) for record in (job.summary or {})["models"]]
    return Setup(parameters_of(reader(), lab().disk, job), models)


def rows_of(job: Job, only: JobInput | None = None) -> Tables:
    """The reviewed rows of the job, or of `only` one input. Removed rows have `rejected` set."""
    return _applied(job, *_stamps([job]), only=only)


def rows_of_each(jobs: Sequence[Job]) -> list[Tables]:
    return list(map(_applied, jobs, _stamps(jobs)))


def summaries(jobs: Sequence[Job]) -> list[Summary]:
    """The reviewed summary of each finished job. A job without reviews needs no further query."""
    return list(map(_summary, jobs, _stamps(jobs), _checks(jobs)))


def download_stamp(job: Job) -> str:
    """Text that changes whenever the job's downloads do. It is empty while they are as stored."""
    [stamp], [check] = _stamps([job]), _checks([job])
    return f"{stamp} {check and check.stamp}" if check or _reviews(job, stamp) else ""


def download(job: Job, name: str) -> bytes | None:
    """One of the result's files as it stands now, or None if it has no such file."""
    [stamp], [check] = _stamps([job]), _checks([job])
    sources = [source_of(i) for i in job.inputs if not i.error]

    def write() -> bytes | None:
        needs_points = name in (f"{POINTS}.csv", results.REPORT)
        with _WRITING:
            writer = _build(job, stamp, check, sources, needs_points).files.get(name)
            return writer() if writer else None

    return _download((name, _result_key(job, stamp, check, sources)), write)


@cached(
    LRUCache(_CACHED_BYTES, lambda content: len(content or "") + 1000),
    key=lambda key, _: key,
    condition=Condition(),
)
def _download(_key: object, write: Callable[[], bytes | None]) -> bytes | None:
    return write()


def _summary(job: Job, stamp: str, check: AppliedCheck | None) -> Summary:
    inputs = job.inputs if stamp or check else []
    return _summary_with(job, stamp, check, [lab().disk.input(i) for i in inputs if not i.error])


def _result_key(
    job: Job, stamp: str, check: AppliedCheck | None, sources: Sequence[Input]
) -> tuple[object, ...]:
    """The sources count, because some plots and downloads exist only while their file does."""
    return job.results_folder, stamp, check and check.stamp, *(s.problem for s in sources)


@cached(LRUCache(2000), key=_result_key, lock=Lock())
def _summary_with(
    job: Job, stamp: str, check: AppliedCheck | None, sources: Sequence[Input]
) -> Summary:
    if not (check or _reviews(job, stamp)):
        return Summary.model_validate(job.summary)
    return _build(job, stamp, check, sources).summary


def _build(
    job: Job,
    stamp: str,
    check: AppliedCheck | None,
    sources: Sequence[Input],
    all_points: bool = False,
) -> results.Result:
    stored, reviews = Summary.model_validate(job.summary), _reviews(job, stamp)
    predictions = results.Predictions(
        setup_of(job),
        stored.files,
        sources,
        _with_points(job, None, PointSelection() if all_points else _reviewed_frames(reviews)),
        stored.no_total,
        lab().disk.finished(job),
        stored.fit_notes,
        stored.version,
    )
    correction = check.correction if check else None
    return results.build(ANALYSES[job.kind], predictions, reviews, correction)


def _stamps(jobs: Sequence[Job]) -> list[str]:
    by_sample = stamps(reader(), {job.sample_id or 0 for job in jobs})
    return [by_sample.get((job.sample_id or 0, job.kind), "") for job in jobs]


def _checks(jobs: Sequence[Job]) -> list[AppliedCheck | None]:
    by_job = applied_checks([job for job in jobs if is_reviewable(job)])
    return [by_job.get(job.id) for job in jobs]


def _reviews(job: Job, stamp: str, only: JobInput | None = None) -> Reviews:
    if not (stamp and job.sample_id and is_reviewable(job)):
        return {}
    stored = read_reviews(reader(), job.kind, [job.sample_id], only.sha256 if only else None)
    inputs = [only] if only else job.inputs
    keys = {i.name: (job.sample_id, i.sha256) for i in inputs if not i.error}
    return {name: stored[key] for name, key in keys.items() if key in stored}


def _reviewed_frames(reviews: Reviews) -> PointSelection:
    """A review names a track by one of its points, so only these are needed to apply it."""
    frames = {review.frame for of_file in reviews.values() for review in of_file}
    return PointSelection([frame for frame in frames if frame is not None])


def _size(tables: Tables) -> int:
    return sum(map(len, tables.values())) + 1000


def _scope(job: Job, only: JobInput | None) -> tuple[str | None, int | None]:
    """The cache key of some rows. A job with one input shares its key with that input."""
    return job.results_folder, only.id if only and len(job.inputs) > 1 else None


@cached(
    LRUCache(_CACHED_ROWS, _size),
    key=lambda job, stamp, only=None: (_scope(job, only), stamp),
    lock=Lock(),
)
def _applied(job: Job, stamp: str, only: JobInput | None = None) -> Tables:
    reviews = _reviews(job, stamp, only)
    tables = _with_points(job, only, _reviewed_frames(reviews))
    return ANALYSES[job.kind].reviewing.apply(tables, reviews, setup_of(job))


def _with_points(job: Job, only: JobInput | None, selection: PointSelection) -> Tables:
    if POINTS not in (tables := _predicted(job, only)):
        return tables
    name = only.name if only else None
    points = read_points(reader(), ANALYSES[job.kind], job.id, name, selection)
    return tables | in_order({POINTS: points}, [i.name for i in job.inputs])


@cached(LRUCache(_CACHED_ROWS, _size), key=_scope, lock=Lock())
def _predicted(job: Job, only: JobInput | None) -> Tables:
    """The stored rows, without any points."""
    name, no_points = only.name if only else None, PointSelection(frames=[])
    rows = read_rows(reader(), ANALYSES[job.kind], job.id, name, no_points)
    return in_order(rows, [i.name for i in job.inputs])
