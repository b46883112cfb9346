"""What a classifier is given of a cell: a crop, and measurements of its outline."""

from dataclasses import dataclass

import cv2
import numpy as np

from tracker.types import Array
from workers.formats.drawing import direction, turned
from workers.formats.images import view
from workers.morphology.outline import Head
from workers.vision.classifier import BACKGROUND
from workers.vision.manifest import Manifest

SHAPE_FIGURES = 23
_STATIONS = np.array([0.04, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.96])


@dataclass(frozen=True)
class Frame:
    xy: Array
    angle: float
    zoom: float

    def crop(self, image: Array, background: Array, side: int) -> Array:
        """Neither the size of the photograph nor the colour of its background is left in it."""
        seen = view(image, self.xy, self.angle, self.zoom, side, background)
        return cv2.transform(seen, np.diag(BACKGROUND / background))


def frame(head: Head, image: Array, manifest: Manifest, side: int) -> Frame:
    """An aligned head points right, with its neck in view. A cropped one is only centred."""
    if manifest.framing == "raw":
        extent = np.array(image.shape[1::-1])
        return Frame((extent - 1) / 2, 0, side / extent.max())
    zoom = manifest.object_px / head.size
    if manifest.framing == "cropped":
        return Frame(head.xy, 0, zoom)
    return Frame(head.xy - direction(head.angle) * head.size * 0.15, head.angle, zoom)


def shape_figures(head: Head) -> Array:
    """Figures that depend on neither scale nor mirroring: the widths along a head, and so on."""
    along, across = turned(head.outline - head.xy, -head.angle).T
    along, across = (along - along.min()) / np.ptp(along), across / np.ptp(across)
    ring = np.roll(np.column_stack([along, across]), -along.argmin(), axis=0)
    tip = ring[:, 0].argmax()
    one, other = (
        np.interp(_STATIONS, np.maximum.accumulate(side[:, 0]), side[:, 1])
        for side in (ring[: tip + 1], np.vstack([ring[:1], ring[: tip - 1 : -1]]))
    )
    lean = np.abs(one + other)
    bearings = np.arctan2(across, along - along.mean())
    around = np.linspace(-np.pi, np.pi, 32, endpoint=False)
    radii = np.interp(around, bearings, np.hypot(along - along.mean(), across), period=2 * np.pi)
    hull = cv2.contourArea(cv2.convexHull(head.outline.astype(np.float32)))
    neck = turned(head.neck - head.xy, -head.angle)
    figures: Array = np.r_[
        np.abs(one - other),
        np.log(np.abs(np.fft.rfft(radii))[3:8] / 32 + 0.002),
        np.log(head.length / head.width),
        abs(np.log(head.length / head.width / 1.5)),
        np.log(lean.mean() + 0.01),
        head.area / (head.length * head.width),
        np.log(1.003 - min(head.area / hull, 1)),
        head.acrosome_share,
        abs(neck[1]) / head.width,
    ]
    return figures
