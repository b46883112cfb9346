"""Find follicles in an image, or in a section tile by tile.

A fast pass proposes candidates. Those with a doubtful score are verified one by one.
"""

from math import ceil

import numpy as np

from workers.core.images import rescale
from workers.core.progress import Progress
from workers.core.threads import in_parallel
from workers.core.types import Array
from workers.follicles.sections import Section
from workers.formats.slides import Box, Slide
from workers.vision.detector import detect, verify
from workers.vision.model_files import Model
from workers.vision.points import Points, suppress

TILE_PX = 1536
_CONTEXT_PX = 80
"""The margin read around each tile, in pixels at the model's scale."""
MIN_SCORE, _CERTAIN = 0.2, 0.8
_ROUNDING_MARGIN = 0.05
"""Several times the usual error of a score in 8-bit arithmetic."""


def find_follicles(model: Model, image: Array, primordial_px: float) -> Points:
    scaled = rescale(image, model.manifest.object_px / primordial_px)
    points = _verify_doubtful(model, scaled, _propose(model, scaled))
    points = points.scaled(np.divide(image.shape[1::-1], scaled.shape[1::-1]))
    return _merge_duplicates(points[points.score >= model.manifest.threshold], primordial_px)


def scan_section(
    model: Model,
    slide: Slide,
    section: Section,
    primordial_px: float,
    progress: Progress,
    threshold: float | None = None,
) -> Points:
    """Return the section's follicles in level-0 pixels, sorted from the top down."""
    downsample = primordial_px / model.manifest.object_px
    in_view = section.box(slide.plane).grown(ceil(primordial_px), slide.plane)

    def scan(tile: Box) -> Points:
        padded = tile.grown(ceil(_CONTEXT_PX * downsample), in_view)
        image = slide.read(padded, downsample)
        proposed, zoom = _propose(model, image), np.divide(padded[2:], image.shape[1::-1])
        # Both tiles keep a follicle on their seam, since they may place it a little differently.
        half = np.divide(tile[2:], 2)
        offset = np.abs(proposed.scaled(zoom, padded[:2]).xy - tile[:2] - half)
        in_tile = proposed[(offset <= half + primordial_px / 4).all(1)]
        return _verify_doubtful(model, image, in_tile).scaled(zoom, padded[:2])

    tiles, scanned = section.tiles(slide.plane, ceil(TILE_PX * downsample)), []
    for points in in_parallel(scan, tiles):
        scanned.append(points[points.score >= (threshold or model.manifest.threshold)])
        progress(len(scanned) / len(tiles))
    follicles = _merge_duplicates(Points.join(scanned), primordial_px)
    follicles = follicles[section.contains(follicles.xy)]
    return follicles[np.lexsort(follicles.xy.T)]


def _propose(model: Model, image: Array) -> Points:
    points = detect(model, image, threshold=MIN_SCORE, reduced_precision=True)
    return _merge_duplicates(points, model.manifest.object_px)


def _verify_doubtful(model: Model, image: Array, proposed: Points) -> Points:
    """Rescore the doubtful candidates, in full precision if they are near the threshold."""
    sure = proposed.score >= _CERTAIN
    results, small = [proposed[sure]], proposed.size < 2 * model.manifest.object_px
    for chosen, side in ((small, 96), (~small, 160)):
        scored = verify(model, image, proposed.xy[chosen & ~sure], side, reduced_precision=True)
        close = np.abs(scored.score - model.manifest.threshold) < _ROUNDING_MARGIN
        results += [scored[~close], verify(model, image, scored.xy[close], side)]
    return Points.join(results)


def _merge_duplicates(points: Points, primordial_px: float) -> Points:
    """Keep one point for each oocyte. An oocyte is at most three primordial follicles wide."""
    return suppress(points, np.minimum(points.size * 0.4, primordial_px * 1.5))
