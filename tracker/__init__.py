"""Frames, linking and kinematics for swimming cells. A plain library: bring your own detector.

    points = tracker.read_tracks("spots.csv", mpp=0.5, fps=60).points
    tracker.score_tracks(points)

Names are loaded when first used, so that importing the package costs nothing.
"""

import logging
from importlib import import_module
from typing import Any

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # damaged files raise InputError instead

_MODULE_OF = {
    "InputError": "errors",
    "open_video": "video",
    "link": "linking",
    "stitch": "stitching",
    "in_units": "paths",
    "remove_drift": "drift",
    "read_tracks": "imports",
    "score_tracks": "scoring",
    "Experiment": "hyperactivation",
}
__all__ = [*_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(name)
    return getattr(import_module(f"tracker.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
