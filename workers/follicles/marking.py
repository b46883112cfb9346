"""Tie a new mark to the follicle that it is meant for, in the result that the person sees.

A mark records the follicles around it. They are then never taken for the marked one, however close
they lie, while a later run may find the marked one some way from where it was clicked.
"""

from dataclasses import replace

import numpy as np

from workers.core.analysis import Tables
from workers.core.reviews import Review
from workers.core.types import Array
from workers.follicles import outlines

_ALIKE = 2
"""Follicles are of like size if neither is more than this many times as wide as the other."""
_EXACT_PX = 1


class ShownFollicles:
    """The rings on one slide, also the removed ones, and those added since it was read."""

    def __init__(self, tables: Tables) -> None:
        self._rows = tables["follicles"]
        self._circles: Array = self._rows[["x", "y", "size"]].to_numpy(float)

    def at(self, mark: Review) -> int | None:
        """The follicle that a mark is on, if any.

        A mark of quite another size is a follicle of its own, unless it gives the very centre.
        """
        gaps, smaller = self._gaps(mark.x, mark.y, mark.size)
        is_alike = np.maximum(self._circles[:, 2], mark.size) <= _ALIKE * smaller
        near = np.flatnonzero(gaps <= np.where(is_alike, smaller / 2, _EXACT_PX))
        unlike = np.hypot(gaps[near], (self._circles[near, 2] - mark.size) / 2)
        return int(near[unlike.argmin()]) if len(near) else None

    def tie(self, mark: Review) -> Review:
        """The mark as it is stored: on its follicle, which is added if need be."""
        if (index := self.at(mark)) is None:
            index = len(self._circles)
            self._circles = np.vstack([self._circles, [mark.x, mark.y, mark.size]])
        return self._on(index, mark)

    def confirmations(self, region: Review) -> list[Review]:
        """To call a region complete is to confirm what is shown in it, as it stands."""
        rows = self._rows
        is_open = ~rows["reviewed"] & outlines.inside(region.path, rows[["x", "y"]].to_numpy())
        stages = rows["stage"].tolist()
        return [
            self._on(index, Review(region.user, "mark", stages[index], 0, 0, 0))
            for index in np.flatnonzero(is_open).tolist()
        ]

    def _on(self, index: int, mark: Review) -> Review:
        x, y, size = own = self._circles[index].tolist()
        # Twice as far as a mark reaches, since another run may move the neighbour too.
        near = np.flatnonzero(np.abs(self._circles[:, 0] - x) <= 2 * size)
        gaps, smaller = self._gaps(x, y, size, near)
        neighbours = self._circles[near[(gaps <= 2 * smaller) & (near != index)]]
        return replace(mark, x=x, y=y, size=size, path=[own, *neighbours.tolist()])

    def _gaps(
        self, x: float, y: float, size: float, chosen: Array | slice = slice(None)
    ) -> tuple[Array, Array]:
        """For each follicle, its distance from this one, and the size of the smaller of the two."""
        circles = self._circles[chosen]
        return np.hypot(circles[:, 0] - x, circles[:, 1] - y), np.minimum(circles[:, 2], size)
