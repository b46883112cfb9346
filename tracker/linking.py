"""Link the heads in successive frames into tracks, with trackpy."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import trackpy
from scipy.optimize import linear_sum_assignment
from trackpy.linking import Linker

from tracker.paths import in_units, lengths, renumber
from tracker.types import Array

trackpy.quiet()  # it logs a line for each frame

MEMORY_S = 0.2
"""A head may go unseen for this long and keep its track. `stitch` closes longer gaps."""
_VELOCITY_S, _REST_S = 0.15, 0.6
"""The time constants of the running means of a cell's velocity and resting position."""
_RESTING_UM = 1.5
_APPEARANCE_UM = 6
"""A change of 1 in score or contrast costs as much as a position error of this distance."""


class _Motion:
    """Predicts where each track's head will be. Positions are in µm."""

    def __init__(self) -> None:
        self.now = 0.0
        self._ids: dict[object, int] = {}
        # For each track: x, y, velocity, average position, distance from that, time, sightings.
        self._state = np.zeros((1024, 9))
        self._appearance = np.zeros((1024, 2))

    def track_ids(self, heads: Sequence[Any]) -> Array:
        """Return stable ids. trackpy's own ids restart whenever any thread begins a video."""
        ids = self._ids
        return np.array([ids.setdefault(head.track, len(ids)) for head in heads], int)

    def __call__(self, _: int, heads: Sequence[Any]) -> Array:
        tracks = self.track_ids(heads)
        xy, velocity, rest_xy, spread, seen_at, count = _fields(self._state[tracks])
        # A cell at rest is expected back at its place, even if a passing one has dragged it.
        rests = (spread < _RESTING_UM) & (count > 5)
        place = np.where(rests[:, None], rest_xy, xy + velocity * (self.now - seen_at)[:, None])
        return np.hstack([place, self._appearance[tracks]])

    def observe(self, tracks: Array, xy: Array, appearance: Array) -> None:
        while tracks.max(initial=0) >= len(self._state):
            self._state = np.vstack([self._state, np.zeros_like(self._state)])
            self._appearance = np.vstack([self._appearance, np.zeros_like(self._appearance)])
        last, velocity, rest_xy, spread, seen_at, count = _fields(self._state[tracks])
        elapsed = (self.now - seen_at).clip(1e-6)
        fast = np.maximum(1 - np.exp(-elapsed / _VELOCITY_S), 1 / (count + 1)) * (count > 0)
        slow = np.maximum(1 - np.exp(-elapsed.clip(max=0.05) / _REST_S), 1 / (count + 1))
        velocity += fast[:, None] * ((xy - last) / elapsed[:, None] - velocity)
        rest_xy += slow[:, None] * (xy - rest_xy)
        spread += slow * (lengths(xy - rest_xy) - spread)
        change = appearance - self._appearance[tracks]
        self._appearance[tracks] += np.maximum(fast, count == 0)[:, None] * change
        now = np.full(len(xy), self.now)
        self._state[tracks] = np.column_stack([xy, velocity, rest_xy, spread, now, count + 1])


def _fields(state: Array) -> tuple[Array, ...]:
    return state[:, :2], state[:, 2:4], state[:, 4:6], *state[:, 6:].T


def link(
    detections: Iterable[Array], times_s: Sequence[float], mpp: float, top_speed_um_s: float = 350
) -> pd.DataFrame:
    """Return rows of track, frame, x and y, with time_s, x_um and y_um.

    `detections` gives an array for each frame in `times_s`, with rows of x and y in pixels and,
    if known, a score and a contrast of about -1 to 1. It is read one frame at a time, and any frame
    may be empty. A change of score or contrast counts against a link.
    """
    interval_s = float(np.median(np.diff(times_s)))
    # The 2 µm allow for error in the positions, which outweighs the step at high frame rates.
    search_um, motion = top_speed_um_s * interval_s + 2, _Motion()
    linker = _Linker(search_um, memory=round(MEMORY_S / interval_s), predictor=motion)
    rows = []
    for frame, heads in enumerate(detections):
        motion.now, xy_um = times_s[frame], heads[:, :2] * mpp
        appearance = np.zeros((len(heads), 2))
        appearance[:, : heads.shape[1] - 2] = heads[:, 2:] * _APPEARANCE_UM
        (linker.next_level if frame else linker.init_level)(np.hstack([xy_um, appearance]), frame)
        tracks = motion.track_ids(linker.hash.points)
        motion.observe(tracks, xy_um, appearance)
        rows.append(np.column_stack([tracks, np.full(len(heads), frame), heads]))
    columns = ["track", "frame", "x", "y", "score", "contrast"][: rows[0].shape[1]]
    points = pd.DataFrame(np.concatenate(rows), columns=columns)
    return in_units(renumber(points.astype({"track": int, "frame": int})), times_s, mpp)


class _Linker(Linker):  # type: ignore[misc]
    """Solves a frame as one assignment problem.

    The links are those of trackpy's own search, which takes exponential time and gives up in a
    crowd.
    """

    def next_level(self, coords: Array, t: int) -> None:
        before = self.update_hash(coords, t)
        old, new = before.points, self.hash.points
        partners = np.full(len(old), -1)
        if old and new:
            near = before.tree.sparse_distance_matrix(
                self.hash.tree, self.search_range, output_type="ndarray"
            )
            sources, targets = _best_links(near["i"], near["j"], near["v"] / self.search_range)
            partners[sources] = targets
        taken = set(chosen := partners.tolist())
        unlinked = [head for index, head in enumerate(new) if index not in taken]
        linked = [new[index] if index >= 0 else None for index in chosen]
        self.apply_links([*old, *[None] * len(unlinked)], [*linked, *unlinked])


def _best_links(sources: Array, targets: Array, distances: Array) -> tuple[Array, Array]:
    """Choose the links with the least sum of squared distances. An unlinked head costs 1."""
    chosen = (np.bincount(sources)[sources] == 1) & (np.bincount(targets)[targets] == 1)
    if len(contested := np.flatnonzero(~chosen)):
        rows, columns = (
            np.unique(ends[contested], return_inverse=True)[1] for ends in (sources, targets)
        )
        saving = np.zeros((rows.max() + 1, columns.max() + 1))
        saving[rows, columns] = 1 - distances[contested] ** 2
        partner = np.full(len(saving), -1)
        partner.put(*linear_sum_assignment(saving, maximize=True))
        chosen[contested] = partner[rows] == columns
    return sources[chosen], targets[chosen]
