"""Find and remove drift of the stage or the fluid.

Drift carries lifeless objects along identical paths. Swimmers never agree that closely, even when
they head the same way, because each has its own speed and beat.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from tracker.kinematics import average_path
from tracker.paths import lengths
from tracker.types import Array

WINDOW_S = 0.5
FEWEST_OBJECTS = 3
_AGREE_UM = 0.3
_STILL_UM = 0.2


def remove_drift(points: pd.DataFrame) -> tuple[pd.DataFrame, float | None]:
    """Return the points with x_um and y_um corrected, and the drift in µm/s (None if unknown)."""
    times, time_index = np.unique(points["time_s"].to_numpy(float), return_inverse=True)
    if len(times) < 3:
        return points, None
    xy, tracks = points[["x_um", "y_um"]].to_numpy(float), points["track"].to_numpy()
    order = np.argsort(time_index, kind="stable")
    edges = np.searchsorted(time_index[order], np.arange(len(times) + 1))
    count = int(np.clip(np.ptp(times) // WINDOW_S, 1, len(times) // 2))
    cuts = np.linspace(0, len(times) - 1, count + 1).round().astype(int)
    steps, measured = np.zeros((len(times), 2)), np.zeros(len(times), bool)
    for first, last in pairwise(cuts):
        rows = order[edges[first] : edges[last + 1]]
        _, track_index = np.unique(tracks[rows], return_inverse=True)
        window = np.full((track_index.max() + 1, last - first + 1, 2), np.nan)
        window[track_index, time_index[rows] - first] = xy[rows]
        complete = window[~np.isnan(window).any((1, 2))]
        if (shared := _shared_path(times[first : last + 1], complete)) is not None:
            steps[first + 1 : last + 1] = np.diff(shared, axis=0)
            measured[first + 1 : last + 1] = True
    if not measured.any():
        return points, None
    elapsed = np.diff(times, prepend=times[0] - 1)
    for axis in steps.T:  # assume steady drift where it could not be measured
        velocity = np.median(axis[measured] / elapsed[measured])
        axis[1:][~measured[1:]] = velocity * elapsed[1:][~measured[1:]]
    drift = steps.cumsum(0)
    corrected = xy - drift[time_index]
    # A cell stuck to the glass does not move with the fluid.
    stuck = _spread(xy, tracks) < np.minimum(_spread(corrected, tracks), _AGREE_UM)
    corrected[stuck] = xy[stuck]
    speed = float(lengths(np.diff(drift[cuts], axis=0)).sum() / np.ptp(times))
    return points.assign(x_um=corrected[:, 0], y_um=corrected[:, 1]), speed


def _shared_path(time_s: Array, window: Array) -> Array | None:
    """Return the path that most objects follow. `window` has the shape (object, time, axis)."""
    if len(window) < FEWEST_OBJECTS:
        return None
    moves = window[:300] - window[:300].mean(1, keepdims=True)
    flat = moves.reshape(len(moves), -1)
    size = np.sqrt((flat**2).sum(1) / moves.shape[1])
    agree = cdist(flat, flat) / np.sqrt(moves.shape[1]) < _AGREE_UM + 0.04 * size
    group = agree[agree.sum(1).argmax()]
    if (size < _STILL_UM).sum() >= max(FEWEST_OBJECTS, group.sum() / 4):
        return np.zeros(moves.shape[1:])
    shared = np.asarray(np.median(moves[group], axis=0))
    # A few swimmers may beat in time by chance. A shaking stage moves most of the field.
    oscillates = np.median(lengths(shared - average_path(time_s, shared))) > _AGREE_UM
    return None if group.sum() < max(FEWEST_OBJECTS, oscillates * len(moves) / 3) else shared


def _spread(xy: Array, tracks: Array) -> Array:
    """For each point, return the median distance of its track from the track's median position."""
    away = lengths(xy - pd.DataFrame(xy).groupby(tracks).transform("median").to_numpy())
    return pd.Series(away).groupby(tracks).transform("median").to_numpy()
