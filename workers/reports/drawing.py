"""Draw shapes with sub-pixel accuracy, and make random shapes and textures."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from workers.core.types import Array

_SHIFT = 4  # OpenCV draws at a sixteenth of a pixel from fixed-point coordinates.
TURN = np.linspace(0, 2 * np.pi, 48, endpoint=False)


def clouds(rng: Generator, shape: Sequence[int], grain_px: float) -> Array:
    """Smooth noise with a standard deviation near 1, in patches about `grain_px` wide."""
    height, width = shape[:2]
    coarse = rng.standard_normal(
        (int(height / grain_px) + 2, int(width / grain_px) + 2), np.float32
    )
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def direction(angle: ArrayLike) -> Array:
    """Return the unit vector of each angle, in radians."""
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


def turned(shape: Array, angle: float) -> Array:
    """Rotate points about the origin by `angle` radians."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.asarray(shape @ np.array([[cos, sin], [-sin, cos]]))


def blob(rng: Generator, stretch: float = 0.15, wobble: float = 0.03) -> Array:
    """An uneven closed outline around the origin, with a mean radius of 1."""
    radius = 1 + sum(
        rng.normal(0, 2 * wobble / waves) * np.cos(waves * TURN + rng.uniform(0, 2 * np.pi))
        for waves in (2, 3, 4, 6)
    )
    long = np.exp(rng.normal(0, stretch) / 2)
    outline = direction(TURN) * np.reshape(radius, (-1, 1)) * (long, 1 / long)
    return turned(outline, rng.uniform(0, np.pi))


def _fixed(xy: Array) -> Array:
    return np.asarray(np.rint(xy * 2**_SHIFT), np.int32)


def fill(canvas: Array, outline: Array, colour: ArrayLike) -> None:
    cv2.fillPoly(canvas, [_fixed(outline)], np.ravel(colour).tolist(), cv2.LINE_AA, _SHIFT)


def stroke(canvas: Array, paths: Array, colour: ArrayLike, width_px: float) -> None:
    """Draw one path of shape (point, 2), or many of shape (path, point, 2)."""
    if paths.size:
        lines = list(_fixed(paths).reshape(-1, *paths.shape[-2:]))
        width = max(round(width_px), 1)
        cv2.polylines(canvas, lines, False, np.ravel(colour).tolist(), width, cv2.LINE_AA, _SHIFT)


def ovals(canvas: Array, xy: Array, radii: Array, angles: Array, colours: Array) -> None:
    """Draw many small filled ellipses, each with its two radii, angle and colour."""
    along = direction(angles)[:, None] * radii[:, :1, None]
    across = direction(angles + np.pi / 2)[:, None] * radii[:, 1:, None]
    turn = TURN[::4, None]
    outlines = _fixed(xy[:, None] + along * np.cos(turn) + across * np.sin(turn))
    for outline, colour in zip(outlines, colours.tolist(), strict=True):
        cv2.fillConvexPoly(canvas, outline, colour, cv2.LINE_8, _SHIFT)
