"""Find the heads in a photograph, with or without knowing its scale."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from workers.core.errors import InputError
from workers.core.types import Array
from workers.formats.images import read_image
from workers.morphology.outline import Head, outline_heads, windows
from workers.vision.detector import detect
from workers.vision.model_files import Model, load, shipped
from workers.vision.points import Points, suppress

FEWEST_PIXELS = 12
_HEAD_LENGTHS_PX = (20, 34, 58, 98, 166)
_CONFIDENT = 0.6
_MAX_PIXELS = 3e6
"""No real field is larger than this at the detector's scale, so such scales are not tried."""


def read_smear(path: Path) -> Array:
    image = read_image(path)
    if min(image.shape[:2]) < FEWEST_PIXELS or (image[1:] == image[:-1]).all():
        raise InputError("The image is blank or too small to show a cell. Export it again.")
    return image


def locate_heads(image: Array, head_px: float | None, single: bool) -> Points:
    """Find every head in a field or, if `single`, the one head in a crop."""
    detector = load(shipped("smear-heads"), "smear-heads")
    return central_head(detector, image) if single else find_heads(detector, image, head_px)


def heads_at(image: Array, xy: Array) -> list[Head]:
    """Segment the head nearest each place, or whatever lies there if no head was detected."""
    detector = load(shipped("smear-heads"), "smear-heads")
    points = find_heads(detector, image, None)
    points = points if len(points) else central_head(detector, image)
    distances = cdist(xy, points.xy)
    nearest = points[distances.argmin(1)]
    missed = distances.min(1) > nearest.size / 2
    nearest.xy[missed], nearest.size[missed] = xy[missed], np.median(points.size)
    return segment_heads([(image, nearest)])[0]


def segment_heads(detections: Sequence[tuple[Array, Points]]) -> list[list[Head]]:
    """Segment the detected heads of several images in one batch, which is faster."""
    model = load(shipped("head-parts"), "head-parts")
    crops = [crop for image, points in detections for crop in windows(model, image, points)]
    heads = iter(outline_heads(model, crops))
    return [list(islice(heads, len(points))) for _, points in detections]


def find_heads(model: Model, image: Array, head_px: float | None) -> Points:
    """Find every head in a field. With no `head_px`, use the scale at which heads score best."""
    if head_px is None:
        threshold = model.manifest.threshold
        by_scale = (_at_scale(model, image, px, threshold) for px in _scales(model, image))
        best = max(by_scale, key=lambda heads: ((heads.score - threshold) ** 2).sum())
        if not len(best):
            return best
        head_px = float(np.median(best.size))
    heads = detect(model, image, head_px)
    return suppress(heads, heads.size * 0.45)


def central_head(model: Model, image: Array) -> Points:
    """Find the head that a crop was cut around. If there is none, return the crop's middle."""
    extent = np.array(image.shape[1::-1])
    middle = (extent - 1) / 2
    best, best_merit = Points.known([*middle, extent.min() / 3.5, 0]), 0.08
    # The likeliest scale goes first, and a clear head in the middle ends the search.
    scales = sorted(_scales(model, image), key=lambda px: abs(np.log(3.5 * px / extent.min())))
    for head_px in scales:
        heads = _at_scale(model, image, head_px, threshold=0.15)
        merit = heads.score * np.exp(-0.5 * (((heads.xy - middle) / (0.2 * extent)) ** 2).sum(1))
        if merit.max(initial=0) > best_merit:
            best, best_merit = heads[merit.argmax(keepdims=True)], merit.max()
        if best_merit > _CONFIDENT:
            break
    return best


def _scales(model: Model, image: Array) -> list[float]:
    height, width = image.shape[:2]
    smallest = model.manifest.object_px * (height * width / _MAX_PIXELS) ** 0.5
    sizes: list[float] = [px for px in _HEAD_LENGTHS_PX if smallest <= px <= min(height, width)]
    return sizes or [max(smallest, _HEAD_LENGTHS_PX[0])]


def _at_scale(model: Model, image: Array, head_px: float, threshold: float) -> Points:
    heads = detect(model, image, head_px, threshold)
    return heads[np.abs(np.log(heads.size / head_px)) < np.log(1.6)]
