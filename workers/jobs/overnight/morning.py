"""The morning table of a night's counts and failures, and the e-mail that carries it."""

import logging
import smtplib
import ssl
from collections.abc import Sequence
from datetime import datetime
from email.message import EmailMessage
from email.utils import make_msgid, parseaddr
from typing import Any
from urllib.parse import unquote, urlsplit

from sqlalchemy import ColumnElement, select, tuple_, update
from sqlalchemy.orm import Session, aliased

from workers.catalogue import ANALYSES
from workers.core import time_window
from workers.core.errors import InputError
from workers.jobs.overnight.batches import check_owner
from workers.settings import Settings
from workers.store.current_results import IS_NEWEST
from workers.store.database import Database
from workers.store.tables import LACKING, UNFINISHED, File, Job, Sample, Schedule, as_time

log = logging.getLogger(__name__)

_LACKING_A_FILE = select(File.sample_id).where(File.presence.in_(LACKING))


def jobs_to_report(start: datetime, end: datetime, is_latest: bool) -> ColumnElement[bool]:
    """Select the jobs to report, one for each sample and kind.

    For a sample that had batch work between these times, that is its newest job, whoever started
    it. The latest night also reports every sample that lacks a file.
    """
    batch = aliased(Job)
    ran_after_start = batch.state.in_(UNFINISHED) | (batch.finished_at >= start)
    in_night = batch.night.is_not(None) & (batch.created_at < end) & ran_after_start
    reported: ColumnElement[bool] = tuple_(Job.sample_id, Job.kind).in_(
        select(batch.sample_id, batch.kind).where(in_night)
    )
    if is_latest:
        reported |= Job.sample_id.in_(_LACKING_A_FILE) & (Job.standing == "outdated")
    training = select(batch.id).where(in_night, batch.sample_id.is_(None))
    return (IS_NEWEST & reported) | Job.id.in_(training)


def rows(session: Session, jobs: Sequence[Job]) -> list[dict[str, Any]]:
    """Make one row for each job, failures first. Only a current result has its counts shown."""
    outdated = [job.sample_id for job in jobs if job.standing == "outdated"]
    incomplete = set(session.scalars(_LACKING_A_FILE.where(File.sample_id.in_(outdated))))
    table = []
    for job in jobs:
        sample, summary = job.sample or Sample(), job.summary or {"files": [], "total": None}
        faults = [f"{file['file']}: {file['error']}" for file in summary["files"] if file["error"]]
        failure = " ".join(faults) or job.error or summary.get("no_total")
        state = "waiting" if job.state in UNFINISHED else "failed" if failure else job.state
        if job.standing == "outdated":
            needs_attention = sample.problem or job.sample_id in incomplete
            state, failure = "failed" if needs_attention else "waiting", job.change
        total = summary["total"] if state == "done" else {}
        table.append(
            {
                "job": job.id,
                "study": job.study.name,
                "sample": sample.name,
                "animal": sample.subject,
                "group": sample.treatment_group,
                "state": state,
                "failures": failure if state == "failed" else "",
            }
            | {key: total[key] for key in ANALYSES[job.kind].headline if total.get(key) is not None}
        )
    return sorted(table, key=lambda row: row["state"] != "failed")


def as_csv(table: list[dict[str, Any]]) -> str:
    import pandas as pd

    from workers.reports.tables import as_csv

    return as_csv(pd.DataFrame(table or {"job": []}))


def send_reports(database: Database, settings: Settings, now: float) -> None:
    """E-mail each schedule's report once after its window closes, if there is anything in it."""
    with database.read() as session:
        schedules = session.scalars(select(Schedule).where(Schedule.email != "")).all()
    for schedule in schedules if settings.smtp_url else []:
        opened, closes = time_window.latest(schedule.night, now, settings.time_zone)
        if closes > now:
            closes = time_window.latest(schedule.night, opened - 1, settings.time_zone)[1]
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
        reported = jobs_to_report(schedule.reported_at, as_time(now), not schedule.is_paused)
        table = rows(session, session.scalars(jobs.where(reported)).all())
    if not table and (schedule.is_paused or not schedule.notes):
        return None
    states = [row["state"] for row in table]
    counts = ", ".join(f"{states.count(state)} {state}" for state in ("done", "failed", "waiting"))
    failures = [f"{row['sample']}: {row['failures']}" for row in table if row["failures"]]
    notes = [note for note in schedule.notes if not any(note in line for line in failures)]
    lines = [f"Samples in {schedule.folder}: {counts}.", "", *failures, *notes]
    lines += ["", f"{settings.public_url.rstrip('/')}/morning"] if settings.public_url else []
    message = EmailMessage()
    message["From"], message["To"] = settings.mail_from, schedule.email
    message["Subject"] = f"Gametrics overnight: {counts}"
    message["Date"] = datetime.fromtimestamp(now, settings.time_zone)
    message["Message-ID"] = make_msgid(domain=parseaddr(settings.mail_from)[1].rpartition("@")[2])
    message.set_content("\n".join(lines))
    message.add_attachment(as_csv(table), subtype="csv", filename="overnight.csv")
    return message


def _send(message: EmailMessage, url: str) -> None:
    """Send through the SMTP server at `url`. A password is sent only over TLS."""
    address, tls_context = urlsplit(url), ssl.create_default_context()
    host_and_port = str(address.hostname), address.port or 0
    is_tls = address.scheme == "smtps"
    with (
        smtplib.SMTP_SSL(*host_and_port, timeout=30, context=tls_context)
        if is_tls
        else smtplib.SMTP(*host_and_port, timeout=30)
    ) as server:
        if address.username:
            if not is_tls:
                server.starttls(context=tls_context)
            server.login(unquote(address.username), unquote(address.password or ""))
        server.send_message(message)
