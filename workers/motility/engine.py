"""Track and score the sperm in one video, or score tracks that another program made."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tracker.gates import published_gate
from tracker.hyperactivation import Experiment
from tracker.imports import read_tracks
from tracker.kinematics import RAPID_UM_S, can_score
from tracker.paths import lengths, paths
from tracker.scoring import score_tracks
from tracker.video import open_video
from workers.core.calibration import Calibration, Quantity
from workers.core.data import Conclusion, Finished, Input, Piece, Plan, Tables
from workers.core.errors import InputError
from workers.core.progress import Progress
from workers.core.species import SPECIES
from workers.motility import ANALYSIS, MotilityParameters, hyperactivation
from workers.motility.picture import cache_extent

if TYPE_CHECKING:
    from workers.vision.model_files import Model

_FEWEST_PIXELS = 3


def is_imported(source: Input) -> bool:
    return source.path.suffix.lower() in ANALYSIS.table_suffixes


def models(parameters: MotilityParameters) -> "list[Model]":
    """The detector is loaded only for videos, so that imported tracks do not wait for torch."""
    if parameters.custom_model:
        species = Experiment.load(parameters.custom_model).species
        if species not in ("", parameters.species):
            raise InputError(f"The model {parameters.model} is for {species} sperm. Use another.")
    return []


def detector() -> "Model":
    from workers.vision.model_files import load, shipped

    return load(shipped("video-heads"), "video-heads")


def plan(source: Input, parameters: MotilityParameters, _: Progress) -> Plan:
    if is_imported(source):
        return _plan_imported(source, parameters)
    video = open_video(source.path, parameters.fps)
    rate = Quantity.choose(video.stated_fps, parameters.fps, parameters.override_fps)
    if not (scale := Quantity.choose(video.mpp, parameters.mpp, parameters.override_mpp)):
        raise InputError("The video does not state its scale. Give it in µm per pixel (--mpp).")
    mpp = scale.used
    head_px = SPECIES[parameters.species].head_length_um / mpp
    if not _FEWEST_PIXELS <= head_px <= min(video.width, video.height) / 4:
        raise InputError(
            f"At {mpp:g} µm per pixel, a {parameters.species} sperm head would be "
            f"{head_px:.1f} pixels long, which cannot be tracked. Check the scale (--mpp)."
        )
    if rate and rate.used < 5:
        raise InputError(
            f"At {rate.used:g} frames a second, sperm cannot be followed. If that is not the "
            "capture rate, give it (--fps), and let it override the file's own."
        )
    piece = {"mpp": mpp, "fps": _imposed_fps(rate, parameters)}
    return Plan([piece], Calibration(mpp=scale, fps=rate))


def _plan_imported(source: Input, parameters: MotilityParameters) -> Plan:
    """If the user gave no scale or frame rate, none can conflict, so the table is not read yet."""
    if not (parameters.mpp or parameters.fps):
        return Plan([{}])
    tracks = read_tracks(source.path, parameters.mpp, parameters.fps, parameters.z_step)
    scale = Quantity(stated=tracks.stated_mpp, used=tracks.mpp)
    rate = Quantity.choose(tracks.stated_fps, parameters.fps, parameters.override_fps)
    return Plan([{"fps": _imposed_fps(rate, parameters)}], Calibration(mpp=scale, fps=rate))


def _imposed_fps(rate: Quantity | None, parameters: MotilityParameters) -> float | None:
    """The frame rate to read the file at, or None to keep the times that the file states."""
    keeps_stated = rate and rate.stated and parameters.override_fps is False
    return None if keeps_stated else parameters.fps


def run(source: Input, piece: Piece, parameters: MotilityParameters, progress: Progress) -> Tables:
    parameters = parameters.model_copy(update=piece)
    if is_imported(source):
        points, video_row = _imported(source, parameters)
    else:
        points, video_row = _tracked(source, piece["mpp"], parameters, progress)
    inside = points[~points["at_edge"]]
    gate = published_gate(parameters.species, video_row["fps"])
    tracks = score_tracks(inside, gate, parameters.smoothing)
    passing = _passing_points(inside) / video_row["frames"]
    video_row |= {"control": source.name in parameters.control, "passing_cells": passing}
    tables = {"tracks": tracks, "points": points, "videos": pd.DataFrame([video_row])}
    return {
        name: tables.get(name, pd.DataFrame()).reindex(columns=list(columns))
        for name, columns in ANALYSIS.tables.items()
    }


def _tracked(
    source: Input, mpp: float, parameters: MotilityParameters, progress: Progress
) -> tuple[pd.DataFrame, dict[str, float]]:
    from workers.motility.heads import track_heads

    video, species = open_video(source.path, parameters.fps), SPECIES[parameters.species]
    points, drift_um_s = track_heads(detector(), video, species, mpp, progress)
    # A head that the edge cuts is placed too far in, which would slow every cell that leaves.
    margin = species.head_length_um / mpp
    inner = np.array([video.width, video.height]) - 2 * margin
    away = np.abs(points[["x", "y"]].to_numpy(float) + 0.5 - margin - inner / 2)
    return points.assign(at_edge=(away > inner / 2).any(1)), {
        "frames": video.frames,
        "fps": 1 / float(np.median(np.diff(video.times_s))),
        "um_per_px": mpp,
        "head_px": margin,
        "area_um2": inner.prod() * mpp**2,
        "drift_um_s": np.nan if drift_um_s is None else drift_um_s,
        "branch_points": 0,
    }


def _imported(
    source: Input, parameters: MotilityParameters
) -> tuple[pd.DataFrame, dict[str, float]]:
    imported = read_tracks(source.path, parameters.mpp, parameters.fps, parameters.z_step)
    cache_extent(source, imported.points)
    return imported.points.assign(at_edge=False), {
        "frames": imported.points["frame"].nunique(),
        "fps": imported.fps,
        "um_per_px": imported.mpp,
        "branch_points": imported.branch_points,
    }


def _passing_points(points: pd.DataFrame) -> int:
    """Count the points of rapid cells that are in view too briefly to score. They are motile."""
    brief = (p for p in paths(points).values() if len(p.time_s) > 2 and not can_score(p.time_s))
    return sum(
        len(path.time_s)
        for path in brief
        if lengths(path.xy_um[-1] - path.xy_um[0]) > max(RAPID_UM_S * path.duration_s, 3)
    )


def arithmetic(source: Input) -> str | None:
    if is_imported(source):
        return None
    from workers.vision.device import reduced_precision

    return reduced_precision()


def conclude(finished: Finished, parameters: MotilityParameters) -> Conclusion:
    conclusion = Conclusion()
    if finished.sources and (parameters.control or parameters.model):
        conclusion = hyperactivation.classify(finished, parameters)
    if not all(map(is_imported, finished.sources)):
        conclusion.models.insert(0, detector().record())
    return conclusion
