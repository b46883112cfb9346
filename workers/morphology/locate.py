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
_CLEAR = 0.6
_MOST_PIXELS = 3e6
"""No smear is photographed so widely that the detector would need to see more than this."""


def read_smear(path: Path) -> Array:
    image = read_image(path)
    if min(image.shape[:2]) < FEWEST_PIXELS or (image[1:] == image[:-1]).all():
        raise InputError("The image is blank or too small to show a cell. Export it again.")
    return image


def locate_heads(image: Array, head_px: float | None, single: bool) -> Points:
    detector = load(shipped("smear-heads"), "smear-heads")
    return central_head(detector, image) if single else find_heads(detector, image, head_px)


def heads_at(image: Array, xy: Array) -> list[Head]:
    """The head at each marked place, or what lies there if no head was found."""
    detector = load(shipped("smear-heads"), "smear-heads")
    found = find_heads(detector, image, None)
    found = found if len(found) else central_head(detector, image)
    distances = cdist(xy, found.xy)
    nearest = found[distances.argmin(1)]
    missed = distances.min(1) > nearest.size / 2
    nearest.xy[missed], nearest.size[missed] = xy[missed], np.median(found.size)
    return segment_heads([(image, nearest)])[0]


def segment_heads(found: Sequence[tuple[Array, Points]]) -> list[list[Head]]:
    """The heads of each image. The network is faster on those of several at once."""
    model = load(shipped("head-parts"), "head-parts")
    heads = iter(outline_heads(model, [own for each in found for own in windows(model, *each)]))
    return [list(islice(heads, len(points))) for _, points in found]


def find_heads(model: Model, image: Array, head_px: float | None) -> Points:
    """Every head in a field. With no `head_px`, use the scale at which heads stand out best."""
    if head_px is None:
        least = model.manifest.threshold
        found = (_at_scale(model, image, px, least) for px in _scales(model, image))
        best = max(found, key=lambda heads: ((heads.score - least) ** 2).sum())
        if not len(best):
            return best
        head_px = float(np.median(best.size))
    heads = detect(model, image, head_px)
    return suppress(heads, heads.size * 0.45)


def central_head(model: Model, image: Array) -> Points:
    """The one head that a crop was cut around, or its middle if nothing there looks like a head."""
    extent = np.array(image.shape[1::-1])
    middle = (extent - 1) / 2
    best, most = Points.known([*middle, extent.min() / 3.5, 0]), 0.08
    # The likeliest scale goes first, and a clear head in the middle ends the search.
    for head_px in sorted(
        _scales(model, image), key=lambda px: abs(np.log(3.5 * px / extent.min()))
    ):
        heads = _at_scale(model, image, head_px, threshold=0.15)
        merit = heads.score * np.exp(-0.5 * (((heads.xy - middle) / (0.2 * extent)) ** 2).sum(1))
        if merit.max(initial=0) > most:
            best, most = heads[merit.argmax(keepdims=True)], merit.max()
        if most > _CLEAR:
            break
    return best


def _scales(model: Model, image: Array) -> list[float]:
    height, width = image.shape[:2]
    smallest = model.manifest.object_px * (height * width / _MOST_PIXELS) ** 0.5
    sizes: list[float] = [px for px in _HEAD_LENGTHS_PX if smallest <= px <= min(height, width)]
    return sizes or [max(smallest, _HEAD_LENGTHS_PX[0])]


def _at_scale(model: Model, image: Array, head_px: float, threshold: float) -> Points:
    heads = detect(model, image, head_px, threshold)
    return heads[np.abs(np.log(heads.size / head_px)) < np.log(1.6)]
