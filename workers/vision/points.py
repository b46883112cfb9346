"""Scale, merge and match sets of points. Integer coordinates are the centres of pixels."""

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
        """Make points with a score of 1 from rows of x, y, size and class index."""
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
        """Map the points to an image `factor` times as large, in which this one is at `origin`."""
        xy = (self.xy + 0.5) * np.asarray(factor) - 0.5 + np.asarray(origin)
        return replace(self, xy=xy, size=self.size * np.asarray(factor).mean())

    def within(self, side: int) -> Self:
        """Keep the objects that reach into the square from 0 to `side`."""
        return self[np.abs(self.xy - side / 2).max(1) < (side + self.size) / 2]


def suppress(points: Points, radius: float | Array) -> Points:
    """Non-maximum suppression: drop points within `radius` of a kept, higher-scoring one."""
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


def match(truth_xy: Array, detected_xy: Array, radius: float | Array) -> tuple[Array, Array]:
    """Return the indices of as many one-to-one pairs as fit within each true point's `radius`."""
    if not len(truth_xy) or not len(detected_xy):
        return np.empty(0, int), np.empty(0, int)
    near: Any = KDTree(detected_xy).query_ball_point(truth_xy, radius)
    rows = np.repeat(np.arange(len(near)), [len(indices) for indices in near])
    columns = np.concatenate(near).astype(int)
    cost = 1 + np.linalg.norm(truth_xy[rows] - detected_xy[columns], axis=1)
    # Each true point also gets a costly dummy partner, which stands for being unmatched.
    dummies = np.arange(len(near))
    places = np.r_[rows, dummies], np.r_[columns, len(detected_xy) + dummies]
    graph = csr_array((np.r_[cost, np.full(len(near), 1e6)], places))
    truth, detected = min_weight_full_bipartite_matching(graph)
    return truth[detected < len(detected_xy)], detected[detected < len(detected_xy)]


@dataclass
class Tally:
    """Running counts of true, detected and matched objects, for precision and recall."""

    true: int = 0
    detected: int = 0
    matched: int = 0

    def add(self, truth_xy: Array, detected_xy: Array, radius: float | Array) -> None:
        self.true += len(truth_xy)
        self.detected += len(detected_xy)
        self.matched += len(match(truth_xy, detected_xy, radius)[0])

    def scores(self) -> dict[str, float]:
        return {
            "objects": self.true,
            "precision": round(self.matched / max(self.detected, 1), 3),
            "recall": round(self.matched / max(self.true, 1), 3),
            "f1": round(2 * self.matched / max(self.true + self.detected, 1), 3),
        }
