"""Attach a new mark to the follicle that the person meant, in the result that they see.

A mark records the follicles around it, so that none of them is ever mistaken for the marked one.
The marked one can then be recognised even if a later run places it some way from the click.
"""

import json
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from workers.core.data import Tables
from workers.core.errors import InputError
from workers.core.interfaces import StoredInput
from workers.core.reviews import Review
from workers.core.types import Array
from workers.follicles import outlines
from workers.follicles.picture import open_input
from workers.formats.slides import Box

_ALIKE_RATIO = 2
"""Follicles are of like size if neither is more than this many times as wide as the other."""
_EXACT_PX = 1


class SlidePlacer:
    """Places one request's reviews on one slide, whose rows it reads only once."""

    def __init__(self, stored: StoredInput) -> None:
        self._stored, tables = stored, stored.tables()
        self._follicles = ShownFollicles(tables)
        self._outlines = [np.array(json.loads(text)) for text in tables["sections"]["outline"]]

    def place(self, review: Review, _track: str | None) -> list[Review]:
        if review.what == "region":
            return [*self._follicles.confirmations(review), review]
        if review.what == "section":
            # The line of a split may begin and end anywhere. Its middle chooses the section.
            for xy in [np.mean(review.path, 0)] if review.value == "split" else review.path:
                self._check_is_on_slide(xy)
            return [review]
        if self._follicles.at(review) is None:
            self._check_is_on_slide([review.x, review.y])
        return [self._follicles.tie(review)]

    def _check_is_on_slide(self, xy: ArrayLike) -> None:
        """The slide is opened only for a point that lies in none of its sections."""
        point = np.array([xy], float)
        if any(outlines.inside(outline, point)[0] for outline in self._outlines):
            return
        corner, size = np.array(self._bounds[:2]) - 0.5, self._bounds[2:]
        if not ((point >= corner) & (point <= corner + size)).all():
            raise InputError("That point is outside the slide. Choose one on the tissue.")

    @cached_property
    def _bounds(self) -> Box:
        with open_input(self._stored.source()) as slide:
            return slide.bounds


class ShownFollicles:
    """The follicles drawn on one slide, including removed ones and those that a request adds."""

    def __init__(self, tables: Tables) -> None:
        self._rows = tables["follicles"]
        self._circles: Array = self._rows[["x", "y", "size"]].to_numpy(float)

    def at(self, mark: Review) -> int | None:
        """The index of the follicle that a mark is on, or None.

        A mark of a very different size is a separate follicle, unless it is at the exact centre.
        """
        gaps, smaller = self._gaps(mark.x, mark.y, mark.size)
        is_alike = np.maximum(self._circles[:, 2], mark.size) <= _ALIKE_RATIO * smaller
        near = np.flatnonzero(gaps <= np.where(is_alike, smaller / 2, _EXACT_PX))
        distances = np.hypot(gaps[near], (self._circles[near, 2] - mark.size) / 2)
        return int(near[distances.argmin()]) if len(near) else None

    def tie(self, mark: Review) -> Review:
        """Centre the mark on its follicle, or add a follicle there, and record its neighbours."""
        if (index := self.at(mark)) is None:
            index = len(self._circles)
            self._circles = np.vstack([self._circles, [mark.x, mark.y, mark.size]])
        return self._mark_on(index, mark)

    def confirmations(self, region: Review) -> list[Review]:
        """A mark that confirms the stage of each unreviewed follicle in a completed region."""
        rows = self._rows
        unreviewed = ~rows["reviewed"] & outlines.inside(region.path, rows[["x", "y"]].to_numpy())
        stages = rows["stage"].tolist()
        return [
            self._mark_on(index, Review(region.user, "mark", stages[index], 0, 0, 0))
            for index in np.flatnonzero(unreviewed).tolist()
        ]

    def _mark_on(self, index: int, mark: Review) -> Review:
        x, y, size = circle = self._circles[index].tolist()
        # Twice as far as a mark reaches, since another run may move the neighbour too.
        near = np.flatnonzero(np.abs(self._circles[:, 0] - x) <= 2 * size)
        gaps, smaller = self._gaps(x, y, size, near)
        neighbours = self._circles[near[(gaps <= 2 * smaller) & (near != index)]]
        return replace(mark, x=x, y=y, size=size, path=[circle, *neighbours.tolist()])

    def _gaps(
        self, x: float, y: float, size: float, chosen: Array | slice = slice(None)
    ) -> tuple[Array, Array]:
        """For each follicle, its distance from this one, and the size of the smaller of the two."""
        circles = self._circles[chosen]
        return np.hypot(circles[:, 0] - x, circles[:, 1] - y), np.minimum(circles[:, 2], size)
