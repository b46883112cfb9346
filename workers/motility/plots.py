"""The plots of a motility result, as PNG files."""

from io import BytesIO

import numpy as np
import pandas as pd
from pydantic import BaseModel

from workers.motility import LABELS
from workers.reports.plots import COLOURS, GREY, plot


class Projection(BaseModel):
    """What a hyperactivation fit saves, so that its table and plot can follow later reviews."""

    control_percent: dict[str, float]
    """By file, the share of motile control tracks that its classifier calls hyperactivated."""
    variance_percent: tuple[float, float]
    """The share of the variance on each principal component."""
    control: list[tuple[float, float]]
    tracks: list[tuple[str, str, float, float]]
    """The file, the name and the place of each treated track."""
    boundary: list[list[tuple[float, float]]]


def distributions(motile: pd.DataFrame) -> bytes:
    """Histograms of tracks that have a `weight`."""
    with plot(image := BytesIO(), 4, 9, 2.4) as panels:
        for axes, name in zip(panels, ("vcl", "vsl", "lin", "sdofdv"), strict=True):
            known = motile.dropna(subset=name)
            top = 100 if name == "lin" else max(known[name].max(), 1) if len(known) else 1
            counts, edges = np.histogram(known[name], 16, (0, top), weights=known["weight"])
            axes.stairs(counts, edges, fill=True)
            axes.set_xlabel("{} ({})".format(*LABELS[name]))
        panels[0].set_ylabel("Cells")
    return image.getvalue()


def conditions(table: pd.DataFrame) -> bytes:
    names, value, low, high = (table.iloc[:, column] for column in range(4))
    errors = np.array([value - low, high - value], float)
    with plot(image := BytesIO(), height=1.4 + 0.3 * min(len(table), 40)) as [axes]:
        colours = [GREY if name == "Control" else COLOURS[1] for name in names]
        axes.barh(range(len(table)), value.astype(float), xerr=errors, color=colours, capsize=3)
        axes.set_yticks(range(len(table)), [name[-32:] for name in names])
        axes.set(xlabel="Hyperactivated (%)", xlim=(0, 100), ylim=(len(table) - 0.4, -0.6))
    return image.getvalue()


def principal_components(projection: Projection, tracks: pd.DataFrame) -> bytes:
    """Plot the control that the model was fitted on, and the treated tracks still in `tracks`."""
    treated = pd.DataFrame(projection.tracks, columns=["file", "track", "pc1", "pc2"])
    treated = treated.astype({"file": "str", "track": "str"}).merge(tracks)
    is_hyper = treated["hyperactivated"].to_numpy(bool)
    with plot(image := BytesIO()) as [axes]:
        x, y = np.transpose(projection.control)
        axes.scatter(x, y, 18, "none", edgecolors=GREY, label="control, as fitted")
        x, y = treated[["pc1", "pc2"]].to_numpy(float).T
        axes.scatter(x[~is_hyper], y[~is_hyper], 12, COLOURS[0], label="not hyperactivated")
        axes.scatter(x[is_hyper], y[is_hyper], 22, COLOURS[1], marker="^", label="hyperactivated")
        for line in projection.boundary:
            axes.plot(*np.transpose(line), color="k", linewidth=0.8)
        first, second = projection.variance_percent
        axes.set(xlabel=f"PC 1 ({first:.0f}%)", ylabel=f"PC 2 ({second:.0f}%)")
        axes.legend(fontsize="small")
    return image.getvalue()
