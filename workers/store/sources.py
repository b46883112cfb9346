"""The file behind a result's input, which may have been moved or changed since it was analysed."""

from dataclasses import replace
from threading import Lock

from cachetools import LRUCache, cached

from workers.core.analysis import AnyAnalysis
from workers.core.data import Input
from workers.core.errors import InputError
from workers.core.progress import unwatched
from workers.pipeline.inputs import present_stamp
from workers.pipeline.validation import checksum_of
from workers.store.disk import Disk
from workers.store.tables import JobInput


def source_of(disk: Disk, analysis: AnyAnalysis, job_input: JobInput) -> Input:
    """The input, with a `problem` if its file does not hold what was analysed."""
    source, file = disk.input(job_input), job_input.file
    if source.problem or job_input.error or not file:
        return source
    if not source.path.is_file():
        return replace(source, problem="It is no longer where it was analysed. Put it back.")
    if not file.origin or (stamp := present_stamp(analysis, source.path)) == job_input.stamp:
        return source
    recorded = file.pickup.sha256 if file.pickup and file.pickup.has_stamp(stamp) else None
    if (recorded or checksum_at(analysis, source, stamp)) == job_input.sha256:
        return source
    return replace(source, problem="It has been changed since it was analysed.")


@cached(
    LRUCache(100_000),
    key=lambda analysis, source, stamp: (analysis.kind, source.path, stamp),
    lock=Lock(),
)
def checksum_at(analysis: AnyAnalysis, source: Input, _stamp: str | None) -> str | None:
    """The input's checksum, or None if it cannot be read. It is read once for each stamp."""
    try:
        return checksum_of(analysis, source, unwatched)
    except (InputError, OSError):
        return None
