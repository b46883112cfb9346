"""Score every track in a table of points."""

from dataclasses import asdict, fields

import pandas as pd

from tracker.hyperactivation import Gate
from tracker.kinematics import Kinematics, can_score, grade, kinematics
from tracker.types import Array

_COLUMNS = ["track", *(f.name for f in fields(Kinematics)), "grade", "hyperactivated", "duration_s"]


def score_tracks(
    points: pd.DataFrame, frame_times_s: Array, mpp: float, gate: Gate | None = None
) -> pd.DataFrame:
    """One row for each track that is long enough, from rows of track, frame, x and y (pixels)."""
    rows = []
    for track, path in points.sort_values("frame").groupby("track"):
        time_s, xy_um = frame_times_s[path["frame"]], path[["x", "y"]].to_numpy() * mpp
        if can_score(time_s):
            scores, letter = kinematics(time_s, xy_um), grade(time_s, xy_um)
            hyperactivated = gate and letter != "d" and gate.passes(scores)
            duration_s = time_s[-1] - time_s[0]
            rows.append([track, *asdict(scores).values(), letter, hyperactivated, duration_s])
    return pd.DataFrame(rows, columns=_COLUMNS)
