"""Find follicles in an image, or in a section tile by tile.

A quick pass proposes places. Those that it is unsure of get a closer look, which decides.
"""

from math import ceil

import numpy as np

from workers.core.images import rescale
from workers.core.progress import Progress
from workers.core.threads import in_parallel
from workers.core.types import Array
from workers.follicles.sections import Section
from workers.formats.slides import Box, Slide
from workers.vision.detector import detect, look_closely
from workers.vision.model_files import Model
from workers.vision.points import Points, suppress

TILE_PX = 1536
_CONTEXT_PX = 80
"""What the network sees beyond each side of a tile, in its own pixels."""
FAINTEST, _CERTAIN = 0.2, 0.8
_ROUNDING = 0.05
"""Several times what 8-bit arithmetic usually moves a score by."""


def find_follicles(model: Model, image: Array, primordial_px: float) -> Points:
    seen = rescale(image, model.manifest.object_px / primordial_px)
    found = _judge(model, seen, _propose(model, seen))
    found = found.scaled(np.divide(image.shape[1::-1], seen.shape[1::-1]))
    return _merge_repeats(found[found.score >= model.manifest.threshold], primordial_px)


def scan_section(
    model: Model,
    slide: Slide,
    section: Section,
    primordial_px: float,
    progress: Progress,
    threshold: float | None = None,
) -> Points:
    """The section's follicles in level-0 pixels, from the top down."""
    downsample = primordial_px / model.manifest.object_px
    in_view = section.box(slide.plane).grown(ceil(primordial_px), slide.plane)

    def scan(tile: Box) -> Points:
        seen = tile.grown(ceil(_CONTEXT_PX * downsample), in_view)
        image = slide.read(seen, downsample)
        found, zoom = _propose(model, image), np.divide(seen[2:], image.shape[1::-1])
        # Both tiles keep a follicle on their seam, since they may place it a little differently.
        half = np.divide(tile[2:], 2)
        away = np.abs(found.scaled(zoom, seen[:2]).xy - tile[:2] - half)
        own = found[(away <= half + primordial_px / 4).all(1)]
        return _judge(model, image, own).scaled(zoom, seen[:2])

    tiles, scanned = section.tiles(slide.plane, ceil(TILE_PX * downsample)), []
    for found in in_parallel(scan, tiles):
        scanned.append(found[found.score >= (threshold or model.manifest.threshold)])
        progress(len(scanned) / len(tiles))
    follicles = _merge_repeats(Points.join(scanned), primordial_px)
    follicles = follicles[section.contains(follicles.xy)]
    return follicles[np.lexsort(follicles.xy.T)]


def _propose(model: Model, image: Array) -> Points:
    found = detect(model, image, threshold=FAINTEST, reduced_precision=True)
    return _merge_repeats(found, model.manifest.object_px)


def _judge(model: Model, image: Array, proposed: Points) -> Points:
    """Where rounding is likely to change a verdict, full precision gives it."""
    sure = proposed.score >= _CERTAIN
    judged, small = [proposed[sure]], proposed.size < 2 * model.manifest.object_px
    for chosen, side in ((small, 96), (~small, 160)):
        seen = look_closely(model, image, proposed.xy[chosen & ~sure], side, reduced_precision=True)
        close = np.abs(seen.score - model.manifest.threshold) < _ROUNDING
        judged += [seen[~close], look_closely(model, image, seen.xy[close], side)]
    return Points.join(judged)


def _merge_repeats(found: Points, primordial_px: float) -> Points:
    """Keep one point for each oocyte. An oocyte is at most three primordial follicles wide."""
    return suppress(found, np.minimum(found.size * 0.4, primordial_px * 1.5))
