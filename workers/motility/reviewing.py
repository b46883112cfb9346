"""Tracks that people have excluded or put back. A review names a head in one frame."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from workers.core.analysis import Findings, Finished, Records, Tables
from workers.core.reviews import Checked, Choice, Review, Reviews, found_at
from workers.core.summary import Summary
from workers.motility import MotilityParameters, summary
from workers.reports.overlays import GREY, SKY

EXCLUDE, INCLUDE = "exclude", "include"


def choices(_: MotilityParameters, __: Records) -> list[Choice]:
    return [Choice(INCLUDE, "Count it", SKY), Choice(EXCLUDE, "Exclude", GREY)]


def apply(tables: Tables, reviews: Reviews, _: Records) -> Tables:
    """Of the points, only those in the frames that the reviews name are needed."""
    points, verdicts = tables["points"], {}
    frames = points.groupby(["file", "frame"]).indices if reviews else {}
    for name, own in reviews.items():
        for review in own:
            here = points.iloc[frames.get((name, review.frame), [])]
            if (track := _track_of(review, here)) is not None:
                verdicts[name, track] = review.value
    excluded = [key for key, value in verdicts.items() if value == EXCLUDE]
    return {n: flagged(rows, excluded) if "track" in rows else rows for n, rows in tables.items()}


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
    is_near = found_at([review], xy[[nearest]], np.array([review.size]))[0] == 0
    return int(nearest) if is_near else None


def flagged(rows: pd.DataFrame, excluded: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """Set `rejected` in the rows of these tracks, each given by its file and its name."""
    keys = pd.MultiIndex.from_frame(rows[["file", "track"]]) if excluded else None
    return rows.assign(rejected=False if keys is None else keys.isin(excluded))


def with_points(tables: Tables, points: pd.DataFrame) -> Tables:
    """Tables with reviews applied, given other points of the same tracks."""
    known = tables["points"]
    excluded = known.loc[known["rejected"], ["file", "track"]].drop_duplicates()
    return tables | {"points": flagged(points, list(excluded.itertuples(False, None)))}


def checked(_: Tables) -> Checked:
    return "unchecked"


def revise(
    finished: Finished, parameters: MotilityParameters, before: Summary, folder: Path | None
) -> Findings:
    from workers.motility.plots import plot_distributions

    if folder:
        plot_distributions(finished.tables, folder / "distributions.png")
    kept = [note for note in before.notes if "hyperactivation" in note.lower()]
    note = "Tracks that were excluded in review are left out of the figures and tables."
    if parameters.control or parameters.model:
        note += " The hyperactivation model, its table and its plots are from before that."
    return Findings(notes=[*summary.notes(finished.tables, parameters), *kept, note])
