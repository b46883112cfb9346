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
from server.results.series import find_series, series_of
from workers.catalogue import ANALYSES
from workers.core.data import Tables
from workers.core.interfaces import Gallery, Row
from workers.store.tables import Job, JobInput, Study

api = schemas.blueprint("galleries")


class GalleryQuery(schemas.Request):
    job: schemas.Id | None = Field(None, description="By default, all current results of `kind`.")
    kind: schemas.Kind = "morphology"
    series: schemas.Text = ""
    label: schemas.Text = Field(
        "", description="List this class. By default, list all objects that you have not reviewed."
    )
    blind: bool = Field(False, description="Shuffle, and hide names, groups and labels.")
    limit: int = Field(120, ge=1, le=5000)

    def jobs(self, study: Study, most: int | None = None) -> list[Job]:
        jobs: Sequence[Job]
        if self.job:
            jobs = [access.get(Job, self.job)]
        else:
            series = find_series(series_of(study, self.kind), self.series)
            jobs = series.jobs(most=most) if series else []
        if any(job.study_id != study.id for job in jobs):
            abort(404, "The study has no such result.")
        return [job for job in jobs if gallery_of(job) and reviewed.is_reviewable(job)]


def gallery_of(job: Job) -> Gallery[Any]:
    return ANALYSES[job.kind].gallery or abort(404, "This kind of result has no crops.")


@api.get("/studies/<int:id>/cards", responses={200: None})
def list_cards(path: ById, query: GalleryQuery) -> Reply:
    """List follicles or cells to review, the most uncertain first."""
    jobs = {job.id: job for job in query.jobs(access.get(Study, path.id))}
    if not jobs:
        return {"cards": [], "count": 0}
    reviewed_rows = zip(jobs.values(), reviewed.rows_of_each([*jobs.values()]), strict=True)
    rows = pd.concat([_rows(job, t, query) for job, t in reviewed_rows], ignore_index=True)
    order = rows["confidence"].fillna(2)
    if query.blind:
        seed = zlib.crc32(user().name.encode())  # each reviewer gets a fixed order of their own
        order = pd.util.hash_pandas_object(rows[["job", "x", "y"]] + seed, index=False)
    first = rows.loc[order.sort_values(kind="stable").index[: query.limit]].to_dict("records")
    of_jobs = select(JobInput).where(JobInput.job_id.in_({row["job"] for row in first}))
    inputs = {(i.job_id, i.name): i for i in reader().scalars(of_jobs)}
    cards = [_card(jobs[r["job"]], inputs[r["job"], r["file"]], r, query.blind) for r in first]
    return {"cards": cards, "count": len(rows)}


def _rows(job: Job, tables: Tables, query: GalleryQuery) -> pd.DataFrame:
    rows = gallery_of(job).cards(tables, reviewed.setup_of(job)).assign(job=job.id)
    if query.label and not query.blind:
        return rows[rows["label"] == query.label]
    name = user().name
    return rows[[not (isinstance(said, dict) and name in said) for said in rows["said"]]]


def _card(job: Job, source: JobInput, row: Row, is_blind: bool) -> dict[str, Any]:
    place = {
        "job": job.id,
        "input_id": source.id,
        **{name: row[name] for name in ("x", "y", "size")},
    }
    if is_blind:
        return place | {"views": ["plain"]}
    sample, said = job.sample, row["said"] if isinstance(row["said"], dict) else {}
    where = [sample.name, sample.treatment_group] if sample else []
    return place | {
        "views": gallery_of(job).views(row),
        "label": "removed" if row["rejected"] else row["label"],
        "agreed": row["agreed"],
        "text": gallery_of(job).describe(row),
        "where": " · ".join(filter(None, [*where, source.name])),
        "said": said,
    }
