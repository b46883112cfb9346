"""Compare treatment groups. The animal or patient is the unit, never the slide or the cell."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit


def by_subject(samples: pd.DataFrame) -> "dict[str, pd.Series[float]]":
    """For each group, each subject's mean. `samples` has group, subject and value."""
    known = samples.dropna(subset="value")
    return {
        str(group): own.groupby("subject", sort=False)["value"].mean()
        for group, own in known.groupby("group", sort=False)
    }


def describe(groups: "Mapping[str, pd.Series[float]]", errors: Mapping[str, float]) -> pd.DataFrame:
    """`errors` is the relative standard error that a group's values share from their check."""
    rows = []
    for name, values in groups.items():
        mean = values.mean()
        low, high, _ = _t([_variance_of_mean(values)], mean, (mean * errors.get(name, 0)) ** 2)
        rows.append((name, len(values), mean, values.std(), low, high))
    return pd.DataFrame(rows, columns=["group", "n", "mean", "sd", "ci_from", "ci_to"])


def against(
    reference: str,
    groups: "Mapping[str, pd.Series[float]]",
    errors: Mapping[str, float],
    paired: bool = False,
) -> pd.DataFrame:
    """Each group against the reference, with Holm's adjustment for how many there are.

    If `paired`, an id names the same subject in every group. Where two or more subjects gave a
    sample to both groups, only those are then compared, each with itself.
    """
    rows = []
    for name in (name for name in groups if name != reference):
        own, base = groups[name], groups[reference]
        shared = own.index.intersection(base.index)
        if paired and len(shared) >= 2:
            own, base = own[shared], base[shared]
            test, spreads = f"paired t, {len(shared)} pairs", [_variance_of_mean(own - base)]
        else:
            test, spreads = "Welch's t", [_variance_of_mean(own), _variance_of_mean(base)]
        checks = sum(
            (v.mean() * errors.get(k, 0)) ** 2 for k, v in ((name, own), (reference, base))
        )
        gap = own.mean() - base.mean()
        change = 100 * gap / base.mean() if base.mean() else np.nan
        rows.append((name, reference, test, gap, change, *_t(spreads, gap, checks)))
    columns = ["group", "against", "test", "difference", "change_percent", "ci_from", "ci_to", "p"]
    table = pd.DataFrame(rows, columns=columns)
    ranked = table["p"].dropna().sort_values()
    return table.assign(p_holm=(ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1))


def _variance_of_mean(values: "pd.Series[float]") -> tuple[float, int]:
    return float(values.std() ** 2 / len(values)), len(values) - 1


def _t(spreads: list[tuple[float, int]], value: float, known: float) -> tuple[float, float, float]:
    """The 95% interval and p, by Satterthwaite's degrees of freedom. NaN with no spread."""
    sampled = sum(variance for variance, _ in spreads)
    if not sampled > 0:
        return np.nan, np.nan, np.nan
    freedom = (sampled + known) ** 2 / sum(variance**2 / count for variance, count in spreads)
    error = (sampled + known) ** 0.5
    reach = stdtrit(freedom, 0.975) * error
    return value - reach, value + reach, 2 * float(stdtr(freedom, -abs(value) / error))
