"""A comparison as a plot, as CSV and as an Excel workbook."""

from functools import lru_cache
from io import BytesIO

import numpy as np
import pandas as pd

from server.results.comparing import Comparison
from server.results.series import LeftOut
from workers.core import comparison
from workers.reports import tables
from workers.reports.plots import COLOURS, GREY, plot


@lru_cache(maxsize=4)
def as_png(compared: Comparison) -> bytes:
    groups, image = comparison.subject_means(compared.samples), BytesIO()
    with plot(image, width=min(3 + 1.2 * len(groups), 11), dpi=130) as [axes]:
        by_subject: dict[str, list[tuple[float, float]]] = {}
        for index, values in enumerate(groups.values()):
            xs = index + np.linspace(-0.2, 0.05, len(values) + 2)[1:-1]
            axes.scatter(xs, values, 30, COLOURS[index % len(COLOURS)], zorder=3)
            for subject, x, y in zip(values.index, xs, values, strict=True):
                by_subject.setdefault(subject, []).append((x, y))
        for line in (line for line in by_subject.values() if len(line) > 1 and compared.paired):
            axes.plot(*np.transpose(line), color=GREY, linewidth=0.8)
        means = compared.groups["mean"]
        margin = (compared.groups["ci_to"] - means).fillna(0)
        ticks = np.arange(len(groups))
        axes.errorbar(ticks + 0.2, means, margin, fmt="_k", capsize=4, markersize=16)
        axes.set_xticks(ticks, [f"{name[:22]}\nn = {len(groups[name])}" for name in groups])
        axes.set(ylabel=compared.label, xlim=(-0.6, len(groups) - 0.4))
        axes.set_ylim(bottom=min(compared.samples["value"].min(), 0))
    return image.getvalue()


def as_csv(compared: Comparison) -> bytes:
    """A sample that is left out has a row with no figures, and the reason under `left_out`."""
    absent = pd.DataFrame(compared.left_out, columns=LeftOut._fields).drop(columns="sample_id")
    rows = pd.concat([compared.samples, absent.rename(columns={"reason": "left_out"})])
    texts = dict.fromkeys(("sample", "subject", "group", "checked", "left_out"), "str")
    return tables.as_csv(rows.astype(texts).reset_index(drop=True)).encode()


@lru_cache(maxsize=4)
def as_workbook(compared: Comparison) -> bytes:
    """Users' text is written as text, never as a formula or a link."""
    methods = pd.DataFrame({"about": [compared.label, compared.methods, *compared.notes]})
    sheets = {
        "Samples": compared.samples,
        "Groups": compared.groups,
        "Differences": compared.differences,
        "Methods": methods,
        "Left out": pd.DataFrame(compared.left_out, columns=LeftOut._fields).iloc[:, :4],
    }
    options = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
    with pd.ExcelWriter(book := BytesIO(), "xlsxwriter", engine_kwargs=options) as writer:
        for name, rows in sheets.items():
            rows.to_excel(writer, sheet_name=name, index=False, freeze_panes=(1, 0))
            writer.sheets[name].autofit(400)
    return book.getvalue()
