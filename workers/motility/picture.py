"""Heads and their paths, drawn on a video's first frame or, for imported tracks, on a blank."""

import numpy as np
import pandas as pd

from tracker.exports import parse
from tracker.video import open_video
from workers.analysis import Input, Tables
from workers.formats.overlays import (
    GREEN,
    ORANGE,
    PURPLE,
    SKY,
    WHITE,
    YELLOW,
    Backdrop,
    Mark,
    from_grey,
)
from workers.motility import ANALYSIS

_TRAIL_S = 2
_MOST_IMPORTED = 2000
CAPTION = (
    "Each ring is a head in the first frame, with its path over the next two seconds. "
    "Imported tracks are drawn whole."
)
_GRADES = {
    "a": ("a: rapid", YELLOW),
    "b": ("b: slow", ORANGE),
    "c": ("c: moving in place", GREEN),
    "d": ("d: immotile", SKY),
}


def backdrop(source: Input) -> Backdrop:
    if source.path.suffix.lower() not in ANALYSIS.table_suffixes:
        return from_grey(next(iter(open_video(source.path, fps=1))).image)
    xy = parse(source.path).points[["x", "y"]].to_numpy(float)
    step = (float(np.ptp(xy, axis=0).max()) or 1) / 960
    width, height = (np.ptp(xy, axis=0) / step).astype(int) + 40
    left, top = xy.min(0) - 20 * step
    return Backdrop(np.full((height, width, 3), 60, np.uint8), (left + 0.5, top + 0.5), step)


def marks(tables: Tables) -> list[Mark]:
    video, points = tables["videos"].iloc[0], tables["points"]
    scores = tables["tracks"].fillna({"hyperactivated": False}).set_index("track").to_dict("index")
    if is_imported := pd.isna(video["head_px"]):
        points = points[points["track"].isin(points["track"].unique()[:_MOST_IMPORTED])]
    else:
        at_start = points["track"].isin(points.loc[points["frame"] == 0, "track"])
        points = points[at_start & (points["time_s"] <= _TRAIL_S)]
    found, xy = [], points[["x", "y"]].to_numpy()
    radius = 2 / video["um_per_px"] if is_imported else video["head_px"]
    for track, rows in points.groupby("track", sort=False).indices.items():
        label, colour, text = "not scored", WHITE, f"Track {track!s}"
        if row := scores.get(track):
            label, colour = (
                ("hyperactivated", PURPLE) if row["hyperactivated"] else _GRADES[row["grade"]]
            )
            text += f": VCL {row['vcl']:.0f}, VSL {row['vsl']:.0f}, VAP {row['vap']:.0f} µm/s"
        path = xy[rows].tolist()
        found.append(Mark(label, colour, path[0][0], path[0][1], radius, text, path))
    return found
