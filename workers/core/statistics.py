"""Figures that more than one analysis reports."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from workers.core.data import Figure

Count = tuple[int, int]
"""So many, out of so many."""


def share(key: str, label: str, count: float, total: float) -> Figure:
    """A percentage with its exact (Clopper-Pearson) 95% interval."""
    if not total:
        return Figure(key, label, None, "%")
    low, value, high = (round(100 * each, 1) for each in _exact(count, total))
    return Figure(key, label, value, "%", (low, high))


def corrected_share(
    called: Count, found: Count, false: Count | None
) -> tuple[float | None, float, float]:
    """The true percentage behind a classifier's calls, and its 95% interval.

    `found` and `false` are its calls on known positives and negatives. The estimate is Rogan and
    Gladen's. A share is in the interval if the calls that it predicts are within reach of those
    seen, where the three exact intervals add in squares (the method of variance recovery).
    """
    seen, hits = _exact(*called), _exact(*found)
    slips = _exact(*false) if false else (0.0, 0.0, 0.0)
    if hits[1] <= slips[1]:
        return None, 0, 100
    true = np.linspace(0, 1, 1001)
    gap = seen[1] - (true * hits[1] + (1 - true) * slips[1])

    def reach(own: int) -> NDArray[Any]:
        others = np.hypot(
            true * (hits[2 - own] - hits[1]), (1 - true) * (slips[2 - own] - slips[1])
        )
        return np.asarray(np.hypot(seen[own] - seen[1], others))

    value = float(np.clip((seen[1] - slips[1]) / (hits[1] - slips[1]), 0, 1))
    possible = np.append(true[(gap <= reach(0)) & (-gap <= reach(2))], value)
    low, high = float(possible.min()), float(possible.max())
    return round(100 * value, 1), round(100 * low, 1), round(100 * high, 1)


def kappa(table: NDArray[Any]) -> float:
    """Cohen's kappa from a square table of counts. It is NaN if only one answer was ever given."""
    total = table.sum()
    by_chance = table.sum(0) @ table.sum(1)
    spare = total**2 - by_chance
    return float((total * table.trace() - by_chance) / spare) if spare else np.nan


def _exact(count: float, total: float) -> tuple[float, float, float]:
    """A share between its Clopper-Pearson 95% limits."""
    rest = total - count
    low = betaincinv(count, rest + 1, 0.025) if count > 0 else 0
    high = betaincinv(count + 1, rest, 0.975) if rest > 0 else 1
    return float(low), count / total, float(high)
