"""Heads and their paths, drawn on a video's first frame."""

from tracker.video import Video
from workers.analysis import Input, Tables
from workers.formats.overlays import GREEN, ORANGE, SKY, WHITE, YELLOW, Backdrop, Mark, from_grey

_TRAIL_S = 2
CAPTION = "The first frame. Each ring is a head, with its path over the next two seconds."
_GRADES = {
    "a": ("a: rapid", YELLOW),
    "b": ("b: slow", ORANGE),
    "c": ("c: moving in place", GREEN),
    "d": ("d: immotile", SKY),
}


def backdrop(source: Input) -> Backdrop:
    return from_grey(next(iter(Video(source.path, fps=1))).image)


def marks(tables: Tables) -> list[Mark]:
    video, points = tables["videos"].iloc[0], tables["points"]
    scores = tables["tracks"].set_index("track").to_dict("index")
    at_start = points["track"].isin(points.loc[points["frame"] == 0, "track"])
    found = []
    for track, rows in points[at_start & (points["frame"] <= _TRAIL_S * video["fps"])].groupby(
        "track"
    ):
        label, colour, text = "too short to score", WHITE, f"Track {track!s}"
        if row := scores.get(track):
            label, colour = _GRADES[row["grade"]]
            text += f": VCL {row['vcl']:.0f}, VSL {row['vsl']:.0f}, VAP {row['vap']:.0f} µm/s"
        path = rows[["x", "y"]].to_numpy().tolist()
        found.append(Mark(label, colour, path[0][0], path[0][1], video["head_px"], text, path))
    return found
