"""Score a track. docs/motility.md gives each formula."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.interpolate import make_interp_spline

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
    return len(time_s) >= FEWEST_POINTS and time_s[-1] - time_s[0] >= SHORTEST_S - 1e-9


def average_path(time_s: Array, xy_um: Array, window_s: float = SMOOTHING_S) -> Array:
    """The mean position over a window of time centred on each point.

    The path is mirrored through its end points, so both paths start and end together.
    """
    time_s = time_s - time_s[0]
    half = min(window_s, time_s[-1]) / 2
    ends = len(time_s) - 1
    times = np.pad(time_s, ends, "reflect", reflect_type="odd")
    path = np.pad(xy_um, ((ends, ends), (0, 0)), "reflect", reflect_type="odd")
    integral = make_interp_spline(times, path, k=1).antiderivative()
    return np.asarray((integral(time_s + half) - integral(time_s - half)) / (2 * half))


def kinematics(time_s: Array, xy_um: Array) -> Kinematics:
    """Speeds in µm/s, ratios in percent, ALH in µm, BCF in Hz and angles in degrees."""
    intervals, steps = np.diff(time_s), np.diff(xy_um, axis=0)
    duration = time_s[-1] - time_s[0]
    # A step across missed frames cuts corners, so it says nothing of the actual path.
    seen = intervals <= 1.5 * np.median(intervals)
    average = average_path(time_s, xy_um)
    vsl = float(np.linalg.norm(xy_um[-1] - xy_um[0]) / duration)
    vap = float(_lengths(np.diff(average, axis=0)).sum() / duration)
    vcl = max(float(_lengths(steps)[seen].sum() / intervals[seen].sum()), vap)

    moved = seen & (_lengths(steps) > 0)
    turns = np.degrees(np.arctan2(_cross(steps[:-1], steps[1:]), (steps[:-1] * steps[1:]).sum(1)))
    turns = turns[moved[:-1] & moved[1:]]

    heading = np.gradient(average, time_s, axis=0)
    aside = _cross(heading, xy_um - average) / _lengths(heading).clip(1e-12)
    aside = aside[np.abs(aside) > 1e-6]
    crossings = np.flatnonzero(np.diff(np.sign(aside))) + 1
    swings = [np.abs(aside[start:end]).max() for start, end in pairwise(crossings)]
    return Kinematics(
        vcl=vcl,
        vsl=vsl,
        vap=vap,
        lin=_percent(vsl, vcl),
        str=_percent(vsl, vap),
        wob=_percent(vap, vcl),
        alh=2 * float(np.mean(swings)) if swings else 0.0,
        bcf=float(len(crossings) / duration),
        mad=float(np.abs(turns).mean()) if len(turns) else np.nan,
        sdofdv=float(turns.std()) if len(turns) else np.nan,
    )


def grade(time_s: Array, xy_um: Array) -> str:
    """WHO's a to d, from how far the cell gets in a second and whether its head stirs."""
    lag = min(1.0, time_s[-1] - time_s[0])
    starts = time_s <= time_s[-1] - lag + 1e-9
    later = np.column_stack([np.interp(time_s[starts] + lag, time_s, axis) for axis in xy_um.T])
    progress = np.median(_lengths(later - xy_um[starts])) / lag
    if progress >= PROGRESSIVE_UM_S:
        return "a" if progress >= RAPID_UM_S else "b"
    # The median ignores the moments when a passing cell disturbs the position.
    stirring = np.median(_lengths(xy_um - average_path(time_s, xy_um, 1.0)))
    return "c" if stirring >= STIRRING_UM else "d"


def _lengths(vectors: Array) -> Array:
    return np.asarray(np.linalg.norm(vectors, axis=1))


def _cross(first: Array, second: Array) -> Array:
    return np.asarray(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0])


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole > 1e-9 else np.nan
