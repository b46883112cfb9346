"""Resize and crop images."""

import ctypes
import warnings

import cv2
import numpy as np
from PIL import Image

from workers.core.types import Array

# Pillow and its libtiff would print about damaged files, which are refused with a sentence anyway.
warnings.filterwarnings("ignore", module="PIL")
ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)  # type: ignore[attr-defined]


def resize(image: Array, width: int, height: int) -> Array:
    if image.shape[:2] == (height, width):
        return image
    method = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method)


def resize_quickly(image: Array, width: int, height: int) -> Array:
    """Approximate `resize` five times as fast. No step more than halves, so no pixel is skipped."""
    if image.shape[:2] == (height, width):
        return image
    if image.shape[1] > 2 * width + 1:
        image = resize_quickly(image, 2 * width, 2 * height)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def rescale(image: Array, factor: float, quickly: bool = False) -> Array:
    height, width = (max(round(length * factor), 1) for length in image.shape[:2])
    return (resize_quickly if quickly else resize)(image, width, height)


def rotated_crop(
    image: Array, centre: Array, angle: float, zoom: float, side: int, fill: Array | None = None
) -> Array:
    """Cut a square around `centre`, rotated so that `angle` (radians) points right.

    Pixels outside the image get the colour `fill`, or else that of the nearest pixel.
    """
    factor = max(int(1 / zoom + 0.7), 1)  # oversample and then average, since warping aliases
    matrix: Array = cv2.getRotationMatrix2D(centre.tolist(), np.degrees(angle), zoom * factor)
    matrix[:, 2] += (side * factor - 1) / 2 - centre
    mode = cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT
    colour = [0] if fill is None else fill.tolist()
    crop = cv2.warpAffine(image, matrix, (side * factor,) * 2, borderMode=mode, borderValue=colour)
    return resize(crop, side, side)
