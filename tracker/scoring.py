"""Score every track in a table of points."""

from dataclasses import fields

import pandas as pd

from tracker.gates import Gate
from tracker.kinematics import SMOOTHING_S, Kinematics, can_score, grade, kinematics
from tracker.paths import paths

_SCORES = [field.name for field in fields(Kinematics)]


def score_tracks(
    points: pd.DataFrame, gate: Gate | None = None, smoothing_s: float = SMOOTHING_S
) -> pd.DataFrame:
    """Score each track that is long enough. `points` has track, time_s, x_um, y_um and any z_um."""
    rows = []
    for track, path in paths(points).items():
        if can_score(path.time_s):
            scores, letter = kinematics(*path, smoothing_s), grade(*path)
            passes = gate and letter != "d" and gate.passes(scores)
            rows.append(
                [track, *vars(scores).values(), letter, passes, path.duration_s, len(path.time_s)]
            )
    columns = ["track", *_SCORES, "grade", "hyperactivated", "duration_s", "frames"]
    return pd.DataFrame(rows, columns=columns)
