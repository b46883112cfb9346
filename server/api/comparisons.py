"""Compare a study's treatment groups, and export that."""

from typing import Any, Literal

from flask import Response, abort, render_template
from pydantic import Field

from server.api import schemas
from server.api.schemas import ById, Reply
from server.auth import access
from server.results import comparing, comparison_files
from server.results.series import Series, find_series, kinds_of, left_out, series_of
from workers.catalogue import ANALYSES
from workers.reports.report import inline
from workers.reports.tables import as_detail
from workers.store.tables import Study, utc_now

api = schemas.blueprint("comparisons")


class ComparisonQuery(schemas.Request):
    kind: schemas.Kind = "follicles"
    series: schemas.Text = Field("", description="A key from `series`. By default, the largest.")
    figure: schemas.Text = Field("", description="The key of a figure in a summary's `total`.")
    reference: schemas.Text = Field("", description="The group that the others are compared with.")
    paired: bool = Field(False, description="Pair samples with the same subject across groups.")


class Export(ComparisonQuery):
    format: Literal["json", "csv", "xlsx", "html", "png"] = "json"


def template_values(
    compared: comparing.Comparison, series: Series, most: int | None = None
) -> dict[str, Any]:
    """What the page and the report both show, with at most `most` samples in the table."""
    samples = compared.samples[["sample", "subject", "group", "checked", "value", "job"]][:most]
    tables = {"Groups": compared.groups, "Differences": compared.differences, "Samples": samples}
    details = {title: as_detail(title, rows, 5) for title, rows in tables.items()}
    analysis = ANALYSES[series.kind]
    return {"compared": compared, "tables": details, "series": series, "analysis": analysis}


@api.get("/studies/<int:id>/comparison", responses={200: None})
def export_comparison(path: ById, query: Export) -> Reply:
    """Get the groups' figures and tests: as JSON, CSV, Excel, a plot, or a printable report."""
    study = access.get(Study, path.id)
    every = series_of(study, query.kind)
    if not (series := find_series(every, query.series)):
        return _nothing_to_compare(study, query, has_others=bool(every))
    compared = comparing.compare(series, query.figure, query.reference, query.paired)
    name = f"study-{study.id}-{query.kind}.{query.format}"
    match query.format:
        case "csv":
            return schemas.attachment(comparison_files.as_csv(compared), name)
        case "xlsx":
            return schemas.attachment(comparison_files.as_workbook(compared), name)
        case "png":
            return Response(comparison_files.as_png(compared), mimetype="image/png")
        case "html":
            values = {"study": study, "plot": inline(comparison_files.as_png(compared), "png")}
            values |= template_values(compared, series)
            page = render_template("study_report.html", now=utc_now(), **values)
            return schemas.attachment(page.encode(), name)
    listed = [{"key": s.key, "title": s.title, "chosen": s is series} for s in every]
    tables = {
        title.lower(): [dict(zip(table.columns, row, strict=True)) for row in table.rows]
        for title, table in template_values(compared, series)["tables"].items()
    }
    texts = {"figure": compared.figure, "notes": compared.notes, "methods": compared.methods}
    absent = [sample._asdict() for sample in compared.left_out]
    return schemas.large_reply(texts | {"series": listed} | tables | {"left_out": absent})


def _nothing_to_compare(study: Study, query: Export, has_others: bool) -> Reply:
    if has_others or query.kind not in kinds_of(study):
        abort(404, "The study has no such finished analysis.")
    absent = left_out(study, query.kind, None)
    if query.format != "json":
        reasons = " ".join(f"{sample.sample}: {sample.reason}" for sample in absent[:20])
        abort(404, f"No sample has a current result. {reasons}")
    empty: dict[str, Any] = {"figure": "", "methods": "", "notes": [], "series": [], "groups": []}
    return empty | {"differences": [], "samples": [], "left_out": [s._asdict() for s in absent]}
