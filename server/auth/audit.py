"""The audit log. Each event is written in the same transaction as the change that it records."""

from flask import g, has_request_context
from sqlalchemy.orm import Session

from workers.store.tables import Event, File, Job, Sample, Schedule, Study


def record(
    session: Session, action: str, subject: str | Study | Sample | File | Job | Schedule
) -> None:
    user_name = g.user.name if has_request_context() and g.get("user") else "(server)"
    session.add(Event(user=user_name, action=action, subject=_describe(session, subject)))


def _describe(session: Session, subject: str | Study | Sample | File | Job | Schedule) -> str:
    """Name a record by its path, such as `study 1 Ageing / sample 4 Left / slide.tif`."""
    match subject:
        case Study():
            return f"study {subject.id} {subject.name}"
        case Sample():
            description = f"sample {subject.id} {subject.name}"
        case Schedule():
            description = f"schedule {subject.id} {subject.folder}"
        case Job():
            description = f"{subject.kind} job {subject.id}"
        case File():
            sample = session.get_one(Sample, subject.sample_id)
            return f"{_describe(session, sample)} / {subject.name}"
        case _:
            return subject
    return f"{_describe(session, session.get_one(Study, subject.study_id))} / {description}"
