"""Heads and their paths, drawn on a video's first frame or, for imported tracks, on a blank."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from tracker.exports import parse
from tracker.video import open_video
from workers.core.data import Input, Tables
from workers.core.tables import as_rows
from workers.motility import ANALYSIS
from workers.reports.overlays import (
    BLUE,
    GREY,
    ORANGE,
    PURPLE,
    SKY,
    WHITE,
    YELLOW,
    Backdrop,
    Mark,
    from_grey,
)

_EXTENT = "extent.npy"
TRAIL_S = 2
MOST_IMPORTED = 2000
CAPTION = (
    "Each ring is a head in the first frame, with its path over the next two seconds. "
    "Imported tracks are drawn whole."
)
_GRADES = {
    "a": ("a: rapid", YELLOW),
    "b": ("b: slow", ORANGE),
    "c": ("c: moving in place", BLUE),
    "d": ("d: immotile", SKY),
}
_VERDICTS = {
    True: ("hyperactivated", PURPLE),
    False: ("not hyperactivated", SKY),
    None: ("not assessed", WHITE),
}


def cache_extent(source: Input, points: pd.DataFrame) -> None:
    """Cache the bounding box of imported tracks, so that drawing them need not read them again."""
    source.cache.mkdir(parents=True, exist_ok=True)
    partial = source.cache / f"{uuid4().hex}.npy"
    np.save(partial, points[["x", "y"]].agg(["min", "max"]).to_numpy(float))
    partial.replace(source.cache / _EXTENT)


def backdrop(source: Input) -> Backdrop:
    if source.path.suffix.lower() not in ANALYSIS.table_suffixes:
        return from_grey(next(iter(open_video(source.path, fps=1))).image)
    if not (source.cache / _EXTENT).exists():
        cache_extent(source, parse(source.path).points)
    xy = np.load(source.cache / _EXTENT)
    step = (float(np.ptp(xy, axis=0).max()) or 1) / 960
    width, height = (np.ptp(xy, axis=0) / step).astype(int) + 40
    left, top = xy.min(0) - 20 * step
    return Backdrop(np.full((height, width, 3), 60, np.uint8), (left + 0.5, top + 0.5), step)


def describer(tables: Tables) -> Callable[[str], dict[str, Any]]:
    """A function that takes a track's name and returns its mark's fields, except the position."""
    video, points = tables["videos"].iloc[0], tables["points"]
    scored = tables["tracks"][tables["tracks"]["track"].isin(points["track"].unique())]
    scores = {row["track"]: row for row in as_rows(scored)}
    excluded = set(points.loc[points["rejected"], "track"]) if "rejected" in points else set()
    radius = 2 / video["um_per_px"] if pd.isna(video["head_px"]) else video["head_px"]

    def describe(track: str) -> dict[str, Any]:
        row, text, is_excluded = scores.get(track), f"Track {track}", track in excluded
        looks = dict.fromkeys(("grade", "hyperactivation"), ("not scored", WHITE))
        if row:
            text += f": VCL {row['vcl']:.0f}, VSL {row['vsl']:.0f}, VAP {row['vap']:.0f} µm/s"
            verdict = None if pd.isna(row["hyperactivated"]) else row["hyperactivated"]
            looks = {"grade": _GRADES[row["grade"]], "hyperactivation": _VERDICTS[verdict]}
        is_hyperactivated = row and row["hyperactivated"] is True
        looks["both"] = looks["hyperactivation" if is_hyperactivated else "grade"]
        looks["excluded"] = "excluded", GREY
        styles = {key: {"label": label, "colour": colour} for key, (label, colour) in looks.items()}
        details = {"track": track, "size": 2 * radius, "looks": styles, "excluded": is_excluded}
        style = styles["excluded" if is_excluded else "both"]
        return style | {"radius": radius, "text": text, "about": details}

    return describe


def marks(tables: Tables) -> list[Mark]:
    points, describe = tables["points"], describer(tables)
    if pd.isna(tables["videos"]["head_px"].iloc[0]):
        points = points[points["track"].isin(points["track"].unique()[:MOST_IMPORTED])]
    else:
        at_start = points["track"].isin(points.loc[points["frame"] == 0, "track"])
        points = points[at_start & (points["time_s"] <= TRAIL_S)]
    drawn, xy, frames = [], points[["x", "y"]].to_numpy(), points["frame"].tolist()
    is_shared = points.duplicated(["frame", "x", "y"], keep=False).to_numpy()
    for track, rows in points.groupby("track", sort=False).indices.items():
        path, fields = xy[rows].tolist(), describe(str(track))
        # A review names a track by a point, so offer one that no other track shares.
        unshared = int(is_shared[rows].argmin())
        fields["about"]["at"] = [*path[unshared], frames[int(rows[unshared])]]
        drawn.append(Mark(x=path[0][0], y=path[0][1], path=path, **fields))
    return drawn
