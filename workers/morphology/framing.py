"""Choose and cut the crop of a cell that a classifier is given."""

from dataclasses import dataclass

import cv2
import numpy as np

from workers.core.images import rotated_crop
from workers.core.types import Array
from workers.morphology.outline import Head
from workers.reports.drawing import direction
from workers.vision.classifier import BACKGROUND
from workers.vision.manifest import Manifest


@dataclass(frozen=True)
class CropGeometry:
    xy: Array
    angle: float
    zoom: float

    def crop(self, image: Array, background: Array, side: int) -> Array:
        """Cut the crop, and normalise its background to a standard grey."""
        pixels = rotated_crop(image, self.xy, self.angle, self.zoom, side, background)
        return cv2.transform(pixels, np.diag(BACKGROUND / background))


def crop_geometry(head: Head, image: Array, manifest: Manifest, side: int) -> CropGeometry:
    """Place the crop as the model's framing asks. An aligned head points right, neck in view."""
    if manifest.framing == "raw":
        extent = np.array(image.shape[1::-1])
        return CropGeometry((extent - 1) / 2, 0, side / extent.max())
    zoom = manifest.object_px / head.size
    if manifest.framing == "cropped":
        return CropGeometry(head.xy, 0, zoom)
    return CropGeometry(head.xy - direction(head.angle) * head.size * 0.15, head.angle, zoom)
