"""Build a result from rows and reviews: its figures, tables, plots and report.

There is one way to do that. The model's own result is what `build` gives with no reviews.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Generic, TypeVar

from workers import __version__
from workers.core.analysis import Action, Analysis, AnyAnalysis
from workers.core.data import Findings, Finished, Input, Setup, Tables, Writer
from workers.core.interfaces import Correction
from workers.core.parameters import Parameters
from workers.core.progress import Progress, unwatched
from workers.core.reviews import Reviews, ReviewStatus
from workers.core.summary import FileSummary, Heading, Summary
from workers.core.tables import by_file, in_order, join
from workers.core.threads import in_parallel
from workers.pipeline.running import Outcome
from workers.reports.overlays import LONGEST_PX, Overlay, draw
from workers.reports.report import report_html
from workers.reports.tables import as_detail, csv_file

P = TypeVar("P", bound=Parameters)

REPORT = "report.html"
_REPORT_PICTURES, _SMALL_PICTURE_PX = 48, 800


@dataclass(frozen=True)
class Predictions(Generic[P]):
    """All that an analysis found, before any review. A server stores this."""

    setup: Setup[P]
    files: Sequence[FileSummary]
    """Every input, also those that were refused. Figures that are already known are kept."""
    sources: Sequence[Input]
    """The inputs that gave rows."""
    tables: Tables
    no_total: str | None
    folder: Path
    """Where the files of a fitted model are."""
    fit_notes: Sequence[str] = ()
    version: str = __version__


@dataclass(frozen=True)
class Result:
    summary: Summary
    tables: Tables
    """The rows of its CSV files."""
    files: Mapping[str, Writer]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, writer in self.files.items():
            (folder / name).write_bytes(writer())


def conclude(
    analysis: Analysis[P], parameters: P, sources: Sequence[Input], outcome: Outcome, folder: Path
) -> tuple[Predictions[P], Tables]:
    """Let the engine finish its work. Also returns the tables that this changed."""
    sources = [replace(each, calibration=outcome.calibrations.get(each.name)) for each in sources]
    files = [
        FileSummary(
            file=source.name,
            sha256=outcome.checksums.get(source.name),
            error=outcome.errors.get(source.name),
            figures={},
            calibration=source.calibration,
        )
        for source in sources
    ]
    sources = [source for source in sources if source.name not in outcome.errors]
    tables, no_total = in_order(outcome.tables, [s.name for s in sources]), _why_no_total(files)
    folder.mkdir(parents=True, exist_ok=True)
    finished = Finished(sources, tables, tables, not no_total, folder)
    conclusion = analysis.engine.conclude(finished, parameters)
    changed = join({n: analysis.tables[n] for n in conclusion.changed}, [conclusion.changed])
    models = [model.record() for model in analysis.engine.models(parameters)]
    setup, notes = Setup(parameters, models + conclusion.models), conclusion.fit_notes
    return Predictions(setup, files, sources, tables | changed, no_total, folder, notes), changed


def build(
    analysis: Analysis[P],
    predictions: Predictions[P],
    reviews: Reviews | None = None,
    correction: Correction | None = None,
    progress: Progress = unwatched,
) -> Result:
    """The result, with any reviews applied and any guided check's correction added."""
    setup, sources, summariser = predictions.setup, predictions.sources, analysis.summariser
    tables = marked = predictions.tables
    status: ReviewStatus = "unchecked"
    if reviews or correction:
        marked = analysis.reviewing.apply(tables, reviews or {}, setup)
        tables = {n: t[~t["rejected"]] if "rejected" in t else t for n, t in marked.items()}
        status = analysis.reviewing.status(marked)

    findings, is_complete = Findings(summariser.figures(tables, setup)), not predictions.no_total
    if sources:
        fit = predictions.folder, predictions.fit_notes
        finished = Finished(sources, tables, predictions.tables, is_complete, *fit)
        findings += summariser.findings(finished, setup)
    if reviews:
        findings += analysis.reviewing.findings(tables)
    if correction and is_complete and status != "fully reviewed":
        findings, status = (
            correction.findings(findings.figures, marked) + findings,
            "sample-checked",
        )

    exported = {
        name: rows.filter(["file", *analysis.tables[name], "reviewed", "predicted"])
        for name, rows in summariser.exported(tables).items()
    }
    fitted = (predictions.folder / name for name in analysis.fitted_files)
    findings.files |= {path.name: path.read_bytes for path in fitted if path.exists()}
    findings.files |= {f"{name}.csv": partial(csv_file, rows) for name, rows in exported.items()}
    files = _with_figures(analysis, predictions, tables, reviews or {}, progress)
    summary = summary_of(analysis.kind, replace(predictions, files=files), findings, status)
    pictures = partial(_pictures, analysis, sources, tables, progress)
    return Result(summary, exported, with_report(analysis, "analyse", summary, findings, pictures))


