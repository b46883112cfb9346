"""The audit log. A line is written in the same transaction as what it records."""

from flask import g, has_request_context
from sqlalchemy.orm import Session

from workers.store.tables import Event, File, Job, Sample, Schedule, Study


def record(
    session: Session, action: str, subject: str | Study | Sample | File | Job | Schedule
) -> None:
    who = g.user.name if has_request_context() and g.get("user") else "(server)"
    session.add(Event(user=who, action=action, subject=_describe(session, subject)))


def _describe(session: Session, subject: str | Study | Sample | File | Job | Schedule) -> str:
    """Such as `study 1 Ageing / sample 4 Left / slide.tif`."""
    match subject:
        case Study():
            return f"study {subject.id} {subject.name}"
        case Sample():
            own = f"sample {subject.id} {subject.name}"
        case Schedule():
            own = f"schedule {subject.id} {subject.folder}"
        case Job():
            own = f"{subject.kind} job {subject.id}"
        case File():
            sample = session.get_one(Sample, subject.sample_id)
            return f"{_describe(session, sample)} / {subject.name}"
        case _:
            return subject
    return f"{_describe(session, session.get_one(Study, subject.study_id))} / {own}"
