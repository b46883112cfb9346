"""Find follicles in an image, or in a section tile by tile."""

from math import ceil, hypot

import numpy as np

from tracker.types import Array
from workers.analysis import Progress
from workers.follicles.sections import Section
from workers.formats.slides import Box, Slide
from workers.threads import in_parallel
from workers.vision.detector import detect
from workers.vision.model_files import Model
from workers.vision.points import Points, suppress

TILE_PX = 1536
_CONTEXT_PX = 112
"""What the network sees beyond each side of a tile, in its own pixels."""


def find_follicles(model: Model, image: Array, primordial_px: float) -> Points:
    return _merge_repeats(detect(model, image, primordial_px), primordial_px)


def scan_section(
    model: Model, slide: Slide, section: Section, primordial_px: float, progress: Progress
) -> Points:
    """The section's follicles in level-0 pixels, from the top down."""
    downsample = primordial_px / model.manifest.object_px
    whole = section.box(slide.plane)
    in_view = whole.grown(ceil(primordial_px), slide.plane)

    def scan(tile: Box) -> Points:
        seen = tile.grown(ceil(_CONTEXT_PX * downsample), in_view)
        image = slide.read(seen, downsample)
        found = detect(model, image).scaled(np.divide(seen[2:], image.shape[1::-1]), seen[:2])
        # Both tiles keep a follicle on their seam, since they may place it a little differently.
        reach = np.divide(tile[2:], 2) + primordial_px / 2
        return found[(np.abs(found.xy - _middle(tile)) <= reach).all(1)]

    tiles = [
        tile
        for tile in whole.tiles(ceil(TILE_PX * downsample))
        if section.holds(_middle(tile), hypot(tile.width, tile.height) / 2).item()
    ]
    scanned = []
    for found in in_parallel(scan, tiles):
        scanned.append(found)
        progress(len(scanned) / len(tiles))
    follicles = _merge_repeats(Points.join(scanned), primordial_px)
    follicles = follicles[section.holds(follicles.xy)]
    return follicles[np.lexsort(follicles.xy.T)]


def _middle(box: Box) -> Array:
    return np.array([[box.x + box.width / 2, box.y + box.height / 2]])


def _merge_repeats(found: Points, primordial_px: float) -> Points:
    """Keep one point for each oocyte. An oocyte is at most three primordial follicles wide."""
    return suppress(found, np.minimum(found.size * 0.4, primordial_px * 1.5))
