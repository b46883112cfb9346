"""Cross-validate classifiers, and compare them."""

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
from workers.vision.training.classifier_training import Recipe, TrainingPlan


def split(truth: Array, groups: Sequence[str], count: int, seed: int) -> list[Array]:
    """Return the rows of each test fold, stratified by each cell's rarest class."""
    names, numbers = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        raise InputError("All cells are of one photograph, so none can be held out. Add another.")
    has_class = truth == 1
    strata = np.where(has_class.any(1), (has_class / has_class.sum(0).clip(1)).argmax(1), -1)
    count = min(count, len(names), int(np.unique(strata, return_counts=True)[1].max()))
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # a class may have fewer cells than folds
        return [test for _, test in splitter.split(strata, strata, numbers) if len(test)]


@dataclass(frozen=True)
class HeldOut:
    """Predictions on held-out cells. `logits` and `truth` hold the rows of each fold in turn."""

    folds: Sequence[Array]
    logits: Array
    truth: Array
    multi_label: bool

    @cached_property
    def fold_of_row(self) -> Array:
        return np.repeat(np.arange(len(self.folds)), [len(fold) for fold in self.folds])

    @cached_property
    def predicted(self) -> Array:
        if self.multi_label:
            return self.logits >= 0
        return np.asarray(np.eye(self.logits.shape[1], dtype=bool)[self.logits.argmax(1)])

    @cached_property
    def is_correct(self) -> Array:
        """1, 0 or NaN (unknown) for each cell or, with several labels, each cell and class."""
        right = np.where(np.isnan(self.truth), np.nan, self.predicted == self.truth)
        return right if self.multi_label else right.min(1, keepdims=True)

    def accuracy_by_fold(self) -> Array:
        folds = range(len(self.folds))
        return np.array([np.nanmean(self.is_correct[self.fold_of_row == fold]) for fold in folds])

    def temperature(self, rows: Array | slice = slice(None)) -> float:
        """Fit the temperature: the divisor of the logits that makes the labels likeliest."""
        logits, truth = self.logits[rows], self.truth[rows]

        def penalised_loss(temperature: float) -> float:
            p = to_probabilities(logits / temperature, self.multi_label).clip(1e-9, 1 - 1e-9)
            against = (1 - truth) * np.log(1 - p) * self.multi_label
            # The prior keeps a few correct predictions from making a model certain.
            return float(np.log(temperature) ** 2 - np.nansum(truth * np.log(p) + against))

        best = minimize_scalar(penalised_loss, bounds=(0.1, 20), method="bounded")
        return round(float(best.x), 3)

    def calibrated(self) -> Array:
        """Return each fold's probabilities, at the temperature fitted on the other folds."""
        others = [self.temperature(self.fold_of_row != fold) for fold in range(len(self.folds))]
        scaled = self.logits / np.array(others)[self.fold_of_row, None]
        return to_probabilities(scaled, self.multi_label)

    def by_class(self, classes: Sequence[str]) -> pd.DataFrame:
        rows = []
        for name, truth, predicted in zip(classes, self.truth.T, self.predicted.T, strict=True):
            table = np.array([[(predicted[truth == t] == c).sum() for c in (1, 0)] for t in (1, 0)])
            (tp, fn), (fp, tn) = table
            with np.errstate(invalid="ignore"):
                scores = {
                    "accuracy": table.trace() / table.sum(),
                    "sensitivity": tp / (tp + fn),
                    "specificity": tn / (tn + fp),
                    "precision": tp / max(tp + fp, 1),
                    "f1": 2 * tp / (2 * tp + fp + fn),
                }
            counts = {"found": tp, "missed": fn, "false": fp, "rejected": tn}
            rows.append({"class": name, **scores, "kappa": kappa(table), **counts})
        return pd.DataFrame(rows)

    def scores(self) -> dict[str, float]:
        classes = self.by_class([""] * self.truth.shape[1])
        scores = {
            "accuracy": np.nanmean(self.is_correct),
            "accuracy_sd": self.accuracy_by_fold().std(ddof=int(len(self.folds) > 1)),
            "macro_precision": classes["precision"].mean(),
            "macro_recall": classes["sensitivity"].mean(),
            "macro_f1": classes["f1"].mean(),
            "calibration_error": self._calibration_error(),
        }
        return {name: round(float(np.nan_to_num(value)), 4) for name, value in scores.items()}

    def _calibration_error(self) -> float:
        """The mean gap between confidence and accuracy, over ten bins of confidence."""
        p, known = self.calibrated(), ~np.isnan(self.is_correct)
        confidence = np.maximum(p, 1 - p) if self.multi_label else p.max(1, keepdims=True)
        bins = (confidence[known] * 10).astype(int).clip(0, 9)
        gaps = np.bincount(bins, (confidence - self.is_correct)[known])
        return float(np.abs(gaps).sum() / max(known.sum(), 1))


def cross_validate(
    plan: TrainingPlan, recipe: Recipe, folds: Sequence[Array], seed: int, progress: Progress
) -> HeldOut:
    """Train without each fold and predict it. No setting is chosen on a test fold."""
    truth, logits = plan.examples.truth, []
    for index, fold in enumerate(folds):
        rest = np.delete(np.arange(len(truth)), fold)
        model = plan.train(recipe, rest, seed, nth(progress, index, len(folds)))
        logits.append(plan.logits(model, recipe, fold))
    tested = truth[np.concatenate(folds)]
    return HeldOut(folds, np.vstack(logits), tested, plan.manifest.multi_label)


def compare(results: Mapping[str, HeldOut]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a paired t-test of each pair, and the wins (p < 0.05) of each configuration."""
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
