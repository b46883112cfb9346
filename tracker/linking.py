"""Link the heads in successive frames into tracks, with trackpy."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import trackpy

from tracker.types import Array

trackpy.quiet()  # it logs a line for each frame

MEMORY_S = 0.15
"""A head may go unseen for this long and keep its track."""


def link(
    detections: Iterable[Array], fps: float, mpp: float, top_speed_um_s: float
) -> pd.DataFrame:
    """Return rows of track, frame, x, y and score.

    `detections` gives one array of x, y (pixels) and score for each frame. It is read one frame at
    a time, and any frame may be empty.
    """
    seen: list[Array] = []

    def positions() -> Iterator[Array]:
        for found in detections:
            seen.append(found)
            yield found[:, :2]

    # The 2 µm allow for error in the positions, which outweighs the step at high frame rates.
    reach_px = (top_speed_um_s / fps + 2) / mpp
    linked = trackpy.link_iter(
        positions(),
        search_range=reach_px,
        memory=round(MEMORY_S * fps),
        link_strategy="recursive",
        # In a crowd, shrink the range until the choice of links is small enough to solve.
        adaptive_stop=reach_px / 1000,
        adaptive_step=0.8,
    )
    tracks = np.concatenate([np.asarray(ids, int) for _, ids in linked])
    points = pd.DataFrame(np.concatenate(seen), columns=["x", "y", "score"])
    points.insert(0, "frame", np.repeat(np.arange(len(seen)), [len(found) for found in seen]))
    points.insert(0, "track", tracks)
    return renumber(points)


def renumber(points: pd.DataFrame) -> pd.DataFrame:
    """Number the tracks from 0 as they first appear; trackpy's own numbers differ between runs."""
    points = points.assign(track=pd.factorize(points["track"])[0])
    return points.sort_values(["track", "frame"], ignore_index=True)
