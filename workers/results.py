"""Finish an analysis: its summary, and the folder of tables and report that people keep."""

from collections.abc import Sequence
from pathlib import Path

from workers import __version__
from workers.analysis import Analysis, Input, Progress, Tables
from workers.formats.overlays import Overlay, draw
from workers.formats.report import write_report
from workers.formats.summary import FileSummary, Heading, Summary
from workers.formats.tables import write_csv
from workers.parameters import Parameters
from workers.pipeline import Outcome

_REPORT_PICTURES = 48


def finish(
    analysis: Analysis,
    parameters: Parameters,
    sources: Sequence[Input],
    outcome: Outcome,
    folder: Path,
    progress: Progress,
) -> Summary:
    """Write the results. An input with an error gives no rows, and then there is no total."""
    good = [source for source in sources if source.name not in outcome.errors]
    rank = {source.name: index for index, source in enumerate(good)}
    tables = {
        name: rows[rows["file"].isin(rank)].sort_values(
            "file", key=lambda names: names.map(rank), kind="stable"
        )
        for name, rows in outcome.tables.items()
    }
    by_file = _by_file(tables, list(rank))
    files: list[FileSummary] = []
    for source in sources:
        progress(len(files) / len(sources) / 2)
        own = by_file.get(source.name)
        figures = analysis.summary.summarise(own, parameters) if own else []
        files.append(
            FileSummary(
                file=source.name,
                sha256=outcome.checksums.get(source.name),
                error=outcome.errors.get(source.name),
                figures={figure.key: figure.value for figure in figures},
            )
        )
    figures = analysis.summary.summarise(tables, parameters)
    whole = not outcome.errors
    summary = Summary(
        kind=analysis.kind,
        version=__version__,
        parameters=parameters.model_dump(),
        models=[model.record() for model in analysis.engine.models(parameters)],
        headings={figure.key: Heading(label=figure.label, unit=figure.unit) for figure in figures},
        total={figure.key: figure.value for figure in figures} if whole else None,
        intervals={figure.key: figure.interval for figure in figures if figure.interval and whole},
        notes=analysis.summary.notes(tables, parameters) if good else [],
        files=files,
    )

    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        write_csv(rows, folder / f"{name}.csv")
    (folder / "summary.json").write_text(summary.model_dump_json(indent=2) + "\n", "utf-8")
    pictures: dict[str, Overlay] = {}
    for source in good[:_REPORT_PICTURES]:
        progress(0.5 + len(pictures) / len(good) / 2)
        marks = analysis.picture.marks(by_file[source.name])
        pictures[source.name] = draw(analysis.picture.backdrop(source), marks)
    write_report(analysis, summary, pictures, folder / "report.html")
    return summary


def _by_file(tables: Tables, names: Sequence[str]) -> dict[str, Tables]:
    places = {table: rows.groupby("file").indices for table, rows in tables.items()}
    return {
        name: {table: rows.iloc[places[table].get(name, [])] for table, rows in tables.items()}
        for name in names
    }
