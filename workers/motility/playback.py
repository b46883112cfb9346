"""What a browser needs to play a video with its tracks."""

from itertools import chain
from pathlib import Path
from typing import Any
from uuid import uuid4

import av
import numpy as np
import pandas as pd

from tracker.kinematics import average_path
from tracker.video import open_video
from workers.core.data import Input, PointSelection, Setup, Tables
from workers.core.images import resize
from workers.motility import LABELS, MotilityParameters, picture

PLAY_FPS = 30
"""Frame n of the copy is shown at n / 30 seconds, whatever the times of the original."""
_WIDEST_PX = 1280


def playable(source: Input) -> Path:
    """A copy in H.264, which every browser plays. It is made once."""
    copy = source.cache / "playable.mp4"
    if copy.exists():
        return copy
    video, partial = open_video(source.path, fps=1), copy.with_name(f"{uuid4().hex}.partial")
    shrink = min(_WIDEST_PX / max(video.width, video.height), 1)
    width, height = (max(2 * round(px * shrink / 2), 2) for px in (video.width, video.height))
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        with av.open(str(partial), "w", "mp4", options={"movflags": "faststart"}) as container:
            quality = {"crf": "21", "preset": "ultrafast", "g": "15"}
            stream = container.add_stream("libx264", PLAY_FPS, quality)
            assert isinstance(stream, av.VideoStream)
            stream.cctx.width, stream.cctx.height, stream.cctx.thread_count = width, height, 1
            frames = (
                av.VideoFrame.from_ndarray(resize(f.image, width, height), "gray") for f in video
            )
            for frame in chain(frames, [None]):
                container.mux(stream.encode(frame))
        partial.replace(copy)
    finally:
        partial.unlink(missing_ok=True)
    return copy


def first_points(tables: Tables) -> PointSelection:
    if timing(tables):
        return PointSelection(until_s=picture.TRAIL_S)
    return PointSelection(first_tracks=picture.MOST_IMPORTED)


def timing(tables: Tables) -> dict[str, float]:
    """The video's frame count and rate. It is empty for imported tracks, which have no video."""
    video = tables["videos"].iloc[0]
    return {} if pd.isna(video["head_px"]) else {n: float(video[n]) for n in ("frames", "fps")}


def paths_in(tables: Tables) -> list[dict[str, Any]]:
    """Each track's points, with their frames."""
    points = tables["points"]
    frames, xy = points["frame"].to_numpy(), points[["x", "y"]].to_numpy().round(1)
    describe = picture.describer(tables)
    return [
        describe(str(track)) | {"frames": frames[rows].tolist(), "path": xy[rows].tolist()}
        for track, rows in points.groupby("track", sort=False).indices.items()
    ]


def one_track(tables: Tables, setup: Setup[MotilityParameters]) -> dict[str, Any] | None:
    """The whole path, smoothed path and scores of the one track whose points are given."""
    if (points := tables["points"].sort_values("time_s")).empty:
        return None
    track, smoothing_s = points["track"].iloc[0], setup.parameters.smoothing
    xy, inner = points[["x", "y"]].to_numpy(), points[~points["at_edge"]]
    smoothed = np.empty((0, 2))
    if len(inner) > 2:
        smoothed = average_path(
            inner["time_s"].to_numpy(), inner[["x", "y"]].to_numpy(), smoothing_s
        )
    scores = []
    for row in tables["tracks"][tables["tracks"]["track"] == track].to_dict("records"):
        scores = [
            (label, f"{row[key]:.1f} {unit}")
            for key, (label, unit) in LABELS.items()
            if pd.notna(row[key])
        ]
        scores += [("Grade", row["grade"]), ("In view", f"{row['duration_s']:.2f} s")]
    return {"path": xy.round(2).tolist(), "smoothed": smoothed.round(2).tolist(), "scores": scores}
