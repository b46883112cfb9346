"""Compare a study's treatment groups, and export that."""

from base64 import b64encode
from typing import TYPE_CHECKING, Any, Literal

from flask import Response, abort, render_template
from pydantic import Field

from server import access
from server.api import schemas
from server.api.schemas import ById, Reply
from server.series import Series, chosen, series_of
from workers.catalogue import ANALYSES
from workers.store.tables import Study, utc_now

if TYPE_CHECKING:
    from server.comparing import Compared

api = schemas.blueprint("comparisons")


class Wanted(schemas.Request):
    kind: schemas.Kind = "follicles"
    series: schemas.Text = Field("", description="Results of different models are never pooled.")
    figure: schemas.Text = Field("", description="A key of the summaries' totals.")
    reference: schemas.Text = Field("", description="The group that the others are compared with.")


class Export(Wanted):
    format: Literal["json", "csv", "xlsx", "html", "png"] = "json"


def shown(compared: "Compared", series: Series, kind: str) -> dict[str, Any]:
    """What the page and the report both show."""
    from workers.formats.tables import as_detail

    samples = compared.samples[["sample", "subject", "group", "checked", "value", "job"]]
    tables = {"Groups": compared.groups, "Differences": compared.differences, "Samples": samples}
    details = {title: as_detail(title, rows, 5) for title, rows in tables.items()}
    return {"compared": compared, "tables": details, "series": series, "analysis": ANALYSES[kind]}


@api.get("/studies/<int:id>/comparison", responses={200: None})
def export_comparison(path: ById, query: Export) -> Reply:
    """Get the groups' figures and tests: as JSON, CSV, Excel, a plot, or a printable report."""
    from server import comparing
    from workers.formats.tables import as_csv

    study = access.get(Study, path.id)
    every = series_of(study, query.kind)
    series = chosen(every, query.series) or abort(404, "The study has no such finished analysis.")
    compared = comparing.compare(ANALYSES[query.kind], series, query.figure, query.reference)
    name, values = (
        f"study-{study.id}-{query.kind}.{query.format}",
        shown(compared, series, query.kind),
    )
    match query.format:
        case "csv":
            return schemas.attachment(as_csv(compared.samples).encode(), name)
        case "xlsx":
            return schemas.attachment(comparing.as_workbook(compared), name)
        case "png":
            return Response(comparing.as_png(compared), mimetype="image/png")
        case "html":
            plot = f"data:image/png;base64,{b64encode(comparing.as_png(compared)).decode()}"
            page = render_template(
                "study_report.html", study=study, plot=plot, now=utc_now(), **values
            )
            return schemas.attachment(page.encode(), name)
    return {
        "figure": compared.figure,
        "series": [
            {"key": each.key, "title": each.title, "chosen": each is series} for each in every
        ],
        "notes": compared.notes,
        "methods": compared.methods,
        **{
            title.lower(): [dict(zip(table.columns, row, strict=True)) for row in table.rows]
            for title, table in values["tables"].items()
        },
    }
