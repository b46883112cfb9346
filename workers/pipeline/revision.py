"""A finished result with people's reviews applied. It needs no model, so the portal does it."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from workers.core.analysis import Analysis, Finished, Input, Tables
from workers.core.parameters import Parameters
from workers.core.progress import unwatched
from workers.core.summary import Summary
from workers.core.tables import by_file
from workers.pipeline.results import figures_as_fields, pictures
from workers.reports.report import write_report
from workers.reports.tables import as_detail, write_csv


def accepted(tables: Tables) -> Tables:
    return {
        n: rows[~rows["rejected"]] if "rejected" in rows else rows for n, rows in tables.items()
    }


def revised(
    analysis: Analysis,
    parameters: Parameters,
    summary: Summary,
    sources: Sequence[Input],
    applied: Tables,
    reviewed: Sequence[str],
    folder: Path | None,
) -> Summary:
    """`reviewed` names the inputs with reviews. Plots and further tables go to any `folder`."""
    tables, models = accepted(applied), summary.models
    finished = Finished(sources, tables, not summary.no_total)
    findings = analysis.reviewing.revise(finished, parameters, summary, folder)
    figures = [*analysis.summary.summarise(tables, parameters, models), *findings.figures]
    files = {each.file: each for each in summary.files}
    for name, own in by_file(tables, reviewed).items():
        found = analysis.summary.summarise(own, parameters, models)
        files[name] = files[name].model_copy(update={"figures": {f.key: f.value for f in found}})
    details = {detail.title: detail for detail in summary.details}
    details |= {title: as_detail(title, rows) for title, rows in findings.details.items()}
    changes = {
        "checked": analysis.reviewing.checked(applied),
        "notes": findings.notes,
        "details": list(details.values()),
        "plots": findings.plots or summary.plots,
        "files": list(files.values()),
    }
    return summary.model_copy(update=figures_as_fields(figures, summary.no_total) | changes)


def write(
    analysis: Analysis,
    summary: Summary,
    sources: Sequence[Input],
    applied: Tables,
    original: Path,
    folder: Path,
) -> None:
    """Complete the folder that `revised` began. What reviews do not change is copied."""
    tables = accepted(applied)
    for name, rows in analysis.summary.exported(tables).items():
        columns = [
            "file",
            *analysis.tables[name],
            *(c for c in ("reviewed", "predicted") if c in rows),
        ]
        flags = {column: "boolean" for column in rows.select_dtypes(bool) if column in columns}
        write_csv(rows[columns].astype(flags).round(6), folder / f"{name}.csv")
    for name in set(summary.outputs) - {file.name for file in folder.iterdir()}:
        if not name.endswith(".geojson"):  # it could not be rewritten, and would lack the reviews
            shutil.copy(original / name, folder / name)
    own = by_file(tables, [source.name for source in sources])
    write_report(analysis, "analyse", summary, pictures(analysis, sources, own, unwatched), folder)
