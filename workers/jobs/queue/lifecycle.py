"""Create, cancel and end a job. Each function works inside its caller's transaction."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from sqlalchemy import ColumnElement, Table, delete, func, insert, literal, select, update
from sqlalchemy.orm import Session

from workers.catalogue import ANALYSES, TRAINING_QUEUE
from workers.core.data import Piece
from workers.core.parameters import Parameters
from workers.core.progress import FINISHING, PLANNING, RUNNING
from workers.core.threads import batches
from workers.store import current_results
from workers.store.disk import Disk
from workers.store.tables import (
    RESULTS,
    UNFINISHED,
    File,
    Job,
    JobInput,
    Part,
    Sample,
    State,
    StoredReview,
    utc_now,
)


def create(session: Session, job: Job, reused: Mapping[str, JobInput] | None = None) -> str:
    """Store a new job with its first parts, and return the name of their queue.

    `reused` maps an input's name to a finished input, whose rows are copied instead of computed.
    The caller holds the lock of the job's sample.
    """
    job.priority, job.created_at, job.summary = int(job.night is not None), utc_now(), None
    session.add(job)
    session.flush()
    analysis = ANALYSES[job.kind]
    if job.sample_id:
        current_results.refresh(session, job.sample_id)
    if job.action != "analyse":
        session.add(Part(job_id=job.id, queue=TRAINING_QUEUE, step="learn", pieces=[], weight=1))
        return TRAINING_QUEUE
    for job_input in job.inputs:
        if earlier := (reused or {}).get(job_input.name):
            job_input.sha256, job_input.calibration = earlier.sha256, earlier.calibration
            job_input.arithmetic = earlier.arithmetic
            for table in (RESULTS[name] for name in analysis.tables):
                its_rows = (table.c.job_id == earlier.job_id) & (table.c.file == earlier.name)
                copy_rows(session, table, its_rows, job_id=job.id, file=job_input.name)
    names = [job_input.name for job_input in job.inputs if not job_input.sha256]
    shared = {"job_id": job.id, "queue": analysis.queue}
    for batch in batches(names, analysis.pieces_per_part):
        pieces: list[tuple[str, Piece]] = [(name, {}) for name in batch]
        weight = PLANNING * len(batch) / len(names)
        session.add(Part(step="plan", pieces=pieces, weight=weight, **shared))
    session.add(Part(step="finish", pieces=[], weight=FINISHING, **shared))
    return analysis.queue


def claim_reviews(session: Session, file: File, kind: str, sha256: str) -> None:
    """Attach to this file the study's reviews of the same content whose file was removed."""
    study_id = select(Sample.study_id).filter_by(id=file.sample_id).scalar_subquery()
    in_study = StoredReview.sample_id.in_(select(Sample.id).filter_by(study_id=study_id))
    orphans = update(StoredReview).filter_by(file_id=None, kind=kind, sha256=sha256).where(in_study)
    session.execute(orphans.values(file_id=file.id, sample_id=file.sample_id))


def copy_rows(session: Session, table: Table, chosen: ColumnElement[bool], **new: object) -> None:
    """Copy result rows within the database, with a new value in any column that `new` names."""
    columns = [column for column in table.c if column.name != "id"]
    values = (literal(new[c.name], c.type) if c.name in new else c for c in columns)
    rows = select(*values).where(chosen).order_by(table.c.id)
    session.execute(insert(table).from_select(columns, rows))


def parameters_of(session: Session, disk: Disk, job: Job) -> Parameters:
    def find_model(name: str) -> Path:
        return disk.model(name, session.scalar(select(Job).where(model_maker(name))))

    model = ANALYSES[job.kind].parameters_for(job.action)
    return model.model_validate(job.parameters, context={"find_model": find_model})


def model_maker(name: str) -> ColumnElement[bool]:
    """Selects the job that made the model with this name."""
    number = re.fullmatch(r"job-([0-9]{1,9})", name)
    return (Job.id == int(number[1] if number else 0)) & Job.made_model


def add_planned(session: Session, plan: Part, parts: Sequence[Sequence[object]]) -> None:
    for pieces in parts:
        weight = plan.weight * RUNNING / PLANNING / len(parts)
        session.add(
            Part(job_id=plan.job_id, queue=plan.queue, step="run", pieces=pieces, weight=weight)
        )


def split(session: Session, part: Part) -> None:
    """Replace a part by one for each of its pieces."""
    shared = {"job_id": part.job_id, "queue": part.queue, "step": part.step}
    weight = part.weight / len(part.pieces)
    for piece in part.pieces:
        session.add(Part(pieces=[piece], weight=weight, attempts=part.attempts, **shared))
    session.delete(part)


def lock(session: Session, job_id: int) -> Job | None:
    """Take this before changing several of a job's rows, so that writers cannot deadlock."""
    return session.get(Job, job_id, with_for_update={"key_share": True}, populate_existing=True)


def cancel(session: Session, job_id: int) -> None:
    """Stop a job unless it has ended. Its running parts see that within a second."""
    if (job := lock(session, job_id)) and job.state in UNFINISHED:
        abandon(session, job, "cancelled")


def abandon(session: Session, job: Job, state: State, error: str | None = None) -> None:
    """End a job with no result at all."""
    unfinished = (Part.job_id == job.id) & Part.state.in_(UNFINISHED)
    session.execute(update(Part).where(unfinished).values(state=state, token=None))
    job.state, job.error, job.finished_at = state, error, utc_now()
    for name in ANALYSES[job.kind].tables:
        session.execute(delete(RESULTS[name]).where(RESULTS[name].c.job_id == job.id))


def refuse(session: Session, job: Job, errors: Mapping[str, str]) -> None:
    """Record the inputs' errors, and delete the rows of every input that has an error."""
    of_job = JobInput.job_id == job.id
    for name, error in errors.items():
        first = of_job & (JobInput.name == name) & JobInput.error.is_(None)
        session.execute(update(JobInput).where(first).values(error=error))
    refused = select(JobInput.name).where(of_job, JobInput.error.is_not(None))
    if session.scalar(refused.limit(1)) is not None:
        for table in (RESULTS[name] for name in ANALYSES[job.kind].tables):
            session.execute(delete(table).filter_by(job_id=job.id).where(table.c.file.in_(refused)))


def progress_of(session: Session, jobs: Sequence[Job]) -> dict[int, float]:
    """The share done of each job, in one query."""
    unfinished = [job.id for job in jobs if job.state in UNFINISHED]
    shares = select(Part.job_id, func.sum(Part.weight * Part.progress)).group_by(Part.job_id)
    done = (
        dict(session.execute(shares.where(Part.job_id.in_(unfinished))).all()) if unfinished else {}
    )
    return {job.id: round(done.get(job.id, 1), 3) for job in jobs}
