"""Score classifiers on cells that they did not learn from, and compare them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.stats import ttest_rel
from sklearn.model_selection import StratifiedGroupKFold

from workers.core.errors import InputError
from workers.core.progress import Progress, nth
from workers.core.statistics import kappa
from workers.core.types import Array
from workers.vision.classifier import to_probabilities
from workers.vision.training.classifier_training import Course, Recipe


def split(truth: Array, groups: Sequence[str], count: int, seed: int) -> list[Array]:
    """The rows of each test fold, stratified by each cell's rarest class."""
    names, numbers = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        raise InputError("All cells are of one photograph, so none can be held out. Add another.")
    has = truth == 1
    strata = np.where(has.any(1), (has / has.sum(0).clip(1)).argmax(1), -1)
    count = min(count, len(names), int(np.unique(strata, return_counts=True)[1].max()))
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # of a class with fewer cells than folds
        return [test for _, test in splitter.split(strata, strata, numbers) if len(test)]


@dataclass(frozen=True)
class HeldOut:
    """`logits` and `truth` hold the rows of each fold in turn."""

    folds: Sequence[Array]
    logits: Array
    truth: Array
    multi_label: bool

    @cached_property
    def fold_of_row(self) -> Array:
        return np.repeat(np.arange(len(self.folds)), [len(fold) for fold in self.folds])

    @cached_property
    def calls(self) -> Array:
        if self.multi_label:
            return self.logits >= 0
        return np.asarray(np.eye(self.logits.shape[1], dtype=bool)[self.logits.argmax(1)])

    @cached_property
    def is_right(self) -> Array:
        """For each cell or, with several labels, each of its classes. NaN where that is unknown."""
        right = np.where(np.isnan(self.truth), np.nan, self.calls == self.truth)
        return right if self.multi_label else right.min(1, keepdims=True)

    def accuracy_by_fold(self) -> Array:
        folds = range(len(self.folds))
        return np.array([np.nanmean(self.is_right[self.fold_of_row == fold]) for fold in folds])

    def temperature(self, rows: Array | slice = slice(None)) -> float:
        """The divisor of the logits under which the labels are likeliest."""
        logits, truth = self.logits[rows], self.truth[rows]

        def surprise(temperature: float) -> float:
            chance = to_probabilities(logits / temperature, self.multi_label).clip(1e-9, 1 - 1e-9)
            against = (1 - truth) * np.log(1 - chance) * self.multi_label
            # Few cells, all of them right, must not make a model certain.
            return float(np.log(temperature) ** 2 - np.nansum(truth * np.log(chance) + against))

        return round(float(minimize_scalar(surprise, bounds=(0.1, 20), method="bounded").x), 3)

    def calibrated(self) -> Array:
        """Each fold's probabilities, at the temperature that the other folds give."""
        others = [self.temperature(self.fold_of_row != fold) for fold in range(len(self.folds))]
        return to_probabilities(
            self.logits / np.array(others)[self.fold_of_row, None], self.multi_label
        )

    def by_class(self, classes: Sequence[str]) -> pd.DataFrame:
        rows = []
        for name, truth, calls in zip(classes, self.truth.T, self.calls.T, strict=True):
            table = np.array([[(calls[truth == t] == c).sum() for c in (1, 0)] for t in (1, 0)])
            (found, missed), (false, rejected) = table
            with np.errstate(invalid="ignore"):
                scores = {
                    "accuracy": table.trace() / table.sum(),
                    "sensitivity": found / (found + missed),
                    "specificity": rejected / (rejected + false),
                    "precision": found / max(found + false, 1),
                    "f1": 2 * found / (2 * found + false + missed),
                }
            counts = {"found": found, "missed": missed, "false": false, "rejected": rejected}
            rows.append({"class": name, **scores, "kappa": kappa(table), **counts})
        return pd.DataFrame(rows)

    def scores(self) -> dict[str, float]:
        classes = self.by_class([""] * self.truth.shape[1])
        scores = {
            "accuracy": np.nanmean(self.is_right),
            "accuracy_sd": self.accuracy_by_fold().std(ddof=int(len(self.folds) > 1)),
            "macro_precision": classes["precision"].mean(),
            "macro_recall": classes["sensitivity"].mean(),
            "macro_f1": classes["f1"].mean(),
            "calibration_error": self._calibration_error(),
        }
        return {name: round(float(np.nan_to_num(value)), 4) for name, value in scores.items()}

    def _calibration_error(self) -> float:
        """The mean gap between confidence and accuracy, over ten bins of confidence."""
        chance = self.calibrated()
        sure = np.maximum(chance, 1 - chance) if self.multi_label else chance.max(1, keepdims=True)
        known = ~np.isnan(self.is_right)
        gaps = np.bincount((sure[known] * 10).astype(int).clip(0, 9), (sure - self.is_right)[known])
        return float(np.abs(gaps).sum() / max(known.sum(), 1))


def held_out(
    course: Course, recipe: Recipe, folds: Sequence[Array], seed: int, progress: Progress
) -> HeldOut:
    """The steps are fixed beforehand, so nothing is chosen on a test fold."""
    truth, logits = course.examples.truth, []
    for index, fold in enumerate(folds):
        rest = np.delete(np.arange(len(truth)), fold)
        model = course.train(recipe, rest, seed, nth(progress, index, len(folds)))
        logits.append(course.logits(model, recipe, fold))
    return HeldOut(folds, np.vstack(logits), truth[np.concatenate(folds)], course.about.multi_label)


def compare(results: Mapping[str, HeldOut]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each pair's t-test, and each configuration's record. A win needs p under 0.05."""
    rows, record = [], {name: dict.fromkeys(("wins", "draws", "losses"), 0) for name in results}
    for one, other in combinations(results, 2):
        first, second = results[one].accuracy_by_fold(), results[other].accuracy_by_fold()
        with warnings.catch_warnings(action="ignore"):  # one fold, or no difference at all
            p_value = float(ttest_rel(first, second).pvalue)
        gap = float(np.mean(first - second))
        outcome = int(np.sign(gap)) if p_value < 0.05 else 0
        record[one][("draws", "wins", "losses")[outcome]] += 1
        record[other][("draws", "wins", "losses")[-outcome]] += 1
        rows.append([one, other, gap, p_value, ("draw", "win", "loss")[outcome]])
    columns = ["configuration", "against", "accuracy_gain", "p", "outcome"]
    return (
        pd.DataFrame(rows, columns=columns),
        pd.DataFrame([{"configuration": name} | counts for name, counts in record.items()]),
    )
