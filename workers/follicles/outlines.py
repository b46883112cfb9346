"""Polygons of tissue, in level-0 pixels."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from workers.core.types import Array


def inside(outline: ArrayLike, xy: Array, slack: float = 0) -> Array:
    """Whether each point is in the outline, or within `slack` of it."""
    corners = np.array(outline, np.float32)
    found: Array = ((xy >= corners.min(0) - slack) & (xy <= corners.max(0) + slack)).all(1)
    found[found] = [cv2.pointPolygonTest(corners, at, True) >= -slack for at in xy[found].tolist()]
    return found


def area(outline: ArrayLike) -> float:
    return float(cv2.contourArea(np.array(outline, np.float32)))


def side_of(line: Array, xy: Array) -> Array:
    """Positive on one side of the line through two points, and negative on the other."""
    return np.asarray((xy - line[0]) @ ((line[1] - line[0])[::-1] * (1, -1)))


def clipped(outline: Array, line: Array) -> Array:
    """The part of the outline on the line's positive side."""
    sides, kept = side_of(line, outline), []
    for index in range(len(outline)):
        before, here = sides[index - 1], sides[index]
        if (before > 0) != (here > 0):
            step = outline[index] - outline[index - 1]
            kept.append(outline[index - 1] + step * before / (before - here))
        if here > 0:
            kept.append(outline[index])
    return np.reshape(kept, (-1, 2)).round().astype(int)


def bridged(one: Array, other: Array) -> Array:
    """One outline that goes round both, with a bridge of no width where they are nearest."""
    gaps = np.linalg.norm(one[:, None] - other[None], axis=2)
    own, theirs = np.unravel_index(gaps.argmin(), gaps.shape)
    return np.vstack([one[: own + 1], other[theirs:], other[: theirs + 1], one[own:]])


def squares(outline: ArrayLike, side: int) -> set[tuple[int, int]]:
    """The column and row of each square of a grid that the outline reaches into."""
    fine = 8
    corners = np.array(outline) * fine // side
    origin = (corners.min(0) // fine - 1) * fine
    width, height = ((corners.max(0) - origin) // fine + 2) * fine
    shape = [(corners - origin).astype(np.int32)]
    mask = cv2.fillPoly(np.zeros((height, width), np.uint8), shape, 1)
    rows, columns = np.nonzero(cv2.polylines(mask, shape, True, 1, 2))
    found = np.unique((np.column_stack([columns, rows]) + origin) // fine, axis=0)
    return {(int(column), int(row)) for column, row in found}
