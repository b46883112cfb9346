import numpy as np
import pandas as pd
import pytest
from scipy import stats

from workers.core import comparison

BASE, LOW, HIGH = np.array([[10, 14, 11, 19], [8, 13, 7, 16], [30, 21, 44, 29]], float)


def groups(**values):
    rows = [(name, subject, value) for name, own in values.items() for subject, value in own]
    return comparison.subject_means(pd.DataFrame(rows, columns=["group", "subject", "value"]))


def test_animals_in_both_groups_are_paired_only_on_request():
    found = groups(
        base=zip("abcd", BASE, strict=True),
        low=zip("dcba", LOW[::-1], strict=True),
        high=zip("wxyz", HIGH, strict=True),
    )
    assert set(comparison.compare_with_reference("base", found, {})["test"]) == {"Welch's t"}
    table = comparison.compare_with_reference("base", found, {}, paired=True).set_index("group")
    wanted = {
        "low": stats.ttest_rel(LOW, BASE),
        "high": stats.ttest_ind(HIGH, BASE, equal_var=False),
    }
    for name, test in wanted.items():
        assert table.loc[name, ["p", "ci_from", "ci_to"]].tolist() == pytest.approx(
            [test.pvalue, *test.confidence_interval()]
        )
    smaller, larger = sorted(table["p"])
    assert sorted(table["p_holm"]) == pytest.approx([2 * smaller, max(larger, 2 * smaller)])


def test_more_slides_of_one_animal_add_no_evidence():
    found = groups(base=[("a", 1), ("a", 3), ("a", 2)], other=[("b", 9), ("b", 8)])
    assert comparison.describe(found, {})[["n", "mean"]].to_numpy().tolist() == [[1, 2], [1, 8.5]]
    assert comparison.compare_with_reference("base", found, {})["p"].isna().all()


def test_an_uncertain_check_widens_the_comparison():
    found = groups(base=zip("abcd", BASE, strict=True), high=zip("wxyz", HIGH, strict=True))
    sure, unsure = (
        comparison.compare_with_reference("base", found, errors)["p"][0]
        for errors in ({}, {"high": 0.4})
    )
    assert sure < 0.05 < unsure
