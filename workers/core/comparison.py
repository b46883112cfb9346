"""Compare treatment groups. The animal or patient is the unit, never the slide or the cell."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit


def subject_means(samples: pd.DataFrame) -> "dict[str, pd.Series[float]]":
    """Return each subject's mean value, by group. `samples` has columns group, subject, value."""
    measured = samples.dropna(subset="value")
    return {
        str(group): rows.groupby("subject", sort=False)["value"].mean()
        for group, rows in measured.groupby("group", sort=False)
    }


def describe(groups: "Mapping[str, pd.Series[float]]", errors: Mapping[str, float]) -> pd.DataFrame:
    """Tabulate each group's size, mean, standard deviation and 95% confidence interval.

    `errors` is, by group, the relative standard error of a correction that all its values share.
    """
    rows = []
    for name, values in groups.items():
        mean = values.mean()
        low, high, _ = _t_test([_variance_of_mean(values)], mean, (mean * errors.get(name, 0)) ** 2)
        rows.append((name, len(values), mean, values.std(), low, high))
    return pd.DataFrame(rows, columns=["group", "n", "mean", "sd", "ci_from", "ci_to"])


def compare_with_reference(
    reference: str,
    groups: "Mapping[str, pd.Series[float]]",
    errors: Mapping[str, float],
    paired: bool = False,
) -> pd.DataFrame:
    """Test each group against the reference by Welch's t-test, with Holm-adjusted p-values.

    If `paired`, a subject has the same id in every group. Two groups that share two or more
    subjects then get a paired t-test of only those. `errors` is as for `describe`.
    """
    rows = []
    for name in (name for name in groups if name != reference):
        values, base = groups[name], groups[reference]
        shared = values.index.intersection(base.index)
        if paired and len(shared) >= 2:
            values, base = values[shared], base[shared]
            test, variances = f"paired t, {len(shared)} pairs", [_variance_of_mean(values - base)]
        else:
            test, variances = "Welch's t", [_variance_of_mean(values), _variance_of_mean(base)]
        correction = (values.mean() * errors.get(name, 0)) ** 2
        correction += (base.mean() * errors.get(reference, 0)) ** 2
        delta = values.mean() - base.mean()
        change = 100 * delta / base.mean() if base.mean() else np.nan
        rows.append((name, reference, test, delta, change, *_t_test(variances, delta, correction)))
    columns = ["group", "against", "test", "difference", "change_percent", "ci_from", "ci_to", "p"]
    table = pd.DataFrame(rows, columns=columns)
    ranked = table["p"].dropna().sort_values()
    return table.assign(p_holm=(ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1))


def _variance_of_mean(values: "pd.Series[float]") -> tuple[float, int]:
    return float(values.std() ** 2 / len(values)), len(values) - 1


def _t_test(variances: list[tuple[float, int]], value: float, known: float) -> tuple[float, ...]:
    """Return the 95% interval's ends and the p-value of `value`, or NaN if no sample varies.

    `variances` holds estimates with their degrees of freedom, which are pooled by Satterthwaite's
    formula. `known` is a further variance that is taken as exact.
    """
    sampling = sum(variance for variance, _ in variances)
    if not sampling > 0:
        return np.nan, np.nan, np.nan
    freedom = (sampling + known) ** 2 / sum(variance**2 / count for variance, count in variances)
    error = (sampling + known) ** 0.5
    margin = stdtrit(freedom, 0.975) * error
    return value - margin, value + margin, 2 * float(stdtr(freedom, -abs(value) / error))
