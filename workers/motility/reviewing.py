"""Apply reviews that exclude a track or put it back. Each names a point in one frame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from workers.core.data import Findings, PointSelection, Setup, Tables
from workers.core.errors import InputError
from workers.core.interfaces import StoredInput
from workers.core.reviews import Choice, Review, Reviews, ReviewStatus, match_marks
from workers.motility import MotilityParameters
from workers.reports.overlays import GREY, SKY

EXCLUDE, INCLUDE = "exclude", "include"


def choices(_: Setup[MotilityParameters]) -> list[Choice]:
    return [Choice(INCLUDE, "Count it", SKY), Choice(EXCLUDE, "Exclude", GREY)]


class TrackPlacer:
    """Records which track a review means, if several tracks share the point that it names."""

    def __init__(self, stored: StoredInput) -> None:
        self._in_frame = cache(lambda frame: stored.points(PointSelection(frames=[frame])))

    def place(self, review: Review, track: str | None) -> list[Review]:
        if review.frame is None:
            raise InputError("Give the frame in which the track is at x, y.")
        tracks = tracks_at(review, self._in_frame(review.frame))
        if track is None and len(tracks) > 1:
            raise InputError("Several tracks are at that point. Give the name of one as track.")
        if track is not None and track not in tracks:
            raise InputError(f"Track {track} is not at that point in frame {review.frame}.")
        return [replace(review, path=[[tracks.index(track)]]) if track and tracks[1:] else review]


def placer(stored: StoredInput) -> TrackPlacer:
    return TrackPlacer(stored)


def apply(tables: Tables, reviews: Reviews, _: Setup[MotilityParameters]) -> Tables:
    """Flag the excluded tracks. `tables` needs only the points of the reviewed frames."""
    points, verdicts = tables["points"], {}
    frames = points.groupby(["file", "frame"]).indices if reviews else {}
    for name, file_reviews in reviews.items():
        for review in file_reviews:
            in_frame = points.iloc[frames.get((name, review.frame), [])]
            if (track := _track_of(review, in_frame)) is not None:
                verdicts[name, track] = review.value
    excluded = [key for key, value in verdicts.items() if value == EXCLUDE]
    return {n: _flagged(rows, excluded) if "track" in rows else rows for n, rows in tables.items()}


def tracks_at(review: Review, points: pd.DataFrame) -> list[str]:
    """Among one frame's points, the track at the reviewed place and any that share its point."""
    if (nearest := _nearest(review, points)) is None:
        return []
    xy = points[["x", "y"]].to_numpy()
    return list(points.loc[(xy == xy[nearest]).all(1), "track"])


def _track_of(review: Review, points: pd.DataFrame) -> str | None:
    if review.path:
        return dict(enumerate(tracks_at(review, points))).get(int(review.path[0][0]))
    nearest = _nearest(review, points)
    return None if nearest is None else str(points["track"].iloc[nearest])


def _nearest(review: Review, points: pd.DataFrame) -> int | None:
    if points.empty:
        return None
    xy = points[["x", "y"]].to_numpy()
    _, nearest = KDTree(xy).query([review.x, review.y])
    is_near = match_marks([review], xy[[nearest]], np.array([review.size]))[0] == 0
    return int(nearest) if is_near else None


def _flagged(rows: pd.DataFrame, excluded: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """Set `rejected` in the rows of these tracks, each given by its file and its name."""
    keys = pd.MultiIndex.from_frame(rows[["file", "track"]]) if excluded else None
    return rows.assign(rejected=False if keys is None else keys.isin(excluded))


def status(_: Tables) -> ReviewStatus:
    return "unchecked"


def findings(tables: Tables) -> Findings:
    note = "Tracks that were excluded in review are left out of the figures, tables and plots."
    if tables["tracks"]["vote"].notna().any():
        note += (
            " The hyperactivation model is not fitted again, so other tracks keep their verdicts."
        )
    return Findings(notes=[note])
