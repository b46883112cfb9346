import numpy as np
import pandas as pd
import pytest

from workers.core.data import Setup
from workers.core.statistics import corrected_share
from workers.core.summary import ModelRecord
from workers.morphology import ANALYSIS, david, summary
from workers.morphology.settings import MorphologyParameters
from workers.morphology.summary import defect_profile, notes

HUMAN = MorphologyParameters(species="human")
CALLS = {"normal": 850, "abnormal": 830, "found": 800, "false": 60}
MODELS = [{"classes": ["normal", "abnormal", "non-sperm"], "normal_calls": CALLS}]


def cells(normal, abnormal, **columns):
    labels = ["normal"] * normal + ["abnormal"] * abnormal + ["non-sperm"] * 30 + [None] * 5
    rows = pd.DataFrame({"label": labels}).reindex(columns=[*ANALYSIS.tables["cells"]])
    return {"cells": rows.assign(**{k: pd.Series(v) for k, v in columns.items()})}


def human_with(models):
    return Setup(HUMAN, [ModelRecord(name="", tested_on="", sha256="", **each) for each in models])


def figures(tables, models=MODELS):
    return {figure.key: figure for figure in summary.figures(tables, human_with(models))}


def test_debris_stays_out_of_the_exact_interval():
    found = figures(cells(8, 192), [{}])
    assert (found["sperm"].value, found["non_sperm"].value, found["excluded"].value) == (200, 30, 5)
    assert (found["normal_percent"].value, found["normal_percent"].interval) == (4, (1.7, 7.7))


@pytest.mark.parametrize("true", [0.02, 0.04, 0.15])
def test_the_interval_covers_the_truth_despite_false_normals(true):
    rng, covered, estimates = np.random.default_rng(0), [], []
    for _ in range(500):
        called = rng.binomial(200, true * 0.94 + (1 - true) * 0.07)
        test = (rng.binomial(850, 0.94), 850), (rng.binomial(830, 0.07), 830)
        value, low, high = corrected_share((called, 200), *test)
        covered.append(low <= 100 * true <= high)
        estimates.append(value)
    assert 0.94 <= np.mean(covered) < 0.995
    assert np.median(estimates) == pytest.approx(100 * true, abs=0.6)


def test_false_normals_do_not_carry_a_sample_over_the_limit():
    found = figures(cells(18, 182))
    assert found["normal_percent"].value == 9
    assert found["normal_percent"].interval[0] == 0
    assert found["normal_corrected_percent"].value == 2.0


def test_the_limit_is_compared_with_only_after_review():
    def on_limit(reviewed):
        flags = [True] * reviewed + [False] * (235 - reviewed)
        return notes(cells(30, 170, reviewed=flags), human_with(MODELS))[1]

    assert "only once" in on_limit(29)
    assert "lies above" in on_limit(30)


def test_indices_need_every_class_of_every_cell():
    defects = [None, "tapered; abnormal acrosome; bent", "coiled tail", "thin; cytoplasmic droplet"]
    every = "; ".join(david.REGIONS)
    found = figures(cells(1, 3, defects=defects, assessed=[every] * 4))
    assert [found[key].value for key in ("tzi", "mai", "sdi")] == [1.67, 2, 1.5]
    partly = cells(1, 3, defects=defects, assessed=[every] * 3 + ["thin; cytoplasmic droplet"])
    assert figures(partly)["tzi"].value is None
    assert defect_profile(partly).set_index("Class").loc["Bent", "%"] == 33.3


@pytest.mark.parametrize(
    ("length", "width", "wanted"),
    [
        (4.2, 2.8, set()),
        (5.4, 2.7, {"tapered"}),
        (4.4, 2.1, {"thin"}),
        (3.2, 2.1, {"microcephalous"}),
        (5.4, 3.6, {"macrocephalous"}),
    ],
)
def test_classes_by_size(length, width, wanted):
    cell = {"length_um": length, "width_um": width, "ellipticity": length / width}
    found = david.by_rules(cell, david.HUMAN)
    assert {name for name in found if found[name]} == wanted
    assert len(found) == 4
    assert david.by_rules(cell, {}) == {}


@pytest.mark.parametrize("text", ["lenght=4-5", "length=5-4", "ratio=1-2", "length", "4-5"])
def test_limits_that_cannot_be_read(text):
    with pytest.raises(ValueError, match="limits"):
        MorphologyParameters(species="human", limits=text)
