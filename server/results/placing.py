"""Work out what a new review is about, and refuse one whose place makes no sense."""

import json
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from server.results import reviewed, sources
from workers.catalogue import ANALYSES
from workers.core.analysis import Tables
from workers.core.errors import InputError
from workers.core.reviews import Review
from workers.follicles import outlines
from workers.follicles.marking import ShownFollicles
from workers.formats.slide_conversion import open_slide
from workers.formats.slides import Box
from workers.motility.reviewing import tracks_at
from workers.store import points
from workers.store.tables import Job, JobInput


class Placer:
    """Places one request's reviews on one input, whose rows it reads only once."""

    def __init__(self, job: Job, used: JobInput) -> None:
        self._job, self._used = job, used
        self._frames: dict[int, pd.DataFrame] = {}

    def placed(self, review: Review, track: str | None) -> list[Review]:
        """The reviews to store for one that a person sent."""
        analysis = ANALYSES[self._job.kind]
        if analysis.moving:
            return [self._on_track(review, track)]
        return self._on_slide(review) if analysis.zoomable else [review]

    def _on_track(self, review: Review, track: str | None) -> Review:
        if (frame := review.frame or 0) not in self._frames:
            self._frames[frame] = reviewed.points_of(
                self._job, self._used, points.in_frames([frame])
            )
        found = tracks_at(review, self._frames[frame])
        if track is None and len(found) > 1:
            raise InputError("Several tracks are at that point. Give the name of one as track.")
        if track is not None and track not in found:
            raise InputError(f"Track {track} is not at that point in frame {frame}.")
        return replace(review, path=[[found.index(track)]]) if track and found[1:] else review

    def _on_slide(self, review: Review) -> list[Review]:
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
    def _tables(self) -> Tables:
        return reviewed.rows_of(self._job, self._used)

    @cached_property
    def _follicles(self) -> ShownFollicles:
        return ShownFollicles(self._tables)

    @cached_property
    def _outlines(self) -> list[ArrayLike]:
        return [np.array(json.loads(text)) for text in self._tables["sections"]["outline"]]

    @cached_property
    def _bounds(self) -> Box:
        source = sources.readable(self._used)
        with open_slide(source.path, source.cache) as slide:
            return slide.bounds
