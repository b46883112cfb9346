"""The plots of a motility report."""

from pathlib import Path

import numpy as np
import pandas as pd

from tracker.hyperactivation import FEATURES, Classifier
from workers.core.analysis import Tables
from workers.motility.summary import MEDIANS, of_sample, weights
from workers.reports.plots import COLOURS, GREY, plot


def plot_distributions(tables: Tables, path: Path) -> bool:
    tables = of_sample(tables)
    motile = tables["tracks"].assign(weight=weights(tables)).query("grade != 'd'")
    if motile.empty:
        return False
    with plot(path, 4, 9, 2.4) as panels:
        for axes, name in zip(panels, ("vcl", "vsl", "lin", "sdofdv"), strict=True):
            known = motile.dropna(subset=name)
            top = 100 if name == "lin" else max(known[name].max(), 1) if len(known) else 1
            counts, edges = np.histogram(known[name], 16, (0, top), weights=known["weight"])
            axes.stairs(counts, edges, fill=True)
            axes.set_xlabel("{} ({})".format(*MEDIANS[name]))
        panels[0].set_ylabel("Cells")
    return True


def plot_conditions(table: pd.DataFrame, path: Path) -> None:
    names, value, low, high = (table.iloc[:, column] for column in range(4))
    errors = np.array([value - low, high - value], float)
    with plot(path, height=1.4 + 0.3 * min(len(table), 40)) as [axes]:
        colours = [GREY if name == "Control" else COLOURS[1] for name in names]
        axes.barh(range(len(table)), value.astype(float), xerr=errors, color=colours, capsize=3)
        axes.set_yticks(range(len(table)), [name[-32:] for name in names])
        axes.set(xlabel="Hyperactivated (%)", xlim=(0, 100), ylim=(len(table) - 0.4, -0.6))


def plot_pca(classifier: Classifier, judged: pd.DataFrame, path: Path) -> None:
    pool = classifier.standardised(np.vstack([classifier.control, classifier.treated]))
    _, sizes, axes_of_pool = np.linalg.svd(pool, full_matrices=False)
    basis = axes_of_pool[:2] * (1 if axes_of_pool[0] @ classifier.axis > 0 else -1)
    places = classifier.standardised(judged[["vcl", *FEATURES]].to_numpy(float)) @ basis.T
    called = judged["hyperactivated"].to_numpy(bool)
    with plot(path) as [axes]:
        control = classifier.standardised(classifier.control) @ basis.T
        axes.scatter(control[:, 0], control[:, 1], 18, "none", edgecolors=GREY, label="control")
        axes.scatter(
            places[~called, 0], places[~called, 1], 12, COLOURS[0], label="not hyperactivated"
        )
        axes.scatter(
            places[called, 0], places[called, 1], 22, COLOURS[1], marker="^", label="hyperactivated"
        )
        x, y = np.meshgrid(np.linspace(*axes.get_xlim(), 90), np.linspace(*axes.get_ylim(), 90))
        features = (
            np.column_stack([x.ravel(), y.ravel()]) @ basis * classifier.scale + classifier.centre
        )
        verdict = classifier.predict(np.column_stack([np.full(x.size, np.inf), features]))[1]
        if classifier.separates and 0 < verdict.mean() < 1:
            axes.contour(x, y, verdict.reshape(x.shape), [0.5], colors="k", linewidths=0.8)
        first, second = 100 * sizes[:2] ** 2 / (sizes**2).sum()
        axes.set(xlabel=f"PC 1 ({first:.0f}%)", ylabel=f"PC 2 ({second:.0f}%)")
        axes.legend(fontsize="small")
