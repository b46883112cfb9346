"""Report how classifiers did on held-out cells."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from workers.core.data import Figure, Findings
from workers.core.statistics import share
from workers.morphology import agreement, david
from workers.morphology.training.labels import Labels
from workers.reports.plots import plot
from workers.reports.tables import with_headings, write_csv
from workers.vision.training.cross_validation import HeldOut, compare

_FIGURES = {
    "accuracy": "Accuracy",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "macro_f1": "Macro F1",
    "calibration_error": "Calibration error",
}


def report(labels: Labels, results: Mapping[str, HeldOut], folder: Path) -> Findings:
    """Write the tables of every configuration. The figures and the plot describe the first."""
    name, first = next(iter(results.items()))
    overall = pd.DataFrame([{"configuration": key} | r.scores() for key, r in results.items()])
    tables = {"evaluation": ("Scores", overall)}
    for key, title, rows in (
        ("classes", "By class", lambda result: result.by_class(labels.classes)),
        ("predictions", "", lambda result: _predictions(labels, result)),
    ):
        stacked = pd.concat({k: rows(r) for k, r in results.items()}, names=["configuration"])
        tables[key] = title, stacked.reset_index(level=0)
    if len(results) > 1:
        pairs, record = compare(results)
        tables["comparison"] = "Paired t-tests over the folds", pairs
        tables["evaluation"] = "Scores", overall.merge(record)
    answers = {
        expert: [
            None if s is None else frozenset(n for n in s if s[n] == 1) or frozenset({"normal"})
            for s in column
        ]
        for expert, column in labels.opinions.items()
    }
    if len(among_experts := agreement.by_pair(answers)):
        tables["agreement"] = "Agreement between experts", among_experts
    for file, (_, table) in tables.items():
        write_csv(table, folder / f"{file}.csv", digits=5)

    _plot_confusion(labels, first, folder / "confusion.png")
    scores = first.scores()
    figures = [Figure("cells", "Cells scored on", len(first.truth))]
    figures += [Figure(key, label, scores[key]) for key, label in _FIGURES.items()]
    if calls := normal_calls(labels, first):
        false = calls["false"], calls["abnormal"]
        figures.append(share("false_normal_percent", "Abnormal cells called normal", *false))
    return Findings(
        figures=figures + agreement.levels(answers),
        notes=[f"The figures are those of: {name}.", _describe_folds(labels, first), *labels.notes],
        details={title: with_headings(table) for title, table in tables.values() if title},
        plots={"confusion.png": f"Held-out cells, for: {name}."},
    )


def normal_calls(labels: Labels, result: HeldOut) -> dict[str, int]:
    """Count the calls of normal for `Manifest.normal_calls`. Debris called normal is false too."""
    truth, calls = result.truth == 1, result.predicted
    if labels.multi_label:
        is_normal, called = ~truth.any(1), ~calls.any(1)
    elif "normal" in labels.classes:
        is_normal, called = (table[:, labels.classes.index("normal")] for table in (truth, calls))
    else:
        return {}
    is_sperm = ~truth[:, [name == "non-sperm" for name in labels.classes]].any(1)
    normal, abnormal = int(is_normal.sum()), int((is_sperm & ~is_normal).sum())
    hits, false = int((called & is_normal).sum()), int((called & ~is_normal).sum())
    counts = {"normal": normal, "abnormal": abnormal, "found": hits, "false": min(false, abnormal)}
    return counts if normal and abnormal else {}


def _describe_folds(labels: Labels, result: HeldOut) -> str:
    if any(cell.split == "test" for cell in labels.cells):
        return "The test cells are those that the spreadsheet marks so."
    folds = f"{len(result.folds)} stratified fold{'s were' if len(result.folds) > 1 else ' was'}"
    if len(set(labels.patients)) > 1:
        return f"{folds} held out. No patient is on both sides."
    return f"{folds} held out. With no ids of several patients, expect less on a new patient."


def _predictions(labels: Labels, result: HeldOut) -> pd.DataFrame:
    def names(row: np.ndarray) -> str:
        return david.SEPARATOR.join(np.compress(row == 1, labels.classes)) or "normal"

    cells = [labels.cells[row] for row in np.concatenate(result.folds)]
    table = pd.DataFrame([cell.xy or (None, None) for cell in cells], columns=["x", "y"])
    table.insert(0, "file", [cell.source.name for cell in cells])
    return table.assign(
        fold=result.fold_of_row + 1,
        labelled=list(map(names, result.truth)),
        called=list(map(names, result.predicted)),
        confidence=result.calibrated().max(1),
    )


def _plot_confusion(labels: Labels, result: HeldOut, path: Path) -> None:
    if labels.multi_label:
        counts = result.by_class(labels.classes)
        table = counts[["found", "missed", "false", "rejected"]].to_numpy()
        across = ["has it, found", "has it, missed", "lacks it, called", "lacks it, not called"]
    else:
        table, across = result.truth.T.astype(int) @ result.predicted, labels.classes
    with plot(path, height=max(4, 0.4 * len(table) + 1.5)) as [axes]:
        shares = table / table.sum(1, keepdims=True).clip(1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), count in np.ndenumerate(table):
            ink = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=ink)
        axes.set_xticks(range(len(across)), across, rotation=30, ha="right")
        axes.set_yticks(range(len(table)), labels.classes)
        axes.set(ylabel="Labelled", xlabel="" if labels.multi_label else "Called")
