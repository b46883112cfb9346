"""Delete a study, a sample or a job, and free its space. Files that are read in place stay."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flask import request
from sqlalchemy import ColumnElement, Table, delete, false, func, null, select, update
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session, defer

from server.auth import access, audit
from server.errors import Unconfirmed, is_disk_full
from server.runtime.lab import Lab
from workers.store import current_results
from workers.store.contents import lock_sample
from workers.store.disk import discard
from workers.store.inventory import models_in_use
from workers.store.tables import RESULTS, File, Job, Part, Promotion, Sample, Study

_ROWS_AT_A_TIME = 5000
"""Few enough that SQLite's journal of their deletion fits in the reserve."""
_HALF_DELETED = "It was partly deleted while the disk was full. Delete it again."
_IS_IN_FORCE = Promotion.id.in_(
    select(func.max(Promotion.id))
    .group_by(Promotion.study_id, Promotion.kind, Promotion.species)
    .correlate(None)
)


@dataclass(frozen=True)
class _Contents:
    """What goes with a record."""

    jobs: Sequence[Job]
    uploads: list[Path]
    """The samples' folders, with their caches and unfinished uploads."""
    results: list[Path]

    @property
    def models(self) -> dict[str, Job]:
        return {f"job-{job.id}": job for job in self.jobs if job.made_model}


def delete_record(lab: Lab, record: Study | Sample | Job) -> None:
    """One that holds a promoted model is deleted only if the request says `confirm=true`."""
    with lab.database.read() as session:
        contents = _contents(lab, session, record)
        if request.args.get("confirm") != "true":
            _warn_of_promoted_models(session, contents)
    try:
        _delete(lab, record)
    except (OperationalError, OSError) as error:
        if not is_disk_full(error):
            raise
        _make_room(lab, contents)
        _delete(lab, record)


def _contents(lab: Lab, session: Session, record: Study | Sample | Job) -> _Contents:
    samples: ColumnElement[bool]
    match record:
        case Study():
            samples, jobs = Sample.study_id == record.id, Job.study_id == record.id
        case Sample():
            samples, jobs = Sample.id == record.id, Job.sample_id == record.id
        case _:
            samples, jobs = false(), Job.id == record.id
    sample_ids = session.scalars(select(Sample.id).where(samples).with_for_update()).all()
    ended = session.scalars(
        select(Job).where(jobs).options(defer(Job.summary)).with_for_update()
    ).all()
    files = session.scalars(select(File).join(File.sample).where(samples)).all()
    uploads = [
        *map(lab.disk.sample, sample_ids),
        *map(lab.disk.cache, files),
        *map(lab.disk.partial, files),
    ]
    return _Contents(ended, uploads, [lab.disk.results(job.id) for job in ended])


def _warn_of_promoted_models(session: Session, contents: _Contents) -> None:
    """Studies that the user may not see are counted, not named."""
    promoted = select(Promotion).where(_IS_IN_FORCE, Promotion.model.in_(contents.models))
    if not (promotions := session.scalars(promoted).all()):
        return
    study_ids = {each.study_id for each in promotions}
    seen = session.scalars(access.visible(Study).where(Study.id.in_(study_ids)).order_by(Study.id))
    studies = [f"the study {study.name}" for study in seen]
    if hidden := len(study_ids) - len(studies):
        studies.append(f"{hidden} {'study' if hidden == 1 else 'studies'} not shared with you")
    models = " and ".join(sorted({each.model for each in promotions}))
    raise Unconfirmed(
        f"This deletes the promoted model {models}, which is the default of "
        f"{' and of '.join(studies)}. New analyses that would use it are refused until someone "
        "rolls it back or chooses another model."
    )


def _delete(lab: Lab, record: Study | Sample | Job) -> None:
    """Rows go first, so that a crash leaves spare files and never a result without its files."""
    sample_id = record.sample_id if isinstance(record, Job) else None
    with lab.database.write() as session:
        if sample_id:
            lock_sample(session, sample_id)
        contents = _contents(lab, session, record)
        audit.record(session, "deleted", record)
        table = type(record)
        session.execute(delete(table).where(table.id == record.id))
        if sample_id:
            current_results.refresh(session, sample_id)
        # A promotion that is in force stays. Without it, its study would change models unasked.
        superseded = ~_IS_IN_FORCE & Promotion.model.in_(contents.models)
        session.execute(delete(Promotion).where(superseded))
        _keep_models_in_use(lab, session, contents)
    for path in [*contents.uploads, *contents.results]:
        discard(path)


def _make_room(lab: Lab, contents: _Contents) -> None:
    """Delete the bulk first, in steps that need little space, when there is none for a journal."""
    for path in contents.uploads:
        discard(path)
    with lab.database.read() as session:
        _keep_models_in_use(lab, session, contents)
    for path in contents.results:
        discard(path)
    for job in contents.jobs:
        # The result is withdrawn first, so that no page shows a total of some of its rows.
        withdrawn = update(Job).filter_by(id=job.id).values(state="failed", error=_HALF_DELETED)
        with lab.database.write() as session:
            session.execute(withdrawn.values(summary=null(), results_folder=None, series=None))
            session.execute(delete(Part).filter_by(job_id=job.id))
        for table in RESULTS.values():
            _delete_in_batches(lab, table, job)


def _delete_in_batches(lab: Lab, table: Table, job: Job) -> None:
    batch = select(table.c.id).filter_by(job_id=job.id).limit(_ROWS_AT_A_TIME).correlate(None)
    while True:
        with lab.database.write() as session:
            if (
                not session.connection()
                .execute(delete(table).where(table.c.id.in_(batch)))
                .rowcount
            ):
                return


def _keep_models_in_use(lab: Lab, session: Session, contents: _Contents) -> None:
    """A model that results or schedules depend on outlives the job that made it."""
    in_use = models_in_use(session) if contents.models else set()
    for name, maker in contents.models.items():
        made, kept = lab.disk.model(name, maker), lab.disk.model(name, None)
        if name not in in_use:
            kept.unlink(missing_ok=True)
        elif made.exists():
            kept.parent.mkdir(exist_ok=True)
            kept.unlink(missing_ok=True)
            try:
                kept.hardlink_to(made)  # which needs no free space
            except OSError:
                shutil.copy(made, kept)
