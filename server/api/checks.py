"""Guided checks of follicle counts, one for each treatment group."""

from typing import Any

import numpy as np
from flask import abort
from pydantic import Field
from sqlalchemy import delete, select

from server.api import schemas
from server.api.schemas import ById, Reply, reply
from server.auth import access, audit
from server.context import lab, reader, user
from server.results import reviewed
from server.results.checks import answered, applied_checks, is_valid, rows_key, slide_key
from server.results.series import find_series, series_of
from workers.core.species import SPECIES
from workers.follicles import checking
from workers.follicles.correction import GroupEstimate, group_estimates
from workers.store.contents import group_spelling
from workers.store.current_results import why_not_current, with_newest
from workers.store.tables import GroupCheck, Job, JobInput, Sample, Study

api = schemas.blueprint("checks")


class NewCheck(schemas.Request):
    group: schemas.Text = Field("", description="The treatment group.")
    series: schemas.Text = ""
    detections: int = Field(100, ge=20, le=2000)
    fields: int = Field(40, ge=10, le=2000)


class CheckRecord(schemas.Record):
    study_id: int
    treatment_group: str
    detections: int
    detections_left: int
    fields: int
    fields_left: int
    estimates: dict[str, GroupEstimate] = Field(
        description="For the whole group. Empty until every detection and field is answered."
    )
    applies_to: list[str] = Field(description="The samples that it corrects, or will correct.")
    not_used: list[str] = Field(description="A sentence for each sample that it no longer covers.")


def _coverage(stored: GroupCheck) -> tuple[list[Job], list[str]]:
    """The current results that the check corrects, and a reason for each sample it does not."""
    if not is_valid(stored):
        return [], ["It has lapsed, because one of its samples was deleted or changed group."]
    samples = select(Sample).where(Sample.id.in_(map(int, stored.covers))).order_by(Sample.id)
    newest = reader().execute(with_newest(samples, "follicles")).all()
    jobs = [job for _, job in newest if job and not why_not_current(job)]
    summaries = dict(zip(jobs, reviewed.summaries(jobs), strict=True))
    applied = applied_checks(jobs)
    covered, reasons = [], []
    for sample, job in newest:
        if job not in summaries:
            reasons.append(f"{sample.name} has no current result.")
        elif rows_key(job) != stored.covers[str(sample.id)]:
            reasons.append(f"{sample.name} has been analysed with other slides or settings since.")
        elif summaries[job].checked == "fully reviewed":
            reasons.append(f"{sample.name} is fully reviewed, and keeps its own count.")
        elif job.id in applied and applied[job.id].id > stored.id:
            reasons.append(f"{sample.name} is corrected by a newer check.")
        else:
            covered.append(job)
    return covered, reasons


def check_record(stored: GroupCheck) -> CheckRecord:
    check, _ = answered(stored)
    jobs, reasons = _coverage(stored)
    estimates = {}
    if check.answers.is_complete:
        tissue = None if reasons else checking.tally(reviewed.rows_of_each(jobs))
        estimates = group_estimates(check, tissue)
    return CheckRecord(
        id=stored.id,
        study_id=stored.study_id,
        treatment_group=stored.treatment_group,
        detections=len(check.drawn.detections),
        detections_left=check.answers.stages.count(None),
        fields=len(check.drawn.fields),
        fields_left=check.answers.missed.count(None),
        estimates=estimates,
        applies_to=[job.sample.name for job in jobs if job.sample],
        not_used=reasons,
    )


def slides_of(stored: GroupCheck) -> dict[str, tuple[Job, JobInput]]:
    query = select(Job).filter_by(kind="follicles", state="done").order_by(Job.id)
    ended = reader().scalars(query.where(Job.sample_id.in_(map(int, stored.covers))))
    jobs = [job for job in ended if stored.covers[str(job.sample_id)] == rows_key(job)]
    if not is_valid(stored) or len({job.sample_id for job in jobs}) < len(stored.covers):
        abort(
            409, "A result that this check drew from is gone, or in another group. Start a new one."
        )
    return {slide_key(job, slide): (job, slide) for job in jobs for slide in job.inputs}


@api.post("/studies/<int:id>/checks", responses={201: CheckRecord})
def start_check(path: ById, body: NewCheck) -> Reply:
    """Draw random detections and fields from the current counts of a group's samples."""
    study = access.get(Study, path.id)
    body.group = group_spelling(reader(), study.id, body.group)
    series = find_series(series_of(study, "follicles"), body.series)
    if not (jobs := series.jobs(Sample.treatment_group == body.group) if series else []):
        abort(422, "The group has no finished follicle count. Analyse its slides first.")
    slides = {slide_key(j, slide): reviewed.rows_of(j, slide) for j in jobs for slide in j.inputs}
    primordial_um = SPECIES[jobs[0].parameters["species"]].primordial_diameter_um
    wanted = body.detections, body.fields
    drawn = checking.draw(slides, primordial_um, wanted, np.random.default_rng())
    if not drawn.fields:
        abort(422, "Every section is excluded, so there is nothing to check.")
    stored = GroupCheck(
        study_id=study.id,
        user_id=user().id,
        treatment_group=body.group,
        covers={str(job.sample_id): rows_key(job) for job in jobs},
        drawn=drawn.model_dump(),
    )
    with lab().database.write() as session:
        session.add(stored)
        audit.record(session, f"began a check of the group {body.group!r} in", study)
    return reply(check_record(stored), 201)


@api.get("/checks/<int:id>", responses={200: CheckRecord})
def get_check(path: ById) -> Reply:
    """Get how many answers a check still needs and, once it has them all, its estimates."""
    return reply(check_record(access.get(GroupCheck, path.id)))


@api.get("/checks/<int:id>/cards", responses={200: None})
def check_cards(path: ById) -> Reply:
    """List the unanswered detections and fields, without names or groups. Answer with reviews."""
    return unanswered(access.get(GroupCheck, path.id))


def unanswered(stored: GroupCheck) -> dict[str, Any]:
    check, _ = answered(stored)
    slides = slides_of(stored)

    def ids(slide: str) -> dict[str, Any]:
        return {"job": slides[slide][0].id, "input_id": slides[slide][1].id}

    cards = [
        ids(drawn.slide) | drawn.model_dump(include={"x", "y", "size"}) | {"views": ["plain"]}
        for drawn, stage in zip(check.drawn.detections, check.answers.stages, strict=True)
        if stage is None
    ]
    fields = [
        ids(drawn.slide) | {"path": drawn.corners}
        for drawn, missed in zip(check.drawn.fields, check.answers.missed, strict=True)
        if missed is None
    ]
    return {"cards": cards, "count": len(cards), "fields": fields}


@api.delete("/checks/<int:id>", responses={204: None})
def remove_check(path: ById) -> Reply:
    """Delete a check. Its answers stay, as reviews."""
    stored = access.get(GroupCheck, path.id)
    with lab().database.write() as session:
        session.execute(delete(GroupCheck).where(GroupCheck.id == stored.id))
        action = f"deleted the check of the group {stored.treatment_group!r} in"
        audit.record(session, action, stored.study)
    return "", 204
