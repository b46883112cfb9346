"""Repair tracks once the whole video is linked: cut them at false jumps, and close long gaps."""

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from tracker.paths import Path, lengths, paths, renumber
from tracker.types import Array

SWIMMING_GAP_S, RESTING_GAP_S = 1.0, 5.0
_END_S = 0.4
"""The length of a track's end from which its velocity is estimated."""
_SLACK_UM = 5.0


def stitch(points: pd.DataFrame) -> pd.DataFrame:
    if points.empty:
        return points
    points = _cut(points.sort_values(["track", "time_s"], ignore_index=True))
    pieces = list(paths(points).values())
    ends = np.array([_end_state(piece, -1) for piece in pieces])
    starts = np.array([_end_state(piece, 0) for piece in pieces])
    first, has_next, previous = np.arange(len(pieces)), set(), {}
    appearance = points.groupby("track")[[c for c in ("score", "contrast") if c in points]].mean()
    for _, old, new in sorted(_candidates(ends, starts, appearance.to_numpy())):
        if old not in has_next and new not in previous:
            has_next.add(old)
            previous[new] = old
    for new in sorted(previous, key=lambda piece: starts[piece, 0]):
        first[new] = first[previous[new]]
    return renumber(points.assign(track=first[points["track"]]))


def _cut(points: pd.DataFrame) -> pd.DataFrame:
    """Split tracks at steps far longer than those around them, which jump to another object."""
    elapsed = np.diff(points["time_s"]).clip(1e-9)
    steps = lengths(np.diff(points[["x_um", "y_um"]].to_numpy(), axis=0))
    same = np.diff(points["track"]) == 0
    local_speed = median_filter(np.where(same, steps / elapsed, np.inf), 9) if len(steps) else steps
    breaks = ~same | (steps > 3 * local_speed * elapsed + _SLACK_UM)
    return points.assign(track=np.r_[0, breaks.cumsum()])


def _end_state(path: Path, end: int) -> Array:
    """Return time, x, y, velocity (x, y), sway and the time observed, at one end of a path."""
    time_s = path.time_s - path.time_s[end]
    near = np.abs(time_s) <= _END_S
    time_s, xy = time_s[near], path.xy_um[near]
    offset, span = time_s - time_s.mean(), np.ptp(time_s)
    # The constant pulls the velocity of a very brief piece towards rest.
    velocity = offset @ xy / (offset @ offset + 0.002)
    place = xy.mean(0) - velocity * time_s.mean()
    sway = lengths(xy - place - time_s[:, None] * velocity).mean()
    return np.array([path.time_s[end], *place, *velocity, sway, span])


def _candidates(ends: Array, starts: Array, appearance: Array) -> list[tuple[float, int, int]]:
    """List the plausible joins as (cost, ending piece, starting piece). Gaps add to the cost."""
    order = np.argsort(starts[:, 0], kind="stable")
    times, joins = starts[order, 0], []
    for old, end in enumerate(ends):
        low, high = np.searchsorted(times, (end[0], end[0] + RESTING_GAP_S), "right")
        start = starts[order[low:high]]
        gap, shift = start[:, 0] - end[0], start[:, 1:3] - end[1:3]
        weight = (end[6] + 0.01) / (end[6] + start[:, 6] + 0.02)
        velocity = weight[:, None] * end[3:5] + (1 - weight[:, None]) * start[:, 3:5]
        speeds = lengths(end[3:5]), lengths(start[:, 3:5])
        slack = _SLACK_UM + end[5] + start[:, 5] + 0.5 * lengths(velocity) * gap
        swim_cost = lengths(shift - velocity * gap[:, None]) / slack
        # A cell is unlikely to change its speed just while it is hidden.
        certainty = np.minimum(np.minimum(end[6], start[:, 6]) / _END_S, 1)
        change = lengths(end[3:5] - start[:, 3:5])
        swim_cost += certainty * 0.6 * change / (np.maximum(*speeds) + 10)
        rest_cost = np.where(np.maximum(*speeds) < 12, lengths(shift) / _SLACK_UM, np.inf)
        cost = np.minimum(np.where(gap <= SWIMMING_GAP_S, swim_cost, np.inf), rest_cost)
        cost += 0.8 * lengths(appearance[order[low:high]] - appearance[old])
        joins += [(cost[n] + gap[n], old, order[low + n]) for n in np.flatnonzero(cost < 1)]
    return joins
