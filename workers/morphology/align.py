"""Outline a head, measure it, and turn it to point right."""

from dataclasses import dataclass

import cv2
import numpy as np

from tracker.types import Array
from workers.formats.drawing import direction, turned

_WINDOW_PX, _HEAD_PX = 128, 48
"""Heads are outlined at this length, in a window of this side, whatever the camera's scale."""
_NECK = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (13, 13))


@dataclass(frozen=True)
class Head:
    """Lengths are in the photograph's pixels."""

    xy: Array
    angle: float
    """From the neck to the acrosome, in radians."""
    length: float
    width: float
    outline: Array
    background: Array

    @property
    def size(self) -> float:
        """The length of a normally shaped head with the same area."""
        return float(np.sqrt(1.5 * self.length * self.width))


def outline_head(image: Array, xy: Array, length_px: float) -> Head:
    """The stained shape at `xy`, where a head about `length_px` long was found."""
    zoom = _HEAD_PX / length_px
    window = _view(image, xy, 0, zoom, _WINDOW_PX).astype(np.float32)
    background = np.percentile(window[::2, ::2], 65, axis=(0, 1)).clip(1)
    # Absorbed light, not density: a blurred edge lies where half of the light is lost.
    dark = cv2.GaussianBlur(1 - window @ (np.array([0.25, 0.6, 0.15]) / background), (0, 0), 1.0)
    rows, columns = np.mgrid[:_WINDOW_PX, :_WINDOW_PX] - (_WINDOW_PX - 1) / 2
    distance = np.hypot(rows, columns) / _HEAD_PX
    # The acrosome is paler than the nucleus, so the cut sits below half of the darkest value.
    mask = (dark > 0.38 * np.percentile(dark[distance < 0.35], 85)) & (distance < 0.62)
    mask = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, _NECK)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if contours:
        middle = (_WINDOW_PX / 2, _WINDOW_PX / 2)
        contour = max(contours, key=lambda found: cv2.pointPolygonTest(found, middle, True))
        inside = cv2.drawContours(np.zeros_like(mask), [contour], 0, 1, cv2.FILLED) > 0
    else:
        inside = distance < 0.4

    pixels = np.column_stack([columns[inside], rows[inside]])
    centre = pixels.mean(0)
    axis = np.linalg.eigh(np.cov(pixels.T))[1][:, 1]
    angle = float(np.arctan2(axis[1], axis[0]))
    along, across = turned(pixels - centre, -angle).T
    if along @ dark[inside] > 0:  # the darker half is the back
        angle += np.pi
    hull = cv2.convexHull(pixels.astype(np.float32))[:, 0]
    length, width = ((np.ptp(values) + 0.5) / zoom for values in (along, across))
    return Head(xy + centre / zoom, angle, length, width, xy + hull / zoom, background)


def aligned_crop(image: Array, head: Head, head_px: float, side: int) -> Array:
    """The head pointing right, `head_px` in size, with its neck in view, on a neutral background.

    Neither the size of the photograph nor the colour of its background is left to learn from.
    """
    centre = head.xy - direction(head.angle) * head.size * 0.15
    crop = _view(image, centre, head.angle, head_px / head.size, side)
    return (crop * (215 / head.background)).clip(0, 255).astype(np.uint8)


def _view(image: Array, centre: Array, angle: float, zoom: float, side: int) -> Array:
    fine = int(np.ceil(1 / zoom))  # sample finely and then average, since warping does not
    matrix: Array = cv2.getRotationMatrix2D(centre.tolist(), np.degrees(angle), zoom * fine)
    matrix[:, 2] += (side * fine - 1) / 2 - centre
    view = cv2.warpAffine(image, matrix, (side * fine,) * 2, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(view, (side, side), interpolation=cv2.INTER_AREA)
