"""The guided check, on simulated tissue whose true follicles are known."""

import json

import numpy as np
import pandas as pd
import pytest

from workers.follicles import checking
from workers.reviews import Review

SIDE, SECTIONS = 2000, 30
STAGES, SHARES = np.array(["primordial", "primary", "secondary"]), (0.7, 0.2, 0.1)


def tissue(rng, true_count, recall, precision):
    """Follicles lie in nests in the cortex, and a poor detector misses whole nests."""
    nests = rng.integers(true_count // 3, size=true_count)
    angle, section = (
        rng.uniform(0, 7, true_count)[nests],
        rng.integers(SECTIONS, size=true_count)[nests],
    )
    xy = (
        SIDE / 2
        + 800 * np.column_stack([np.cos(angle), np.sin(angle)])
        + rng.normal(0, 50, (true_count, 2))
    )
    truth = pd.DataFrame({"x": xy[:, 0] + section * 2 * SIDE, "y": xy[:, 1], "section": section})
    truth["true"] = rng.choice(STAGES, true_count, p=SHARES)
    chance = rng.beta(2 * recall, 2 * (1 - recall), true_count)[nests]
    staged = np.where(rng.random(true_count) < 0.1, rng.choice(STAGES, true_count), truth["true"])
    truth["predicted"] = np.where(rng.random(true_count) < chance, staged, None)
    count = round(truth["predicted"].count() * (1 / precision - 1))
    section, xy = rng.integers(SECTIONS, size=count), rng.uniform(0, SIDE, (count, 2))
    false = {"x": xy[:, 0] + section * 2 * SIDE, "y": xy[:, 1], "section": section}
    false = pd.DataFrame(false | {"true": "none", "predicted": "primordial"})
    return pd.concat([truth, false], ignore_index=True).assign(file="s", size=2.0)


def checked(rng, rows):
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * SIDE
    outlines = [json.dumps((square + (n * 2 * SIDE, 0)).tolist()) for n in range(SECTIONS)]
    sections = {"file": "s", "section": range(SECTIONS), "outline": outlines}
    sections = pd.DataFrame(sections | {"excluded": False, "um_per_px": 1.0})
    drawn = checking.draw({"s": {"follicles": rows, "sections": sections}}, 18, (100, 40), rng)
    asked = rows["x"].isin([each.x for each in drawn.detections]).to_numpy()
    x, y = rows[["x", "y"]].to_numpy().T
    for field in drawn.fields:
        asked = asked | (
            (x >= field.x)
            & (x < field.x + field.side)
            & (y >= field.y)
            & (y < field.y + field.side)
        )
    reviews = [
        Review("ada", "mark", *row, 2.0) for row in rows.loc[asked, ["true", "x", "y"]].to_numpy()
    ]
    assert not checking.answers(drawn, {"s": reviews[1:2]}).is_complete
    reviews += [Review("ada", "region", "", 0, 0, 0, path=field.corners) for field in drawn.fields]
    return checking.Check(drawn, checking.answers(drawn, {"s": reviews}))


def coverage(trials, true_count, recall, precision):
    rng, covered, ratios = np.random.default_rng(0), [], []
    for _ in range(trials):
        check = checked(rng, rows := tissue(rng, true_count, recall, precision))
        truths = {"follicles": true_count, "primordial": (rows["true"] == "primordial").sum()}
        found = {name: check.corrected(name) for name in truths}
        covered.append(
            [own.interval[0] <= truths[name] <= own.interval[1] for name, own in found.items()]
        )
        ratios.append(found["follicles"].value / true_count)
    return np.mean(covered, axis=0), np.mean(ratios)


@pytest.mark.parametrize(
    ("true_count", "recall", "precision"), [(1500, 0.95, 0.9), (1500, 0.5, 0.4), (150, 0.7, 0.3)]
)
def test_the_interval_covers_the_truth(true_count, recall, precision):
    covered, ratio = coverage(80, true_count, recall, precision)
    assert (covered >= 0.88).all()
    assert ratio == pytest.approx(1, abs=0.12)


def test_the_corrected_counts_of_samples_add_up_to_their_groups():
    rng = np.random.default_rng(1)
    check = checked(rng, rows := tissue(rng, 1500, 0.6, 0.6))
    halves = [
        own["predicted"].value_counts().to_dict() for _, own in rows.groupby(rows["section"] < 10)
    ]
    for name in ("follicles", "primary"):
        assert sum(check.corrected(name, own).value for own in halves) == pytest.approx(
            check.corrected(name).value
        )
    assert check.precision().interval[0] < 0.6 < check.precision().interval[1] < 0.8
    assert check.recall().interval[0] < 0.6 < check.recall().interval[1] < 1
