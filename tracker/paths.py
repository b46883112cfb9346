"""Tables of points, and the paths in them.

A table in pixels has track, frame, x and y. `in_units` adds time_s, x_um and y_um, which is what
scores are computed from. An imported table may also have z_um.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tracker.types import Array


class Path(NamedTuple):
    time_s: Array
    xy_um: Array
    """A row for each time, with x, y and perhaps z."""

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1] - self.time_s[0])

    def at(self, time_s: Array) -> "Path":
        return Path(
            time_s, np.column_stack([np.interp(time_s, self.time_s, a) for a in self.xy_um.T])
        )


def in_units(points: pd.DataFrame, frame_times_s: ArrayLike, mpp: float) -> pd.DataFrame:
    time_s = np.asarray(frame_times_s)[points["frame"].to_numpy(int)]
    return points.assign(time_s=time_s, x_um=points["x"] * mpp, y_um=points["y"] * mpp)


def rows_by_track(points: pd.DataFrame) -> Iterator[tuple[Any, Array]]:
    """Yield each track's id and the positions of its rows, in order of time."""
    codes, tracks = pd.factorize(points["track"])
    order = np.lexsort([points["time_s"].to_numpy(float), codes])
    starts = np.flatnonzero(np.diff(codes[order])) + 1
    return zip(tracks, np.split(order, starts) if len(order) else [], strict=True)


def paths(points: pd.DataFrame) -> dict[Any, Path]:
    """Split a table of points into a path for each track."""
    is_3d = "z_um" in points and points["z_um"].nunique() > 1
    xy = points[["x_um", "y_um", "z_um"][: 2 + is_3d]].to_numpy(float)
    time_s = points["time_s"].to_numpy(float)
    return {track: Path(time_s[rows], xy[rows]) for track, rows in rows_by_track(points)}


def renumber(points: pd.DataFrame) -> pd.DataFrame:
    """Number the tracks from 0 as they first appear; trackpy's own numbers differ between runs."""
    points = points.sort_values(["frame", "y", "x"])
    points = points.assign(track=pd.factorize(points["track"])[0])
    return points.sort_values(["track", "frame"], ignore_index=True)


def lengths(vectors: Array) -> Array:
    return np.asarray(np.sqrt((vectors * vectors).sum(-1)))
