"""Simulate the guided check of follicle counts, on tissue whose true follicles are known."""

import json

import numpy as np
import pandas as pd
from numpy.random import Generator

from workers.core.reviews import Review
from workers.core.types import Array
from workers.follicles import checking
from workers.reports.drawing import direction

SIDE, SECTIONS = 2000, 30
STAGES, SHARES = np.array(["primordial", "primary", "secondary"]), (0.7, 0.2, 0.1)


def simulate_tissue(
    rng: Generator, true_count: int, recall: float, precision: float
) -> pd.DataFrame:
    """Simulate true and predicted follicles. They lie in nests, and whole nests may be missed."""
    nests = rng.integers(true_count // 3, size=true_count)
    angle = rng.uniform(0, 7, true_count)[nests]
    section = rng.integers(SECTIONS, size=true_count)[nests]
    xy = SIDE / 2 + 800 * direction(angle) + rng.normal(0, 50, (true_count, 2))
    truth = pd.DataFrame({"x": xy[:, 0] + section * 2 * SIDE, "y": xy[:, 1], "section": section})
    truth["true"] = rng.choice(STAGES, true_count, p=SHARES)
    nest_recall = rng.beta(2 * recall, 2 * (1 - recall), true_count)[nests]
    staged = np.where(rng.random(true_count) < 0.1, rng.choice(STAGES, true_count), truth["true"])
    truth["predicted"] = np.where(rng.random(true_count) < nest_recall, staged, np.array(None))
    count = round(truth["predicted"].count() * (1 / precision - 1))
    section, xy = rng.integers(SECTIONS, size=count), rng.uniform(0, SIDE, (count, 2))
    false = {"x": xy[:, 0] + section * 2 * SIDE, "y": xy[:, 1], "section": section}
    wrong = pd.DataFrame(false | {"true": "none", "predicted": "primordial"})
    return pd.concat([truth, wrong], ignore_index=True).assign(file="s", size=2.0)


def simulate_check(rng: Generator, rows: pd.DataFrame) -> checking.Check:
    """Draw a check, and answer it as a reviewer who makes no mistakes would."""
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * SIDE
    outlines = [json.dumps((square + (n * 2 * SIDE, 0)).tolist()) for n in range(SECTIONS)]
    listed = {"file": "s", "section": range(SECTIONS), "outline": outlines}
    sections = pd.DataFrame(listed | {"excluded": False, "um_per_px": 1.0})
    drawn = checking.draw({"s": {"follicles": rows, "sections": sections}}, 18, (100, 40), rng)
    asked = rows["x"].isin([d.x for d in drawn.detections]).to_numpy()
    xy = rows[["x", "y"]].to_numpy()
    for field in drawn.fields:
        offset = xy - (field.x, field.y)
        asked = asked | ((offset >= 0) & (offset < field.side)).all(1)
    reviews = [
        Review("ada", "mark", true, x, y, 2.0)
        for true, x, y in rows.loc[asked, ["true", "x", "y"]].to_numpy()
    ]
    reviews += [Review("ada", "region", "", 0, 0, 0, path=field.corners) for field in drawn.fields]
    return checking.Check(drawn, checking.answers(drawn, {"s": reviews}))


def coverage(trials: int, true_count: int, recall: float, precision: float) -> tuple[Array, float]:
    """Return how often the intervals hold the truth, and the mean of estimate over truth."""
    rng, covered, ratios = np.random.default_rng(0), [], []
    for _ in range(trials):
        check = simulate_check(rng, rows := simulate_tissue(rng, true_count, recall, precision))
        truths = {"follicles": true_count, "primordial": (rows["true"] == "primordial").sum()}
        intervals = {name: check.corrected(name).interval for name in truths}
        covered.append([low <= truths[name] <= high for name, (low, high) in intervals.items()])
        ratios.append(check.corrected("follicles").value / true_count)
    return np.mean(covered, axis=0), float(np.mean(ratios))
