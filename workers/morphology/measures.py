"""A cell's measurements, under the names that `cells.csv` uses."""

from collections.abc import Sequence

import cv2
import numpy as np

from workers.core.types import Array
from workers.morphology.outline import Head
from workers.morphology.tails import Tail

_LEAST_TAIL_HEADS, _FULL_TAIL_HEADS = 1.5, 8


def measure(head: Head, tail: Tail | None, head_px: float, mpp: float | None) -> dict[str, float]:
    """`head_px` is the length of a typical head. What cannot be measured is left out."""
    length, width, scale = head.length, head.width, mpp or np.nan
    found = {
        "length_um": length * scale,
        "width_um": width * scale,
        "area_um2": head.area * scale**2,
        "ellipticity": length / width,
        "elongation": (length - width) / (length + width),
        "roughness": 4 * np.pi * head.area / head.perimeter**2,
        "regularity": np.pi * length * width / (4 * head.area),
        "acrosome_percent": 100 * head.acrosome_share,
    }
    if tail and tail.length >= _LEAST_TAIL_HEADS * head_px:
        found["bend"] = tail.bend(head)
        # A trace that fades out early says nothing about how long the tail is.
        is_full = tail.length >= _FULL_TAIL_HEADS * head_px
        if tail.is_whole and (is_full or tail.ends_bluntly):
            found |= {"tail_um": tail.length * scale, "tail_heads": tail.length / head_px}
        if "tail_heads" in found or is_full or tail.straightness < 0.5:
            found["tail_straightness"] = tail.straightness
    return {name: float(value) for name, value in found.items()}


def exclusion_reasons(heads: Sequence[Head], image: Array) -> list[str | None]:
    """For each head, why its shape cannot be judged, if it cannot."""
    xy, lengths = np.array([h.xy for h in heads]), np.array([h.length for h in heads])
    hulls = [cv2.convexHull(head.outline.astype(np.float32)) for head in heads]

    def reason(index: int, head: Head) -> str | None:
        if (head.outline < 1).any() or (head.outline > np.array(image.shape[1::-1]) - 2).any():
            return "edge"
        near = np.flatnonzero(np.hypot(*(xy - head.xy).T) < head.length + lengths)
        shared = (cv2.intersectConvexConvex(hulls[index], hulls[n])[0] for n in near if n != index)
        return "overlap" if any(area > 0.02 * head.area for area in shared) else None

    return [reason(index, head) for index, head in enumerate(heads)]
