"""Compute a track's CASA kinematics and WHO grade. docs/motility.md gives each formula."""

from dataclasses import dataclass

import numpy as np

from tracker.paths import Path, lengths
from tracker.types import Array

SMOOTHING_S = 0.2
SHORTEST_S = 0.3
FEWEST_POINTS = 5
RAPID_UM_S, PROGRESSIVE_UM_S = 25, 5
STIRRING_UM = 0.4
"""A head that strays this far from its one-second average is being moved by its tail."""


@dataclass(frozen=True)
class Kinematics:
    vcl: float
    vsl: float
    vap: float
    lin: float
    str: float
    wob: float
    alh: float
    bcf: float
    mad: float
    sdofdv: float


def can_score(time_s: Array) -> bool:
    return len(time_s) >= FEWEST_POINTS and time_s[-1] - time_s[0] >= SHORTEST_S - 1e-5


def average_path(time_s: Array, xy_um: Array, window_s: float = SMOOTHING_S) -> Array:
    """The mean position over a window of time centred on each point.

    The path is mirrored through its end points, so both paths start and end together.
    """
    time_s = time_s - time_s[0]
    half = min(window_s, time_s[-1]) / 2
    times = np.concatenate([-time_s[:0:-1], time_s, 2 * time_s[-1] - time_s[-2::-1]])
    path = np.vstack([2 * xy_um[0] - xy_um[:0:-1], xy_um, 2 * xy_um[-1] - xy_um[-2::-1]])
    spans = np.diff(times)[:, None]
    areas = np.vstack([path[:1] * 0, ((path[1:] + path[:-1]) / 2 * spans).cumsum(0)])

    def integral(until: Array) -> Array:
        step = np.searchsorted(times, until, "right") - 1
        part = (until - times[step])[:, None]
        slope = (path[step + 1] - path[step]) / spans[step]
        return np.asarray(areas[step] + part * (path[step] + slope * part / 2))

    return np.asarray((integral(time_s + half) - integral(time_s - half)) / (2 * half))


def kinematics(time_s: Array, xy_um: Array, smoothing_s: float = SMOOTHING_S) -> Kinematics:
    """Return speeds in µm/s, ratios in percent, ALH in µm, BCF in Hz and angles in degrees."""
    intervals, steps = np.diff(time_s), np.diff(xy_um, axis=0)
    duration = time_s[-1] - time_s[0]
    # A step across missed frames cuts corners, so it says nothing of the actual path.
    unbroken = intervals <= 1.5 * np.median(intervals)
    average = average_path(time_s, xy_um, smoothing_s)
    vsl = float(np.linalg.norm(xy_um[-1] - xy_um[0]) / duration)
    vap = float(lengths(np.diff(average, axis=0)).sum() / duration)
    vcl = max(float(lengths(steps)[unbroken].sum() / intervals[unbroken].sum()), vap)

    if xy_um.shape[1] == 3:  # left and right need a plane, so use the best-fitting one
        plane = np.linalg.eigh(np.cov(xy_um.T))[1][:, 1:]
        xy_um, average, steps = xy_um @ plane, average @ plane, steps @ plane
    moved = unbroken & (lengths(steps) > 0)
    turns = np.degrees(np.arctan2(_cross(steps[:-1], steps[1:]), (steps[:-1] * steps[1:]).sum(1)))
    turns = turns[moved[:-1] & moved[1:]]

    heading = np.gradient(average, time_s, axis=0)
    lateral = _cross(heading, xy_um - average) / lengths(heading).clip(1e-12)
    lateral = lateral[np.abs(lateral) > 1e-6]
    crossings = np.flatnonzero(np.diff(np.sign(lateral))) + 1
    amplitudes = np.maximum.reduceat(np.abs(lateral), crossings)[:-1]
    return Kinematics(
        vcl=vcl,
        vsl=vsl,
        vap=vap,
        lin=_percent(vsl, vcl),
        str=_percent(vsl, vap),
        wob=_percent(vap, vcl),
        alh=2 * float(np.mean(amplitudes)) if len(amplitudes) else 0.0,
        bcf=float(len(crossings) / duration),
        mad=float(np.abs(turns).mean()) if len(turns) else np.nan,
        sdofdv=float(turns.std()) if len(turns) else np.nan,
    )


def grade(time_s: Array, xy_um: Array) -> str:
    """Return the WHO grade, a to d, from the progress in a second and the head's movement."""
    window_s = max(1.0, 4 * float(np.median(np.diff(time_s))))  # longer, for slow recordings
    lag = min(1.0, time_s[-1] - time_s[0])
    starts = time_s <= time_s[-1] - lag + 1e-9
    later = Path(time_s, xy_um).at(time_s[starts] + lag).xy_um
    progress = np.median(lengths(later - xy_um[starts])) / lag
    if progress >= PROGRESSIVE_UM_S:
        return "a" if progress >= RAPID_UM_S else "b"
    # The median ignores the moments when a passing cell disturbs the position.
    stirring = np.median(lengths(xy_um - average_path(time_s, xy_um, window_s)))
    return "c" if stirring >= STIRRING_UM else "d"


def _cross(first: Array, second: Array) -> Array:
    return np.asarray(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0])


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole > 1e-9 else np.nan
