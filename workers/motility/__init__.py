"""Measure sperm motility: video, heads, tracks, scores."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from tracker.frames import STILLS
from workers.core.analysis import Analysis
from workers.core.calibration import Override
from workers.core.parameters import Number, Parameters

SCORES = ("vcl", "vsl", "vap", "lin", "str", "wob", "alh", "bcf", "mad", "sdofdv")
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


ANALYSIS = Analysis(
    kind="motility",
    title="Sperm motility",
    purpose="Track sperm in videos and score their kinematics.",
    input_noun="videos or tracks",
    queue="videos",
    suffixes=STILLS | {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv"},
    table_suffixes=frozenset({".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xls", ".xml", ".mdf"}),
    stills=STILLS,
    late_imports=("workers.motility.heads", "matplotlib.backends.backend_agg"),
    parameters=MotilityParameters,
    headline=("motile_percent", "progressive_percent", "hyperactivated_percent", "vcl", "cells"),
    model_file="hyperactivation.json",
    tables={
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
    },
)
