"""The crops that a gallery shows for review."""

import zlib
from collections.abc import Sequence
from typing import Any

import pandas as pd
from flask import abort
from pydantic import Field
from sqlalchemy import select

from server.api import schemas
from server.api.schemas import ById, Reply
from server.auth import access
from server.context import reader, user
from server.results import reviewed
from server.results.series import chosen, series_of
from workers.catalogue import ANALYSES
from workers.core.data import Tables
from workers.core.interfaces import Gallery, Row
from workers.store.tables import Job, JobInput, Study

api = schemas.blueprint("galleries")


class Wanted(schemas.Request):
    job: schemas.Id | None = Field(None, description="One job. Otherwise, the study's of a `kind`.")
    kind: schemas.Kind = "morphology"
    series: schemas.Text = ""
    label: schemas.Text = Field(
        "", description="One class. Otherwise, all that you have not reviewed."
    )
    blind: bool = Field(False, description="Shuffled, and with no name, group or label.")
    limit: int = Field(120, ge=1, le=5000)

    def jobs(self, study: Study, most: int | None = None) -> list[Job]:
        jobs: Sequence[Job]
        if self.job:
            jobs = [access.get(Job, self.job)]
        else:
            series = chosen(series_of(study, self.kind), self.series)
            jobs = series.jobs(most=most) if series else []
        if any(job.study_id != study.id for job in jobs):
            abort(404, "The study has no such result.")
        return [job for job in jobs if gallery_of(job) and reviewed.is_reviewable(job)]


def gallery_of(job: Job) -> Gallery[Any]:
    return ANALYSES[job.kind].gallery or abort(404, "This kind of result has no crops.")


@api.get("/studies/<int:id>/cards", responses={200: None})
def list_cards(path: ById, query: Wanted) -> Reply:
    """List follicles or cells to review, the most uncertain first."""
    jobs = {job.id: job for job in query.jobs(access.get(Study, path.id))}
    if not jobs:
        return {"cards": [], "count": 0}
    every = zip(jobs.values(), reviewed.rows_of_each([*jobs.values()]), strict=True)
    rows = pd.concat([_rows(*each, query) for each in every], ignore_index=True)
    order = rows["confidence"].fillna(2)
    if query.blind:
        order = pd.util.hash_pandas_object(
            rows[["job", "x", "y"]] + zlib.crc32(user().name.encode()), False
        )
    first = rows.loc[order.sort_values(kind="stable").index[: query.limit]].to_dict("records")
    used = select(JobInput).where(JobInput.job_id.in_({row["job"] for row in first}))
    inputs = {(each.job_id, each.name): each for each in reader().scalars(used)}
    cards = [card(jobs[r["job"]], inputs[r["job"], r["file"]], r, query.blind) for r in first]
    return {"cards": cards, "count": len(rows)}


def _rows(job: Job, tables: Tables, query: Wanted) -> pd.DataFrame:
    rows = gallery_of(job).cards(tables, reviewed.setup_of(job)).assign(job=job.id)
    if query.label and not query.blind:
        return rows[rows["label"] == query.label]
    name = user().name
    return rows[[not (isinstance(said, dict) and name in said) for said in rows["said"]]]


def card(job: Job, used: JobInput, row: Row, is_blind: bool) -> dict[str, Any]:
    place = {"job": job.id, "input_id": used.id, **{name: row[name] for name in ("x", "y", "size")}}
    if is_blind:
        return place | {"views": ["plain"]}
    sample, said = job.sample, row["said"] if isinstance(row["said"], dict) else {}
    where = [sample.name, sample.treatment_group] if sample else []
    return place | {
        "views": gallery_of(job).views(row),
        "label": "removed" if row["rejected"] else row["label"],
        "agreed": row["agreed"],
        "text": gallery_of(job).describe(row),
        "where": " · ".join(filter(None, [*where, used.name])),
        "said": said,
    }
