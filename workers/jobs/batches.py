"""Overnight batches: queue what is new in watched folders, and let batch work run in its window."""

import logging
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from tracker.errors import InputError
from workers import nights
from workers.analysis import Input, unwatched
from workers.arrivals import problem_with
from workers.catalogue import ANALYSES
from workers.formats.names import folded
from workers.jobs import folders, lifecycle
from workers.jobs.folders import Batch, Found
from workers.settings import Settings
from workers.store.database import Database
from workers.store.disk import Disk, discard
from workers.store.tables import (
    UNFINISHED,
    File,
    Job,
    JobInput,
    Membership,
    Pickup,
    Root,
    Sample,
    Schedule,
    User,
)

log = logging.getLogger(__name__)

_MOST_NOTES = 200


def open_windows(database: Database, settings: Settings, now: float) -> None:
    """Workers take batch work until `open_until`, so it stops on time even with no scheduler."""
    shut = Job.state.in_(UNFINISHED) & (Job.open_until.is_(None) | (Job.open_until <= now))
    with database.read() as session:
        windows = set(session.scalars(select(Job.night).where(shut).distinct()))
    for window in filter(None, windows):
        if (closes := nights.latest(window, now, settings.time_zone)[1]) > now:
            with database.write() as session:
                session.execute(
                    update(Job).where(shut, Job.night == window).values(open_until=closes)
                )