def summary_of(
    kind: str, predictions: Predictions[P], findings: Findings, status: ReviewStatus = "unchecked"
) -> Summary:
    totals = [] if predictions.no_total else findings.figures
    return Summary(
        kind=kind,
        version=predictions.version,
        parameters=predictions.setup.parameters.model_dump(),
        models=list(predictions.setup.models),
        headings={f.key: Heading(label=f.label, unit=f.unit) for f in findings.figures},
        total=None if predictions.no_total else {f.key: f.value for f in totals},
        no_total=predictions.no_total,
        checked=status,
        intervals={f.key: f.interval for f in totals if f.interval},
        shared_errors={f.key: f.shared_error for f in totals if f.shared_error is not None},
        notes=findings.notes,
        fit_notes=list(predictions.fit_notes),
        details=[as_detail(title, rows) for title, rows in findings.details.items()],
        plots=findings.plots,
        files=list(predictions.files),
        outputs=[*sorted(findings.files), "summary.json", REPORT],
    )


def with_report(
    analysis: AnyAnalysis,
    action: Action,
    summary: Summary,
    findings: Findings,
    pictures: Callable[[], dict[str, Overlay]] = dict,
) -> dict[str, Writer]:
    """The findings' files, and the two that every result has. A plot is drawn only once."""
    files: dict[str, Writer] = {
        name: cache(writer) if name in summary.plots else writer
        for name, writer in findings.files.items()
    }
    return files | {
        "summary.json": lambda: f"{summary.model_dump_json(indent=2)}\n".encode(),
        REPORT: lambda: report_html(analysis, action, summary, pictures(), files),
    }


def _with_figures(
    analysis: Analysis[P],
    predictions: Predictions[P],
    tables: Tables,
    reviews: Reviews,
    progress: Progress,
) -> list[FileSummary]:
    files = {file.file: file for file in predictions.files}
    names = [
        n for n, file in files.items() if not file.error and (n in reviews or not file.figures)
    ]
    for done, (name, rows) in enumerate(by_file(tables, names).items()):
        progress(done / len(names) / 2)
        figures = analysis.summariser.figures(rows, predictions.setup)
        files[name] = files[name].model_copy(update={"figures": {f.key: f.value for f in figures}})
    return list(files.values())


def _pictures(
    analysis: Analysis[P], sources: Sequence[Input], tables: Tables, progress: Progress
) -> dict[str, Overlay]:
    """The result drawn on its first inputs, but for those whose file is no longer there."""
    shown = [source for source in sources if not source.problem][:_REPORT_PICTURES]
    rows = by_file(tables, [source.name for source in shown])
    longest_px, drawn = LONGEST_PX if len(shown) <= 4 else _SMALL_PICTURE_PX, {}

    def picture(source: Input) -> Overlay:
        marks = analysis.picture.marks(rows[source.name])
        return draw(analysis.picture.backdrop(source), marks, longest_px)

    for source, overlay in zip(shown, in_parallel(picture, shown), strict=True):
        drawn[source.name] = overlay
        progress((1 + len(drawn) / len(shown)) / 2)
    return drawn


def _why_no_total(files: Sequence[FileSummary]) -> str | None:
    if any(file.error for file in files):
        return (
            "There is no total, because a total without the refused files would mislead. "
            "Put them right or leave them out, and run the analysis again."
        )
    seen: dict[str | None, str] = {}
    for file in files:
        if (first := seen.setdefault(file.sha256, file.file)) != file.file:
            return f"There is no total, because {file.file} is a copy of {first}. Leave one out."
    return None
