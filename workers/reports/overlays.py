"""Draw results on the image that they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from PIL import ImageColor

from workers.core.images import rescale
from workers.core.types import Array
from workers.reports.drawing import TURN, direction, stroke

LONGEST_PX = 1600

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
YELLOW, SKY, ORANGE, GREEN, WHITE = "#f0e442", "#56b4e9", "#e69f00", "#009e73", "#ffffff"
BLUE, PURPLE, GREY, SLATE = "#0072b2", "#cc79a7", "#8a93a5", "#3b4252"


@dataclass(frozen=True)
class Backdrop:
    """An RGB picture of an input, which starts at `origin` and is `downsample` times smaller."""

    image: Array
    origin: tuple[float, float] = (0, 0)
    downsample: float = 1


@dataclass(frozen=True)
class Mark:
    """A ring, a line or both, in the input's full-resolution pixels."""

    label: str
    colour: str
    x: float
    y: float
    radius: float
    text: str
    path: list[list[float]] = field(default_factory=list)
    tag: str = ""
    """Text that is always shown."""
    about: dict[str, Any] = field(default_factory=dict)
    """Details for the portal's viewer. A mark can be selected only if they include a `size`."""


@dataclass(frozen=True)
class Overlay:
    image: Array
    legend: dict[str, str]
    """The colour of each label that was drawn."""


def draw(backdrop: Backdrop, marks: Sequence[Mark], longest_px: int = LONGEST_PX) -> Overlay:
    factor = min(longest_px / max(backdrop.image.shape[:2]), 2)
    image = rescale(backdrop.image, factor).copy()
    zoom, origin = factor / backdrop.downsample, np.array(backdrop.origin) - 0.5
    ring = direction(np.append(TURN, 0))
    width = 2 if max(image.shape) > 900 else 1
    for mark in marks:
        lines = [(np.array(mark.path) - origin) * zoom - 0.5] if mark.path else []
        if mark.radius:
            centre = ((mark.x, mark.y) - origin) * zoom - 0.5
            lines.append(centre + ring * max(mark.radius * zoom, 3))
        for line in lines:
            stroke(image, line, (0, 0, 0), width + 1)
            stroke(image, line, ImageColor.getrgb(mark.colour), width)
        if mark.tag:
            x, y = ((mark.x, mark.y) - origin) * zoom
            at = int(np.clip(x - 35, 0, max(image.shape[1] - 90, 0))), int(max(y - 5, 14))
            for ink, weight in (((255, 255, 255), 4), ((0, 0, 0), 1)):
                cv2.putText(
                    image, mark.tag, at, cv2.FONT_HERSHEY_SIMPLEX, 0.5, ink, weight, cv2.LINE_AA
                )
    return Overlay(image, {mark.label: mark.colour for mark in marks})


def from_grey(image: Array) -> Backdrop:
    return Backdrop(cv2.cvtColor(image, cv2.COLOR_GRAY2RGB))
