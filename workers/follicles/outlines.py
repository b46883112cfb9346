"""Geometry of tissue outlines, in level-0 pixels.

An outline is stored as one list of corners. It may touch itself, and it joins separate pieces with
bridges of no width, so it is often not a valid polygon until it has been repaired.
"""

from functools import reduce

import numpy as np
import shapely
from numpy.typing import ArrayLike

from workers.core.types import Array


def inside(outline: ArrayLike, xy: Array, slack: float = 0) -> Array:
    """Return whether each point is in the outline, or within `slack` of it."""
    shapely.prepare(polygon := _polygon(outline))
    return np.asarray(shapely.dwithin(polygon, shapely.points(xy), slack))


def area(outline: ArrayLike) -> float:
    return _repaired(outline).area


def side_of(line: Array, xy: Array) -> Array:
    """Return values that are positive on one side of a two-point line, negative on the other."""
    return np.asarray((xy - line[0]) @ ((line[1] - line[0])[::-1] * (1, -1)))


def clipped(outline: Array, line: Array) -> Array:
    """Return the part of the outline where `side_of` is positive. It may have no corners."""
    step = line[1] - line[0]
    along = step * 2 * np.abs(outline - line[0]).max() / (np.hypot(*step) or 1)
    across = along[::-1] * (1, -1)
    half_plane = line[0] + np.array([-along, along, along + across, across - along])
    kept = _repaired(outline) & _repaired(half_plane)
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(kept)))
    corners = [shapely.get_coordinates(ring)[:-1] for ring in rings] or [np.empty((0, 2))]
    return reduce(bridged, corners).round().astype(int)


def bridged(one: Array, other: Array) -> Array:
    """Join two outlines into one, with a bridge of no width between their nearest corners."""
    gaps = np.linalg.norm(one[:, None] - other[None], axis=2)
    start, end = np.unravel_index(gaps.argmin(), gaps.shape)
    return np.vstack([one[: start + 1], other[end:], other[: end + 1], one[start:]])


def squares(outline: ArrayLike, side: int) -> set[tuple[int, int]]:
    """Return the column and row of each grid square within an eighth of a side of the outline."""
    shapely.prepare(polygon := _polygon(np.divide(outline, side)))
    left, top, right, bottom = np.floor(polygon.bounds).astype(int)
    x, y = np.mgrid[left - 1 : right + 2, top - 1 : bottom + 2]
    near = shapely.dwithin(polygon, shapely.box(x, y, x + 1, y + 1), 1 / 8)
    return set(zip(x[near].tolist(), y[near].tolist(), strict=True))


def _polygon(outline: ArrayLike) -> shapely.Polygon:
    """The first corner is repeated, so that even a point or a line makes a polygon."""
    corners = np.asarray(outline, float)
    return shapely.Polygon(np.vstack([corners, corners[[0, 0, 0]]]))


def _repaired(outline: ArrayLike) -> shapely.geometry.base.BaseGeometry:
    return shapely.make_valid(_polygon(outline), method="structure", keep_collapsed=False)
