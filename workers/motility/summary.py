"""A sample's motility.

A fast cell leaves the field and another takes its place, so counting tracks would count fast cells
many times. Each track is weighted by the share of its video that it lasts, which gives what a
person would count in a typical frame.
"""

import numpy as np
import pandas as pd

from tracker.hyperactivation import GATE_FPS
from workers.analysis import Figure, Tables
from workers.motility import MotilityParameters
from workers.statistics import share

_MEDIANS = {
    "vcl": ("VCL", "µm/s"),
    "vsl": ("VSL", "µm/s"),
    "vap": ("VAP", "µm/s"),
    "lin": ("LIN", "%"),
    "str": ("STR", "%"),
    "wob": ("WOB", "%"),
    "sdofdv": ("SDofDV", "°"),
}


def summarise(tables: Tables, _: MotilityParameters) -> list[Figure]:
    tracks = tables["tracks"]
    weight = _weights(tables)
    motile, cells = tracks["grade"] != "d", float(weight.sum())

    def percent(key: str, label: str, chosen: "pd.Series[bool]") -> Figure:
        return share(key, label, float(weight[chosen].sum()), cells)

    def median(column: str) -> float | None:
        known = motile & tracks[column].notna()
        if not known.any():
            return None
        values, weights = tracks.loc[known, column].to_numpy(), weight[known].to_numpy()
        return round(float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf")), 1)

    flags = tracks["hyperactivated"]
    assessed = 0 if flags.isna().any() else cells
    return [
        percent("motile_percent", "Motile", motile),
        percent("progressive_percent", "Progressive", tracks["grade"].isin(["a", "b"])),
        share(
            "hyperactivated_percent",
            "Hyperactivated",
            float(weight[flags.fillna(False).astype(bool)].sum()),
            assessed,
        ),
        Figure("cells", "Cells in view", round(cells, 1)),
        Figure("tracks", "Tracks scored", len(tracks)),
        *(Figure(key, label, median(key), unit) for key, (label, unit) in _MEDIANS.items()),
    ]


def notes(tables: Tables, _: MotilityParameters) -> list[str]:
    rates = ", ".join(f"{fps:g}" for fps in sorted(tables["videos"]["fps"].round(1).unique()))
    found = [
        "Speeds and ratios are medians over motile cells. They depend on the frame rate, "
        f"here {rates} frames a second."
    ]
    if (cells := _weights(tables).sum()) < 200:
        found.append(f"About {cells:.0f} cells were in view. WHO asks for 200: add more fields.")
    if tables["tracks"]["hyperactivated"].isna().any():
        found.append(
            "Hyperactivation was not assessed: the published gates are for mouse and human sperm "
            f"at {GATE_FPS[0]} to {GATE_FPS[1]} frames a second."
        )
    return found


def _weights(tables: Tables) -> "pd.Series[float]":
    tracks, videos = tables["tracks"], tables["videos"].set_index("file")
    return (tracks["duration_s"] / tracks["file"].map(videos["duration_s"])).astype(float)
