"""The guided check, on simulated tissue whose true follicles are known."""

import json

import numpy as np
import pandas as pd
from numpy.random import Generator

from workers.core.reviews import Review
from workers.core.types import Array
from workers.follicles import checking

SIDE, SECTIONS = 2000, 30
STAGES, SHARES = np.array(["primordial", "primary", "secondary"]), (0.7, 0.2, 0.1)


def simulate_tissue(
    rng: Generator, true_count: int, recall: float, precision: float
) -> pd.DataFrame:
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
    truth["predicted"] = np.where(rng.random(true_count) < chance, staged, np.array(None))
    count = round(truth["predicted"].count() * (1 / precision - 1))
    section, xy = rng.integers(SECTIONS, size=count), rng.uniform(0, SIDE, (count, 2))
    false = {"x": xy[:, 0] + section * 2 * SIDE, "y": xy[:, 1], "section": section}
    wrong = pd.DataFrame(false | {"true": "none", "predicted": "primordial"})
    return pd.concat([truth, wrong], ignore_index=True).assign(file="s", size=2.0)


def simulate_check(rng: Generator, rows: pd.DataFrame) -> checking.Check:
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * SIDE
    outlines = [json.dumps((square + (n * 2 * SIDE, 0)).tolist()) for n in range(SECTIONS)]
    listed = {"file": "s", "section": range(SECTIONS), "outline": outlines}
    sections = pd.DataFrame(listed | {"excluded": False, "um_per_px": 1.0})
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
        Review("ada", "mark", true, x, y, 2.0)
        for true, x, y in rows.loc[asked, ["true", "x", "y"]].to_numpy()
    ]
    reviews += [Review("ada", "region", "", 0, 0, 0, path=field.corners) for field in drawn.fields]
    return checking.Check(drawn, checking.answers(drawn, {"s": reviews}))


def coverage(trials: int, true_count: int, recall: float, precision: float) -> tuple[Array, float]:
    rng, covered, ratios = np.random.default_rng(0), [], []
    for _ in range(trials):
        check = simulate_check(rng, rows := simulate_tissue(rng, true_count, recall, precision))
        truths = {"follicles": true_count, "primordial": (rows["true"] == "primordial").sum()}
        found = {name: check.corrected(name) for name in truths}
        covered.append(
            [own.interval[0] <= truths[name] <= own.interval[1] for name, own in found.items()]
        )
        ratios.append(found["follicles"].value / true_count)
    return np.mean(covered, axis=0), float(np.mean(ratios))
