"""Finish a job: its summary, and the folder of tables and report that people keep."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workers import __version__
from workers.core.analysis import Action, Analysis, Figure, Findings, Finished, Input, Tables
from workers.core.errors import prefix_errors
from workers.core.parameters import Parameters
from workers.core.progress import Progress, within
from workers.core.summary import FileSummary, Heading, Summary
from workers.core.tables import by_file, in_order, join
from workers.core.threads import in_parallel
from workers.pipeline import running
from workers.reports.overlays import LONGEST_PX, Overlay, draw
from workers.reports.report import write_report
from workers.reports.tables import as_detail, write_csv

_REPORT_PICTURES, _GALLERY_PX = 48, 800


def finish(
    analysis: Analysis,
    parameters: Parameters,
    sources: Sequence[Input],
    outcome: running.Outcome,
    folder: Path,
    progress: Progress,
) -> tuple[Summary, Tables]:
    """Write the results, and return the summary with any tables that concluding changed.

    An input with an error gives no rows, and then there is no total.
    """
    sources = [replace(s, calibration=outcome.calibrations.get(s.name)) for s in sources]
    good = [source for source in sources if source.name not in outcome.errors]
    tables = in_order(outcome.tables, [source.name for source in good])
    no_total = _why_no_total(sources, outcome)
    folder.mkdir(parents=True, exist_ok=True)
    findings = Findings()
    if good:
        findings = analysis.engine.conclude(
            Finished(good, tables, not no_total), parameters, folder
        )
    joined = join(analysis, [tables | findings.changed]) if findings.changed else {}
    changed = {name: joined[name] for name in findings.changed}
    tables |= changed
    for name, rows in analysis.summary.exported(tables).items():
        write_csv(rows, folder / f"{name}.csv")

    own_rows = by_file(tables, [source.name for source in good])
    findings.models[:0] = analysis.engine.models(parameters)
    records = [model.record() for model in findings.models]
    files: list[FileSummary] = []
    for source in sources:
        progress(len(files) / len(sources) / 2)
        own = own_rows.get(source.name)
        figures = analysis.summary.summarise(own, parameters, records) if own else []
        files.append(
            FileSummary(
                file=source.name,
                sha256=outcome.checksums.get(source.name),
                error=outcome.errors.get(source.name),
                figures={figure.key: figure.value for figure in figures},
                calibration=source.calibration,
            )
        )
    drawn = pictures(analysis, good, own_rows, within(progress, 0.5, 1))
    findings.figures[:0] = analysis.summary.summarise(tables, parameters, records)
    summary = _publish(analysis, "analyse", parameters, findings, files, no_total, drawn, folder)
    return summary, changed


def pictures(
    analysis: Analysis, sources: Sequence[Input], rows: Mapping[str, Tables], progress: Progress
) -> dict[str, Overlay]:
    """An input whose file is no longer there has none."""
    sources = [source for source in sources if not source.problem]
    longest_px, drawn = LONGEST_PX if len(sources) <= 4 else _GALLERY_PX, {}

    def picture(source: Input) -> tuple[str, Overlay]:
        marks = analysis.picture.marks(rows[source.name])
        return source.name, draw(analysis.picture.backdrop(source), marks, longest_px)

    for done, (name, overlay) in enumerate(in_parallel(picture, sources[:_REPORT_PICTURES])):
        progress(done / min(len(sources), _REPORT_PICTURES))
        drawn[name] = overlay
    return drawn


def figures_as_fields(figures: Sequence[Figure], no_total: str | None) -> dict[str, Any]:
    return {
        "headings": {f.key: Heading(label=f.label, unit=f.unit) for f in figures},
        "total": None if no_total else {f.key: f.value for f in figures},
        "intervals": {f.key: f.interval for f in figures if f.interval and not no_total},
    }


def learn(
    analysis: Analysis,
    action: Action,
    parameters: Parameters,
    sources: Sequence[Input],
    folder: Path,
    progress: Progress,
) -> Summary:
    """Train or evaluate. One bad input stops it, as a model must not quietly learn from less."""
    known = []
    for source in sources:
        with prefix_errors(source.name):
            checksum = running.checked(analysis, source, within(progress, 0, 0))
        known.append(replace(source, sha256=checksum))
    files = [FileSummary(file=s.name, sha256=s.sha256, error=None, figures={}) for s in known]
    folder.mkdir(parents=True, exist_ok=True)
    keep, progress = action == "train", within(progress, 0, 0.99)
    findings = analysis.learning.learn(known, parameters, keep, folder, progress)
    return _publish(analysis, action, parameters, findings, files, None, {}, folder)


def _publish(
    analysis: Analysis,
    action: Action,
    parameters: Parameters,
    findings: Findings,
    files: list[FileSummary],
    no_total: str | None,
    drawn: Mapping[str, Overlay],
    folder: Path,
) -> Summary:
    summary = Summary(
        kind=analysis.kind,
        version=__version__,
        parameters=parameters.model_dump(),
        models=[model.record() for model in findings.models],
        **figures_as_fields(findings.figures, no_total),
        no_total=no_total,
        notes=findings.notes,
        details=[as_detail(title, rows) for title, rows in findings.details.items()],
        plots=findings.plots,
        files=files,
        outputs=[*sorted(file.name for file in folder.iterdir()), "summary.json", "report.html"],
    )
    write_report(analysis, action, summary, drawn, folder)
    return summary


def _why_no_total(sources: Sequence[Input], outcome: running.Outcome) -> str | None:
    if outcome.errors:
        return (
            "There is no total, because a total without the refused files would mislead. "
            "Put them right or leave them out, and run the analysis again."
        )
    seen: dict[str, str] = {}
    for source in sources:
        if (first := seen.setdefault(outcome.checksums[source.name], source.name)) != source.name:
            return f"There is no total, because {source.name} is a copy of {first}. Leave one out."
    return None
