"""Measure sperm motility: video, heads, tracks, scores."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Self

from pydantic import Field, model_validator

from tracker.frames import STILLS, numbered_frames
from workers.core import interfaces
from workers.core.analysis import Analysis, Schema
from workers.core.calibration import Override
from workers.core.parameters import Number, Parameters

LABELS = {
    "vcl": ("VCL", "µm/s"),
    "vsl": ("VSL", "µm/s"),
    "vap": ("VAP", "µm/s"),
    "lin": ("LIN", "%"),
    "str": ("STR", "%"),
    "wob": ("WOB", "%"),
    "alh": ("ALH", "µm"),
    "bcf": ("BCF", "Hz"),
    "mad": ("MAD", "°"),
    "sdofdv": ("SDofDV", "°"),
}
"""The label and the unit of each kinematic score."""
SCORES = tuple(LABELS)
PROJECTION_FILE = "hyperactivation-pca.json"
Positive = Annotated[Number, Field(ge=0.001, le=100_000)]


class MotilityParameters(Parameters):
    summary_only = ("depth", "dilution")

    mpp: Positive | None = Field(
        None,
        title="Scale (µm per pixel)",
        description="Needed for videos, and for tracks that state no unit. Measure it with a "
        "stage micrometer.",
    )
    override_mpp: Override = Field(
        None,
        title="Override the videos' own scale",
        description="Use the given scale even for videos that state one.",
    )
    fps: Positive | None = Field(
        None,
        title="Frames per second",
        description="The capture rate, if a file states none, or a wrong one.",
    )
    override_fps: Override = Field(
        None,
        title="Override the files' own frame rate",
        description="Use the given rate even for files that state one. High-speed cameras often "
        "state the playback rate.",
    )
    control: list[str] = Field(
        [],
        title="Control",
        description="Untreated sperm of the same animal, to classify hyperactivation against.",
        json_schema_extra={"x-kind": "inputs"},
    )
    model: str | None = Field(
        None,
        title="Hyperactivation model",
        description="One saved by an earlier analysis that had a control.",
    )
    depth: Positive | None = Field(
        None, title="Chamber depth (µm)", description="It gives the concentration."
    )
    dilution: Annotated[Number, Field(ge=1, le=100_000)] = Field(
        1, title="Dilution", description="10 if one part of the sample was made up to ten."
    )
    z_step: Positive | None = Field(
        None, title="Depth scale (µm per z unit)", description="For 3D tracks that state no unit."
    )
    smoothing: Annotated[Number, Field(ge=0.01, le=600)] = Field(
        0.2, title="Smoothing (s)", description="The window that the average path is taken over."
    )

    @model_validator(mode="after")
    def _one_reference(self) -> Self:
        if self.control and self.model:
            raise ValueError("Give a control or a saved model, not both")
        return self


TABLES: Schema = {
    "tracks": {
        "track": str,
        **dict.fromkeys(SCORES, float),
        "grade": str,
        "hyperactivated": bool,
        "vote": float,
        "duration_s": float,
        "frames": int,
    },
    "points": {
        "track": str,
        "frame": int,
        **dict.fromkeys(("x", "y", "time_s", "x_um", "y_um", "z_um"), float),
        "at_edge": bool,
    },
    "windows": {
        "track": str,
        "start_s": float,
        "end_s": float,
        "vote": float,
        "hyperactivated": bool,
    },
    "videos": {
        "control": bool,
        "frames": int,
        "fps": float,
        "um_per_px": float,
        "head_px": float,
        "area_um2": float,
        "drift_um_s": float,
        "passing_cells": float,
        "branch_points": int,
    },
}


class Motility(Analysis[MotilityParameters]):
    kind = "motility"
    title = "Sperm motility"
    purpose = "Track sperm in videos and score their kinematics."
    input_noun = "videos or tracks"
    queue = "videos"
    suffixes = STILLS | {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv"}
    table_suffixes = frozenset({".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xls", ".xml", ".mdf"})
    parameters = MotilityParameters
    headline = ("motile_percent", "progressive_percent", "hyperactivated_percent", "vcl", "cells")
    model_file = "hyperactivation.json"
    tables = TABLES
    fitted_files = (model_file, PROJECTION_FILE)
    shipped = {"video-heads": "video-heads"}

    @property
    def engine(self) -> interfaces.Engine[MotilityParameters]:
        from workers.motility import engine

        return engine

    @property
    def summariser(self) -> interfaces.Summariser[MotilityParameters]:
        from workers.motility import summary

        return summary

    @property
    def reviewing(self) -> interfaces.Reviewing[MotilityParameters]:
        from workers.motility import reviewing

        return reviewing

    @property
    def picture(self) -> interfaces.Picture:
        from workers.motility import picture

        return picture

    @property
    def player(self) -> interfaces.Player[MotilityParameters]:
        from workers.motility import playback

        return playback

    @property
    def recipes(self) -> Mapping[str, interfaces.Recipe]:
        from workers.motility.training import recipes

        return {"video-heads": recipes.video_heads}

    def write_example(self, folder: Path) -> tuple[list[Path], dict[str, object]]:
        from workers.motility.simulation.simulator import write_example

        return write_example(folder)

    def preload(self) -> object:
        from matplotlib.backends import backend_agg

        from workers.motility import heads

        return super().preload(), heads, backend_agg

    def narrow(self, candidates: set[str], names: Sequence[str]) -> set[str]:
        def having(suffixes: Collection[str]) -> set[str]:
            return {name for name in names if PurePosixPath(name).suffix.lower() in suffixes}

        if having(self.suffixes - STILLS):  # a picture beside videos is no frame of one
            return candidates - having(STILLS - {".tif", ".tiff"})
        # Tracks beside videos were probably made from them, and would count the cells twice.
        return candidates if having(self.suffixes) else candidates | having(self.table_suffixes)

    def frames(self, path: Path) -> list[Path]:
        return numbered_frames(path)

    def check_file(self, path: Path) -> None:
        if path.suffix.lower() in self.suffixes - STILLS:
            from tracker.video import Video

            Video(path, fps=1)


ANALYSIS = Motility()
