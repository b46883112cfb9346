"""Conditions that choose some of a recording's points, of which there may be millions."""

from collections.abc import Collection

from sqlalchemy import false, func, select

from workers.store.rows import Condition
from workers.store.tables import RESULTS

POINTS = "points"
_TABLE = RESULTS[POINTS]
_LAST_FRAME = 2**31 - 1


def between(first: int, last: int) -> Condition:
    return _TABLE.c.frame.between(min(first, _LAST_FRAME), min(last, _LAST_FRAME))


def in_frames(frames: Collection[int]) -> Condition:
    return _TABLE.c.frame.in_(sorted(frames)) if frames else false()


def until(time_s: float) -> Condition:
    return _TABLE.c.time_s <= time_s


def of_track(track: str) -> Condition:
    return _TABLE.c.track == track


def of_first_tracks(job_id: int, file: str, count: int) -> Condition:
    other = _TABLE.alias()
    names = select(other.c.track).where(other.c.job_id == job_id, other.c.file == file)
    first = names.group_by(other.c.track).order_by(func.min(other.c.id)).limit(count)
    return _TABLE.c.track.in_(first)
