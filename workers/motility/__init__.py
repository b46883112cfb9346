"""Measure sperm motility: video, heads, tracks, scores."""

from typing import Annotated

from pydantic import Field

from workers.analysis import Analysis
from workers.parameters import Number, Parameters, Scale

SCORES = ("vcl", "vsl", "vap", "lin", "str", "wob", "alh", "bcf", "mad", "sdofdv")


class MotilityParameters(Parameters):
    mpp: Scale | None = Field(
        None,
        title="Scale (µm per pixel)",
        description="Videos do not state it. Measure it with a stage micrometer.",
        json_schema_extra={"x-needed": True},
    )
    fps: Annotated[Number, Field(ge=1, le=10_000)] | None = Field(
        None,
        title="Frames per second",
        description="The capture rate, if the file's own timing is wrong (high-speed cameras).",
    )


ANALYSIS = Analysis(
    kind="motility",
    title="Sperm motility",
    purpose="Track sperm in videos and score their kinematics.",
    input_noun="videos",
    queue="videos",
    suffixes=frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv"}),
    parameters=MotilityParameters,
    tables={
        "tracks": {
            "track": int,
            **dict.fromkeys(SCORES, float),
            "grade": str,
            "hyperactivated": bool,
            "duration_s": float,
        },
        "points": {"track": int, "frame": int, "x": float, "y": float},
        "videos": {"frames": int, "fps": float, "duration_s": float, "head_px": float},
    },
)
