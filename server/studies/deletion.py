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
"""SQLite's journal for deleting this many rows fits in the reserved disk space."""
_HALF_DELETED = "It was partly deleted while the disk was full. Delete it again."
_IS_CURRENT_PROMOTION = Promotion.id.in_(
    select(func.max(Promotion.id))
    .group_by(Promotion.study_id, Promotion.kind, Promotion.species)
    .correlate(None)
)


@dataclass(frozen=True)
class _Contents:
    """The jobs and folders that are deleted together with a study, a sample or a job."""

    jobs: Sequence[Job]
    uploads: list[Path]
    """The samples' folders, with their caches and unfinished uploads."""
    results: list[Path]

    @property
    def models(self) -> dict[str, Job]:
        return {f"job-{job.id}": job for job in self.jobs if job.made_model}


def delete_record(lab: Lab, record: Study | Sample | Job) -> None:
    """Delete a record. If it holds a promoted model, the request must say `confirm=true`."""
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
    sample_filter: ColumnElement[bool]
    match record:
        case Study():
            sample_filter, job_filter = Sample.study_id == record.id, Job.study_id == record.id
        case Sample():
            sample_filter, job_filter = Sample.id == record.id, Job.sample_id == record.id
        case _:
            sample_filter, job_filter = false(), Job.id == record.id
    sample_ids = session.scalars(select(Sample.id).where(sample_filter).with_for_update()).all()
    query = select(Job).where(job_filter).options(defer(Job.summary))
    jobs = session.scalars(query.with_for_update()).all()
    files = session.scalars(select(File).join(File.sample).where(sample_filter)).all()
    uploads = [
        *map(lab.disk.sample, sample_ids),
        *map(lab.disk.cache, files),
        *map(lab.disk.partial, files),
    ]
    return _Contents(jobs, uploads, [lab.disk.results(job.id) for job in jobs])


def _warn_of_promoted_models(session: Session, contents: _Contents) -> None:
    """Raise `Unconfirmed` if a study defaults to one of the models. Hidden studies stay unnamed."""
    promoted = select(Promotion).where(_IS_CURRENT_PROMOTION, Promotion.model.in_(contents.models))
    if not (promotions := session.scalars(promoted).all()):
        return
    study_ids = {promotion.study_id for promotion in promotions}
    visible = access.visible(Study).where(Study.id.in_(study_ids)).order_by(Study.id)
    studies = [f"the study {study.name}" for study in session.scalars(visible)]
    if hidden := len(study_ids) - len(studies):
        studies.append(f"{hidden} {'study' if hidden == 1 else 'studies'} not shared with you")
    models = " and ".join(sorted({promotion.model for promotion in promotions}))
    raise Unconfirmed(
        f"This deletes the promoted model {models}, which is the default of "
        f"{' and of '.join(studies)}. New analyses that would use it are refused until someone "
        "rolls it back or chooses another model."
    )


def _delete(lab: Lab, record: Study | Sample | Job) -> None:
    """Delete rows before files, so that a crash cannot leave a result without its files."""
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
        # A current promotion is kept, or its study would silently switch to another model.
        superseded = ~_IS_CURRENT_PROMOTION & Promotion.model.in_(contents.models)
        session.execute(delete(Promotion).where(superseded))
        _keep_models_in_use(lab, session, contents)
    for path in [*contents.uploads, *contents.results]:
        discard(path)


def _make_room(lab: Lab, contents: _Contents) -> None:
    """On a full disk, delete files and result rows in steps that need little journal space."""
    for path in contents.uploads:
        discard(path)
    with lab.database.read() as session:
        _keep_models_in_use(lab, session, contents)
    for path in contents.results:
        discard(path)
    for job in contents.jobs:
        # The result is withdrawn first, so that no page shows a partial total.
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
            deleted = session.connection().execute(delete(table).where(table.c.id.in_(batch)))
            if not deleted.rowcount:
                return


def _keep_models_in_use(lab: Lab, session: Session, contents: _Contents) -> None:
    """Keep a copy of each trained model that a result or a schedule still depends on."""
    in_use = models_in_use(session) if contents.models else set()
    for name, training_job in contents.models.items():
        original, kept = lab.disk.model(name, training_job), lab.disk.model(name, None)
        if name not in in_use:
            kept.unlink(missing_ok=True)
        elif original.exists():
            kept.parent.mkdir(exist_ok=True)
            kept.unlink(missing_ok=True)
            try:
                kept.hardlink_to(original)  # a link needs no free space
            except OSError:
                shutil.copy(original, kept)
