"""Proportions, their intervals and agreement, for more than one analysis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from workers.core.data import Figure

Count = tuple[int, int]
"""A count and the total that it is out of."""


def share(key: str, label: str, count: float, total: float) -> Figure:
    """A percentage with its exact (Clopper-Pearson) 95% interval."""
    if not total:
        return Figure(key, label, None, "%")
    low, value, high = (round(100 * part, 1) for part in _clopper_pearson(count, total))
    return Figure(key, label, value, "%", (low, high))


def corrected_share(
    called: Count, sensitivity: Count, false_positives: Count | None
) -> tuple[float | None, float, float]:
    """Correct a classified percentage for the classifier's errors, with a 95% interval.

    `sensitivity` and `false_positives` count its positive calls on known positives and negatives.
    The estimate is Rogan and Gladen's. The interval holds each true share whose predicted calls
    agree with `called`, with the three exact intervals added in squares (variance recovery).
    """
    observed, tpr = _clopper_pearson(*called), _clopper_pearson(*sensitivity)
    fpr = _clopper_pearson(*false_positives) if false_positives else (0.0, 0.0, 0.0)
    if tpr[1] <= fpr[1]:
        return None, 0, 100
    true = np.linspace(0, 1, 1001)
    gap = observed[1] - (true * tpr[1] + (1 - true) * fpr[1])

    def margin(limit: int) -> NDArray[Any]:
        others = np.hypot(true * (tpr[2 - limit] - tpr[1]), (1 - true) * (fpr[2 - limit] - fpr[1]))
        return np.asarray(np.hypot(observed[limit] - observed[1], others))

    value = float(np.clip((observed[1] - fpr[1]) / (tpr[1] - fpr[1]), 0, 1))
    possible = np.append(true[(gap <= margin(0)) & (-gap <= margin(2))], value)
    low, high = float(possible.min()), float(possible.max())
    return round(100 * value, 1), round(100 * low, 1), round(100 * high, 1)


def kappa(table: NDArray[Any]) -> float:
    """Cohen's kappa from a square table of counts. It is NaN if only one answer was ever given."""
    total = table.sum()
    by_chance = table.sum(0) @ table.sum(1)
    denominator = total**2 - by_chance
    return float((total * table.trace() - by_chance) / denominator) if denominator else np.nan


def _clopper_pearson(count: float, total: float) -> tuple[float, float, float]:
    """Return the lower 95% limit, the proportion and the upper limit."""
    rest = total - count
    low = betaincinv(count, rest + 1, 0.025) if count > 0 else 0
    high = betaincinv(count + 1, rest, 0.975) if rest > 0 else 1
    return float(low), count / total, float(high)
