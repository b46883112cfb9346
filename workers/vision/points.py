"""Sets of centre points: moving, merging and matching them.

Whole coordinates are the centres of pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from workers.core.types import Array


@dataclass(frozen=True)
class Points:
    xy: Array
    size: Array
    label: Array
    score: Array

    @classmethod
    def known(cls, rows: ArrayLike) -> Self:
        """Certain points, from rows of x, y, size and class index."""
        table = np.asarray(rows, float).reshape(-1, 4)
        return cls(table[:, :2], table[:, 2], table[:, 3].astype(int), np.ones(len(table)))

    @classmethod
    def join(cls, sets: Sequence[Self]) -> Self:
        sets = [cls.known([]), *sets]
        return cls(*(np.concatenate([getattr(s, f.name) for s in sets]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.xy)

    def __getitem__(self, chosen: Array) -> Self:
        return type(self)(*(values[chosen] for values in vars(self).values()))

    def scaled(self, factor: ArrayLike, origin: ArrayLike = 0) -> Self:
        """The points in an image `factor` times as large, where this one starts at `origin`."""
        xy = (self.xy + 0.5) * np.asarray(factor) - 0.5 + np.asarray(origin)
        return replace(self, xy=xy, size=self.size * np.asarray(factor).mean())


def suppress(points: Points, radius: float | Array) -> Points:
    """Drop each point that lies within `radius` of a better one that was kept."""
    if len(points) < 2:
        return points
    near = KDTree(points.xy).query_ball_point(points.xy, radius)
    kept = np.zeros(len(points), bool)
    covered: set[int] = set()
    for index in np.argsort(-points.score, kind="stable").tolist():
        if index not in covered:
            kept[index] = True
            covered.update(near[index])
    return points[kept]


def match(truth_xy: Array, found_xy: Array, radius: float | Array) -> tuple[Array, Array]:
    """Pair as many points as possible, one to one, within each true point's `radius`."""
    if not len(truth_xy) or not len(found_xy):
        return np.empty(0, int), np.empty(0, int)
    near: Any = KDTree(found_xy).query_ball_point(truth_xy, radius)
    rows = np.repeat(np.arange(len(near)), [len(each) for each in near])
    columns = np.concatenate(near).astype(int)
    cost = 1 + np.linalg.norm(truth_xy[rows] - found_xy[columns], axis=1)
    # Each true point also has a costly partner of its own, which stands for having none.
    alone = np.arange(len(near))
    places = np.r_[rows, alone], np.r_[columns, len(found_xy) + alone]
    graph = csr_array((np.r_[cost, np.full(len(near), 1e6)], places))
    truth, found = min_weight_full_bipartite_matching(graph)
    return truth[found < len(found_xy)], found[found < len(found_xy)]


@dataclass
class Tally:
    """Detections counted against the truth, over any number of images."""

    true: int = 0
    found: int = 0
    matched: int = 0

    def add(self, truth_xy: Array, found_xy: Array, radius: float | Array) -> None:
        self.true += len(truth_xy)
        self.found += len(found_xy)
        self.matched += len(match(truth_xy, found_xy, radius)[0])

    def scores(self) -> dict[str, float]:
        return {
            "objects": self.true,
            "precision": round(self.matched / max(self.found, 1), 3),
            "recall": round(self.matched / max(self.true, 1), 3),
            "f1": round(2 * self.matched / max(self.true + self.found, 1), 3),
        }
