"""Track and score the sperm in one video."""

import numpy as np
import pandas as pd

from tracker.errors import InputError
from tracker.hyperactivation import published_gate
from tracker.scoring import score_tracks
from tracker.video import Video
from workers.analysis import Input, Piece, Progress, Tables
from workers.motility import MotilityParameters
from workers.motility.heads import track_heads
from workers.species import SPECIES
from workers.vision.model_files import Model, load, shipped

_FEWEST_PIXELS = 3


def models(_: MotilityParameters) -> list[Model]:
    return [load(shipped("video-heads"), "video-heads")]


def plan(source: Input, parameters: MotilityParameters, _: Progress) -> list[Piece]:
    video = Video(source.path, parameters.fps)
    if parameters.mpp is None:
        raise InputError("A video does not state its scale. Give it in µm per pixel (--mpp).")
    head_px = SPECIES[parameters.species].head_length_um / parameters.mpp
    if not _FEWEST_PIXELS <= head_px <= min(video.width, video.height) / 2:
        raise InputError(
            f"At {parameters.mpp:g} µm per pixel, a {parameters.species} sperm head would be "
            f"{head_px:.1f} pixels long, which cannot be tracked. Check the scale (--mpp)."
        )
    return [{"mpp": parameters.mpp, "head_px": head_px}]


def run(source: Input, piece: Piece, parameters: MotilityParameters, progress: Progress) -> Tables:
    [model] = models(parameters)
    video, mpp = Video(source.path, parameters.fps), piece["mpp"]
    points = track_heads(model, video, SPECIES[parameters.species], mpp, progress)
    gate = published_gate(parameters.species, video.fps)
    # A head that the edge cuts is placed too far in, which would slow every cell that leaves.
    margin = piece["head_px"]
    whole = points["x"].between(margin, video.width - 1 - margin)
    whole &= points["y"].between(margin, video.height - 1 - margin)
    about = {
        "frames": video.frames,
        "fps": video.fps,
        "duration_s": video.times_s[-1],
        "head_px": piece["head_px"],
    }
    return {
        "tracks": score_tracks(points[whole], np.array(video.times_s), mpp, gate),
        "points": points,
        "videos": pd.DataFrame([about]),
    }