class Watcher:
    """Looks all day, so that faults show before the night, but queues only in the window."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._seen: dict[Found, tuple[float, str | None]] = {}
        """When each file was first seen in its present state, and what is wrong with it."""

    def look(self, now: float) -> None:
        with self._database.read() as session:
            schedules = session.scalars(select(Schedule).where(~Schedule.is_paused)).all()
        before, self._seen = self._seen, {}
        for schedule in schedules:
            try:
                notes = self._look_at(schedule, before, now)
            except (InputError, OSError) as error:
                notes = [str(error)]
            except Exception:  # one folder must not stop the others
                log.exception("Schedule %d failed", schedule.id)
                notes = ["The folder could not be looked at. The server's log says why."]
            if (notes := notes[:_MOST_NOTES]) != schedule.notes:
                with self._database.write() as session:
                    own = update(Schedule).where(Schedule.id == schedule.id)
                    session.execute(own.values(notes=notes))

    def _look_at(
        self, schedule: Schedule, before: dict[Found, tuple[float, str | None]], now: float
    ) -> list[str]:
        with self._database.read() as session:
            check_owner(session, schedule)
            folder = folders.allowed(Path(schedule.folder), session.scalars(select(Root.path)))
            stamps = _stamps(session, schedule)
        samples, notes = folders.survey(folder, ANALYSES[schedule.kind])
        is_open = nights.latest(schedule.night, now, self._settings.time_zone)[1] > now
        for name, batch in samples.items():
            notes += [f"{text}: The sheet lists it, but it is not there." for text in batch.missing]
            new = [file for file in batch.files if stamps.get(file.name) != file.stamp]
            for file in new:
                self._seen[file] = before.get(file) or (now, problem_with(file.path))
            settled = now - self._settings.settle_seconds
            if moving := [file for file in new if self._seen[file][0] > settled]:
                notes += [
                    f"{file.name}: It waits until it has stopped changing." for file in moving
                ]
            elif not is_open:
                notes += [f"{f.name}: {self._seen[f][1]}" for f in new if self._seen[f][1]]
            elif new:
                self._queue(schedule, name, batch, new, stamps)
        return notes

    def _queue(
        self,
        schedule: Schedule,
        name: str,
        batch: Batch,
        new: Sequence[Found],
        stamps: dict[str, str],
    ) -> None:
        """One job for the whole sample. Files that an earlier job finished keep their rows."""
        changed = {file for file in new if not self._is_only_touched(schedule, file)}
        with self._database.write() as session:
            if not session.get(Schedule, schedule.id, with_for_update={"key_share": True}):
                return
            held = _stamps(session, schedule)
            if any(held.get(file.name) != stamps.get(file.name) for file in new):
                return  # another scheduler was first
            own = select(Sample).filter_by(schedule_id=schedule.id, name=name)
            sample = session.scalar(own) or Sample(name=name, schedule_id=schedule.id)
            jobs = select(Job).filter_by(sample_id=sample.id or 0, kind=schedule.kind)
            before = session.scalars(jobs.order_by(Job.id.desc())).all()
            if any(job.state in UNFINISHED for job in before):
                return
            for file in batch.files:
                session.merge(Pickup(schedule_id=schedule.id, name=file.name, stamp=file.stamp))
            if changed:
                alike = (j for j in before if j.summary and j.parameters == schedule.parameters)
                _describe(session, sample, schedule, batch)
                self._add_job(session, schedule, sample, batch, changed, next(alike, None))

    def _add_job(
        self,
        session: Session,
        schedule: Schedule,
        sample: Sample,
        batch: Batch,
        changed: set[Found],
        earlier: Job | None,
    ) -> None:
        same = ("study_id", "user_id", "kind", "parameters", "night")
        job = Job(sample_id=sample.id, action="analyse", **{n: getattr(schedule, n) for n in same})
        done = lifecycle.reusable(earlier, job)
        for found in batch.files:
            file = self._file(session, sample, found, found in changed)
            session.get_one(Pickup, (schedule.id, found.name)).file_id = file.id
            checksum = None if found in changed else done.get((found.name, file.id))
            job.inputs.append(JobInput(name=found.name, file_id=file.id, sha256=checksum))
        absent = "The sample sheet lists it, but it is not in the folder. Put it there."
        job.inputs += [JobInput(name=text, error=absent) for text in dict.fromkeys(batch.missing)]
        lifecycle.create(session, job, earlier)

    def _file(self, session: Session, sample: Sample, found: Found, is_changed: bool) -> File:
        named = (File.sample_id == sample.id) & (File.folded_name == folded(found.name))
        file = session.scalar(select(File).where(named))
        if file and file.origin != str(found.path):
            raise InputError(f"{found.name}: The sample has another file of that name. Rename one.")
        if file and is_changed:
            discard(Disk(self._settings.data).cache(file))
        file = file or File(sample_id=sample.id, name=found.name, folded_name=folded(found.name))
        file.origin, file.size, file.complete = str(found.path), found.size, True
        file.problem = self._seen[found][1] if is_changed else file.problem
        session.add(file)
        session.flush()
        return file

    def _is_only_touched(self, schedule: Schedule, found: Found) -> bool:
        """A restored copy or a changed clock gives a file other times, but the same content."""
        from workers.pipeline import checked

        used = select(JobInput).join(Pickup, Pickup.file_id == JobInput.file_id)
        used = used.where(Pickup.schedule_id == schedule.id, Pickup.name == found.name)
        with self._database.read() as session:
            last = session.scalar(used.order_by(JobInput.id.desc()).limit(1))
        if not last or last.error or self._seen[found][1]:
            return False
        source = Input(found.name, found.path, found.path)
        return checked(ANALYSES[schedule.kind], source, unwatched) == last.sha256


def check_owner(session: Session, schedule: Schedule) -> None:
    owner = session.get_one(User, schedule.user_id)
    membership = session.get(Membership, (schedule.study_id, owner.id))
    if not (owner.is_active and (owner.is_admin or membership)):
        raise InputError(f"It was set up by {owner.name}, who has left the study. Save it again.")


def _describe(session: Session, sample: Sample, schedule: Schedule, batch: Batch) -> None:
    sample.study_id, sample.species = schedule.study_id, schedule.parameters["species"]
    sample.subject = batch.subject or sample.subject or ""
    sample.treatment_group = batch.group or sample.treatment_group or ""
    session.add(sample)
    session.flush()


def _stamps(session: Session, schedule: Schedule) -> dict[str, str]:
    own = select(Pickup.name, Pickup.stamp).where(Pickup.schedule_id == schedule.id)
    return dict(session.execute(own).all())
