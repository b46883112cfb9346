"""A cell's measurements, under the names that `cells.csv` uses."""

from collections.abc import Sequence

import numpy as np
import shapely

from workers.core.types import Array
from workers.morphology.outline import Head
from workers.morphology.tails import Tail

_MIN_TAIL_HEADS, _FULL_TAIL_HEADS = 1.5, 8


def measure(head: Head, tail: Tail | None, head_px: float, mpp: float | None) -> dict[str, float]:
    """Measure a cell, omitting what cannot be measured. `head_px` is a typical head's length."""
    length, width, scale = head.length, head.width, mpp or np.nan
    values = {
        "length_um": length * scale,
        "width_um": width * scale,
        "area_um2": head.area * scale**2,
        "ellipticity": length / width,
        "elongation": (length - width) / (length + width),
        "roughness": 4 * np.pi * head.area / head.perimeter**2,
        "regularity": np.pi * length * width / (4 * head.area),
        "acrosome_percent": 100 * head.acrosome_share,
    }
    if tail and tail.length >= _MIN_TAIL_HEADS * head_px:
        values["bend"] = tail.bend(head)
        # A trace that fades out early says nothing about how long the tail is.
        is_full = tail.length >= _FULL_TAIL_HEADS * head_px
        if tail.is_whole and (is_full or tail.ends_bluntly):
            values |= {"tail_um": tail.length * scale, "tail_heads": tail.length / head_px}
        if "tail_heads" in values or is_full or tail.straightness < 0.5:
            values["tail_straightness"] = tail.straightness
    return {name: float(value) for name, value in values.items()}


def exclusion_reasons(heads: Sequence[Head], image: Array) -> list[str | None]:
    """For each head, return why its shape cannot be judged, or None if it can."""
    hulls = shapely.convex_hull([shapely.LineString(head.outline) for head in heads])
    tree = shapely.STRtree(hulls)

    def reason(index: int, head: Head) -> str | None:
        if (head.outline < 1).any() or (head.outline > np.array(image.shape[1::-1]) - 2).any():
            return "edge"
        others = hulls[np.setdiff1d(tree.query(hulls[index]), index)]
        shared = shapely.area(shapely.intersection(hulls[index], others))
        return "overlap" if (shared > 0.02 * head.area).any() else None

    return [reason(index, head) for index, head in enumerate(heads)]
