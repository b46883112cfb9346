"""The crops that a gallery shows for review."""

import zlib
from collections.abc import Mapping, Sequence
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
from workers.core.analysis import Tables
from workers.store.tables import Job, JobInput, Study

api = schemas.blueprint("cards")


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
        if any(job.study_id != study.id or ANALYSES[job.kind].moving for job in jobs):
            abort(404, "The study has no such result with crops.")
        return [job for job in jobs if reviewed.is_reviewable(job)]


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
    rows = ANALYSES[job.kind].reviewing.cards(tables).assign(job=job.id)
    if query.label and not query.blind:
        return rows[rows["label"] == query.label]
    name = user().name
    return rows[[not (isinstance(said, dict) and name in said) for said in rows["said"]]]


def _as_verdict(job: Job, row: Mapping[Any, Any]) -> str:
    """What a person says who accepts the card as it stands."""
    model = (job.summary or {})["models"][0]
    if not model.get("multi_label") or row["label"] != "abnormal":
        return str(row["label"])
    return "; ".join(sorted(set(str(row["defects"]).split("; ")) & set(model["classes"])))


def card(job: Job, used: JobInput, row: Mapping[Any, Any], is_blind: bool) -> dict[str, Any]:
    picture = ANALYSES[job.kind].picture
    found = {"job": job.id, "input_id": used.id, **{name: row[name] for name in ("x", "y", "size")}}
    found["crop"] = picture.crop_query(row, not is_blind)
    if is_blind:
        return found
    sample, said = job.sample, row["said"] if isinstance(row["said"], dict) else {}
    where = [sample.name, sample.treatment_group] if sample else []
    return found | {
        "label": "removed" if row["rejected"] else row["label"],
        "agreed": _as_verdict(job, row),
        "text": picture.describe(row),
        "where": " · ".join(filter(None, [*where, used.name])),
        "said": said,
    }
