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


def source_of(disk: Disk, analysis: AnyAnalysis, used: JobInput) -> Input:
    """The input, with a `problem` if its file does not hold what was analysed."""
    source, file = disk.input(used), used.file
    if source.problem or used.error or not file:
        return source
    if not source.path.is_file():
        return replace(source, problem="It is no longer where it was analysed. Put it back.")
    if not file.origin or (stamp := present_stamp(analysis, source.path)) == used.stamp:
        return source
    is_known = file.pickup and file.pickup.sha256 and file.pickup.has_stamp(stamp)
    checksum = (
        file.pickup.sha256 if file.pickup and is_known else checksum_at(analysis, source, stamp)
    )
    if checksum == used.sha256:
        return source
    return replace(source, problem="It has been changed since it was analysed.")


@cached(
    LRUCache(100_000),
    key=lambda analysis, source, stamp: (analysis.kind, source.path, stamp),
    lock=Lock(),
)
def checksum_at(analysis: AnyAnalysis, source: Input, _stamp: str | None) -> str | None:
    """A file is read once for each stamp. One that cannot be read has no checksum."""
    try:
        return checksum_of(analysis, source, unwatched)
    except (InputError, OSError):
        return None
