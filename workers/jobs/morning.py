"""What a night's batch work gave: one table of counts and failures, and an e-mail of it."""

import logging
import smtplib
import ssl
from collections.abc import Iterable
from datetime import datetime
from email.message import EmailMessage
from typing import Any
from urllib.parse import unquote, urlsplit

from sqlalchemy import ColumnElement, select, update

from tracker.errors import InputError
from workers import nights
from workers.catalogue import ANALYSES
from workers.jobs.batches import check_owner
from workers.settings import Settings
from workers.store.database import Database
from workers.store.tables import UNFINISHED, Job, Sample, Schedule, as_time

log = logging.getLogger(__name__)


def of_night(start: datetime, end: datetime) -> ColumnElement[bool]:
    """Batch jobs that ended between these times, or were then still to do."""
    lasted = Job.state.in_(UNFINISHED) | (Job.finished_at >= start)
    return Job.night.is_not(None) & (Job.created_at < end) & lasted


def rows(jobs: Iterable[Job]) -> list[dict[str, Any]]:
    table = []
    for job in jobs:
        sample, summary = job.sample or Sample(), job.summary or {"files": [], "total": None}
        faults = [f"{each['file']}: {each['error']}" for each in summary["files"] if each["error"]]
        total = summary["total"] or {}
        table.append(
            {
                "job": job.id,
                "study": job.study.name,
                "sample": sample.name,
                "animal": sample.subject,
                "group": sample.treatment_group,
                "state": "waiting" if job.state in UNFINISHED else job.state,
                "failures": " ".join(faults) or job.error or "",
            }
            | {key: total[key] for key in ANALYSES[job.kind].headline if total.get(key) is not None}
        )
    return table


def as_csv(table: list[dict[str, Any]]) -> str:
    import pandas as pd

    from workers.formats.tables import as_csv

    return as_csv(pd.DataFrame(table or {"job": []}))


def send_reports(database: Database, settings: Settings, now: float) -> None:
    """Once for each window that has closed, if there is anything to tell."""
    with database.read() as session:
        schedules = session.scalars(select(Schedule).where(Schedule.email != "")).all()
    for schedule in schedules if settings.smtp_url else []:
        opened, closes = nights.latest(schedule.night, now, settings.time_zone)
        if closes > now:
            closes = nights.latest(schedule.night, opened - 1, settings.time_zone)[1]
        if schedule.reported_at >= as_time(closes):
            continue
        unsent = (Schedule.id == schedule.id) & (Schedule.reported_at == schedule.reported_at)
        with database.write() as session:  # marked first, so that two schedulers send one
            mark = update(Schedule).where(unsent).values(reported_at=as_time(now))
            if not session.scalar(mark.returning(Schedule.id)):
                continue
        try:
            if message := _report(database, settings, schedule, now):
                _send(message, str(settings.smtp_url))
        except (InputError, OSError) as error:
            log.warning("The report of schedule %d was not sent: %s", schedule.id, error)


def _report(
    database: Database, settings: Settings, schedule: Schedule, now: float
) -> EmailMessage | None:
    jobs = select(Job).join(Job.sample).where(Sample.schedule_id == schedule.id).order_by(Job.id)
    with database.read() as session:
        check_owner(session, schedule)
        table = rows(session.scalars(jobs.where(of_night(schedule.reported_at, as_time(now)))))
    if not table and (schedule.is_paused or not schedule.notes):
        return None
    states = [row["state"] for row in table]
    counts = ", ".join(f"{states.count(state)} {state}" for state in ("done", "failed", "waiting"))
    lines = [f"Samples in {schedule.folder}: {counts}.", "", *schedule.notes]
    lines += [f"{row['sample']}: {row['failures']}" for row in table if row["failures"]]
    lines += ["", f"{settings.public_url.rstrip('/')}/morning"] if settings.public_url else []
    message = EmailMessage()
    message["From"], message["To"] = settings.mail_from, schedule.email
    message["Subject"] = f"Gametrics overnight: {counts}"
    message.set_content("\n".join(lines))
    message.add_attachment(as_csv(table), subtype="csv", filename="overnight.csv")
    return message


def _send(message: EmailMessage, url: str) -> None:
    """A password is sent only over TLS."""
    address, trust = urlsplit(url), ssl.create_default_context()
    place = str(address.hostname), address.port or 0
    is_tls = address.scheme == "smtps"
    with (
        smtplib.SMTP_SSL(*place, timeout=30, context=trust)
        if is_tls
        else smtplib.SMTP(*place, timeout=30)
    ) as server:
        if address.username:
            if not is_tls:
                server.starttls(context=trust)
            server.login(unquote(address.username), unquote(address.password or ""))
        server.send_message(message)
