"""Resize and crop images."""

import cv2
import numpy as np

from workers.core.types import Array


def resize(image: Array, width: int, height: int) -> Array:
    if image.shape[:2] == (height, width):
        return image
    method = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method)


def resize_quickly(image: Array, width: int, height: int) -> Array:
    """Close to `resize`, and five times as fast. Steps of at most a half miss no pixel."""
    if image.shape[:2] == (height, width):
        return image
    if image.shape[1] > 2 * width + 1:
        image = resize_quickly(image, 2 * width, 2 * height)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def rescale(image: Array, factor: float, quickly: bool = False) -> Array:
    height, width = (max(round(length * factor), 1) for length in image.shape[:2])
    return (resize_quickly if quickly else resize)(image, width, height)


def rotated_crop(
    image: Array, centre: Array, angle: float, zoom: float, side: int, beyond: Array | None = None
) -> Array:
    """A square around `centre`, turned so that `angle` (radians) points right.

    Past the image's edge lies the colour `beyond`, or else the nearest pixel's.
    """
    fine = max(int(1 / zoom + 0.7), 1)  # sample finely and then average, since warping does not
    matrix: Array = cv2.getRotationMatrix2D(centre.tolist(), np.degrees(angle), zoom * fine)
    matrix[:, 2] += (side * fine - 1) / 2 - centre
    mode = cv2.BORDER_REPLICATE if beyond is None else cv2.BORDER_CONSTANT
    colour = [0] if beyond is None else beyond.tolist()
    seen = cv2.warpAffine(image, matrix, (side * fine,) * 2, borderMode=mode, borderValue=colour)
    return resize(seen, side, side)
