"""Outline a head, find its acrosome and its neck, and measure it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from contourpy import LineType, contour_generator
from scipy.special import expit

from workers.core.images import rotated_crop
from workers.core.threads import batches
from workers.core.types import Array
from workers.reports.drawing import TURN, direction, turned
from workers.vision.inference import infer
from workers.vision.model_files import Model
from workers.vision.points import Points

WINDOW_PX = 80
_STRIDE = 2
_CELLS = (np.indices((WINDOW_PX // _STRIDE,) * 2)[::-1] + 0.5) * _STRIDE - WINDOW_PX / 2
"""The x and y of each output cell, from the middle of the window."""


@dataclass(frozen=True)
class Head:
    """A segmented sperm head. Lengths are in the photograph's pixels."""

    xy: Array
    angle: float
    """The direction from the neck to the acrosome, in radians."""
    length: float
    width: float
    area: float
    perimeter: float
    acrosome_share: float
    outline: Array
    neck: Array
    background: Array

    @property
    def size(self) -> float:
        """The length of a normally shaped head with the same length times width."""
        return float(np.sqrt(1.5 * self.length * self.width))


@dataclass(frozen=True)
class Window:
    """A crop around a head, scaled to the size that the network was trained on."""

    image: Array
    xy: Array
    zoom: float


def windows(model: Model, image: Array, heads: Points) -> list[Window]:
    zooms = model.manifest.object_px / heads.size
    return [
        Window(rotated_crop(image, xy, 0, zoom, WINDOW_PX), xy, zoom)
        for xy, zoom in zip(heads.xy, zooms, strict=True)
    ]


def outline_heads(model: Model, crops: Sequence[Window]) -> list[Head]:
    heads: list[Head] = []
    for batch in batches(crops, 64):
        heads += map(_head, batch, infer(model, np.stack([window.image for window in batch])))
    return heads


def long_axis(outline: Array) -> float:
    """Return the angle of a polygon's long axis, in radians, from its second moments."""
    moments = cv2.moments(outline.astype(np.float32))
    return float(0.5 * np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]))


def _head(window: Window, logits: Array) -> Head:
    outline = _contour(logits[0])
    moments = cv2.moments(outline.astype(np.float32))
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    angle = long_axis(outline)

    head, acrosome, neck = expit(logits)
    neck_xy = (_CELLS * neck**2).sum((1, 2)) / max((neck**2).sum(), 1e-9)
    forward = centre - neck_xy
    length, width = np.ptp(turned(outline, -angle), axis=0)
    if length < 1.12 * width:  # a round head has no long axis to go by
        angle = np.arctan2(forward[1], forward[0])
    elif forward @ direction(angle) < 0:
        angle += np.pi
    on_outline = outline[np.hypot(*(outline - neck_xy).T).argmin()]
    return Head(
        xy=window.xy + centre / window.zoom,
        angle=float(angle % (2 * np.pi)),
        length=length / window.zoom,
        width=width / window.zoom,
        area=moments["m00"] / window.zoom**2,
        perimeter=cv2.arcLength(outline.astype(np.float32), True) / window.zoom,
        acrosome_share=float(np.minimum(acrosome, head).sum() / max(head.sum(), 1e-9)),
        outline=window.xy + outline / window.zoom,
        neck=window.xy + on_outline / window.zoom,
        background=np.sort(window.image[2::5, 2::5].reshape(-1, 3), axis=0)[166].clip(1),
    )


def _contour(logits: Array) -> Array:
    """Return the largest contour of the head's mask, or a head-sized circle if there is none."""
    closed = cv2.copyMakeBorder(logits, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=-9)
    lines = contour_generator(z=closed, line_type=LineType.Separate).lines(0)
    outlines = [(np.asarray(line) - 0.5) * _STRIDE - WINDOW_PX / 2 for line in lines]
    areas = [cv2.contourArea(line.astype(np.float32)) for line in outlines]
    return outlines[np.argmax(areas)] if max(areas, default=0) > 60 else direction(TURN) * 14
