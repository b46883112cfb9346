"""Delete a study, a sample or a job, and free its space. Files that are read in place stay."""

import shutil

from sqlalchemy import ColumnElement, delete, false, select
from sqlalchemy.orm import Session, defer

from server import audit
from server.lab import Lab
from workers.store.disk import discard
from workers.store.tables import File, Job, Promotion, Sample, Schedule, Study


def delete_record(lab: Lab, record: Study | Sample | Job) -> None:
    """Rows go first, so that a crash leaves spare files and never a result without its files."""
    samples: ColumnElement[bool]
    match record:
        case Study():
            samples, jobs = Sample.study_id == record.id, Job.study_id == record.id
        case Sample():
            samples, jobs = Sample.id == record.id, Job.sample_id == record.id
        case _:
            samples, jobs = false(), Job.id == record.id
    with lab.database.write() as session:
        sample_ids = session.scalars(select(Sample.id).where(samples).with_for_update()).all()
        ended = session.scalars(
            select(Job).where(jobs).options(defer(Job.summary)).with_for_update()
        ).all()
        files = session.scalars(select(File).join(File.sample).where(samples)).all()
        audit.record(session, "deleted", record)
        table = type(record)
        session.execute(delete(table).where(table.id == record.id))
        for job in (job for job in ended if job.made_model):
            _keep_model_if_used(lab, session, job)
    for path in [
        *map(lab.disk.sample, sample_ids),
        *(lab.disk.results(job.id) for job in ended),
        *map(lab.disk.cache, files),
        *map(lab.disk.partial, files),
    ]:
        discard(path)


def _keep_model_if_used(lab: Lab, session: Session, maker: Job) -> None:
    name = f"job-{maker.id}"
    users = (select(t.id).where(t.parameters["model"].as_string() == name) for t in (Job, Schedule))
    session.execute(delete(Promotion).filter_by(model=name))
    if any(session.scalar(query.limit(1)) for query in users):
        kept = lab.disk.model(name, None)
        kept.parent.mkdir(exist_ok=True)
        shutil.copy(lab.disk.model(name, maker), kept)
