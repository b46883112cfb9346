"""Poll watched folders, queue jobs for their samples, and open the jobs' nightly windows."""

import logging
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from workers.catalogue import ANALYSES
from workers.core import time_window
from workers.core.data import Input
from workers.core.errors import InputError
from workers.jobs.overnight import folders, matching, reconciliation
from workers.jobs.overnight.folders import FolderFile, FolderListing
from workers.jobs.queue import lifecycle, reruns
from workers.pipeline.inputs import present_stamp
from workers.pipeline.validation import problem_with
from workers.settings import Settings
from workers.store.contents import SampleFile, contents, lock_sample, suitable
from workers.store.current_results import first_change, newest
from workers.store.database import Database
from workers.store.disk import ABSENCES, Disk, discard
from workers.store.sources import checksum_at
from workers.store.tables import (
    LACKING,
    UNFINISHED,
    File,
    Job,
    JobInput,
    Membership,
    Root,
    Sample,
    Schedule,
    User,
)

log = logging.getLogger(__name__)

_MOST_NOTES = 200


def open_windows(database: Database, settings: Settings, now: float) -> None:
    """Set `open_until` on jobs whose window is open. Workers stop then, even with no scheduler."""
    is_closed = Job.state.in_(UNFINISHED) & (Job.open_until.is_(None) | (Job.open_until <= now))
    with database.read() as session:
        windows = set(session.scalars(select(Job.night).where(is_closed).distinct()))
    for window in filter(None, windows):
        if (closes := time_window.latest(window, now, settings.time_zone)[1]) > now:
            with database.write() as session:
                session.execute(
                    update(Job).where(is_closed, Job.night == window).values(open_until=closes)
                )


class Watcher:
    """Polls the folders all day, so that outdated results and faulty files are reported at once.
    Jobs for new files are queued only during the nightly window."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings, self._disk = database, settings, Disk(settings.data)
        self._first_seen: dict[FolderFile, float] = {}
        """When each new file was first seen in its present state."""
        self._sheet_stamps: dict[int, str | None] = {}
        """The stamp of each schedule's sample sheet at the last poll, by schedule id."""

    def look(self, now: float) -> None:
        with self._database.read() as session:
            schedules = session.scalars(select(Schedule).order_by(Schedule.id)).all()
        before, self._first_seen = self._first_seen, {}

        def is_settled(file: FolderFile) -> bool:
            self._first_seen[file] = before.get(file, now)
            return self._first_seen[file] <= now - self._settings.settle_seconds

        for schedule in schedules:
            try:
                notes = self._poll(schedule, is_settled, now)
            except (InputError, OSError) as error:
                notes = [str(error)]
            except Exception:  # one folder must not stop the others
                log.exception("Schedule %d failed", schedule.id)
                notes = ["The folder could not be read. The server's log says why."]
            if (notes := notes[:_MOST_NOTES]) != schedule.notes:
                with self._database.write() as session:
                    statement = update(Schedule).where(Schedule.id == schedule.id)
                    session.execute(statement.values(notes=notes))

    def _poll(
        self, schedule: Schedule, is_settled: Callable[[FolderFile], bool], now: float
    ) -> list[str]:
        with self._database.read() as session:
            check_owner(session, schedule)
            roots = session.scalars(select(Root.path)).all()
        try:
            folder = folders.resolve_allowed(Path(schedule.folder), roots)
            listing = folders.list_folder(folder, ANALYSES[schedule.kind])
        except (InputError, OSError) as error:
            with self._database.write() as session:
                problem = f"Its watched folder cannot be read. {error}"
                reconciliation.set_problem(
                    session, schedule.id, None if schedule.is_paused else problem
                )
            raise
        # A sheet that is being saved can lack rows, or be gone for a moment.
        last_sheet = self._sheet_stamps.get(schedule.id, listing.sheet_stamp)
        self._sheet_stamps[schedule.id] = listing.sheet_stamp
        if listing.sheet_stamp != last_sheet:
            for file in listing.files:
                is_settled(file)
            return schedule.notes
        self._reconcile(schedule, listing, is_settled)
        is_open = time_window.latest(schedule.night, now, self._settings.time_zone)[1] > now
        return listing.notes + self._queue(schedule, is_open)

    def _reconcile(
        self, schedule: Schedule, listing: FolderListing, is_settled: Callable[[FolderFile], bool]
    ) -> None:
        """Update the study. A first pass caches the checksums, so the transaction stays short."""
        analysis = ANALYSES[schedule.kind]

        def checksum(file: FolderFile) -> str | None:
            return checksum_at(analysis, Input(file.name, file.path, file.path), file.stamp)

        def differences(session: Session) -> list[matching.SampleTarget]:
            study = reconciliation.read_study_state(session, schedule)
            targets = matching.match(listing, study, checksum, is_settled)
            wanted = [target for target in targets if target.sample or not schedule.is_paused]
            return reconciliation.unmet(wanted, study)

        with self._database.read() as session:
            if not (targets := differences(session)):
                return
        problems = {
            state.origin: problem_with(Path(state.origin))
            for target in targets
            for state in target.files
            if state.presence == "present" and not state.sha256
        }
        with self._database.write() as session:
            if not _is_unchanged(session, schedule):
                return
            removed = reconciliation.apply(session, schedule, differences(session), problems)
        for file in removed:
            discard(self._disk.cache(file))

    def _queue(self, schedule: Schedule, is_open: bool) -> list[str]:
        """Queue the samples that need an analysis, and return notes on why others must wait."""
        query = select(Sample).filter_by(schedule_id=schedule.id).order_by(Sample.id)
        analysed = select(Job.sample_id).filter_by(
            study_id=schedule.study_id, kind=schedule.kind, standing="latest"
        )
        notes = []
        with self._database.read() as session:
            up_to_date = set(session.scalars(analysed.where(Job.state != "failed")))
            samples = session.scalars(query).all()
        for sample in samples:
            has_new_settings = (sample.watched or {})["parameters"] != schedule.parameters
            if sample.id in up_to_date and not has_new_settings:
                continue
            with self._database.read() as session:
                items = contents(session, sample.id)
                is_due = _is_due(session, schedule, sample, items)
            notes += [sample.problem] if sample.problem else []
            notes += filter(None, (_note(item.file, is_due and not is_open) for item in items))
            # New settings are queued at once, so that the old figures stop being current.
            if is_due and not schedule.is_paused and (is_open or has_new_settings):
                with self._database.write() as session:
                    if _is_unchanged(session, schedule):
                        self._add_job(session, schedule, lock_sample(session, sample.id))
        return notes

    def _add_job(self, session: Session, schedule: Schedule, sample: Sample) -> None:
        """Queue one job for the whole sample. It reuses the rows of files already analysed."""
        items, earlier = contents(session, sample.id), newest(session, sample.id, schedule.kind)
        if not _is_due(session, schedule, sample, items):
            return  # another scheduler was first
        if not (inputs := reruns.present_inputs(self._disk, schedule.kind, items, earlier)):
            return
        parameters, watched = schedule.parameters, sample.watched or {}
        if earlier:
            lifecycle.cancel(session, earlier.id)
            if watched["parameters"] == parameters:  # keep any corrections that a user made
                parameters = earlier.parameters
            parameters = parameters | reruns.sample_settings(earlier, items, inputs)
        sample.watched = watched | {"parameters": schedule.parameters}
        sample.species = parameters["species"]
        copied = {key: getattr(schedule, key) for key in ("study_id", "user_id", "kind", "night")}
        job = Job(sample_id=sample.id, action="analyse", parameters=parameters, **copied)
        reused, job.inputs = reruns.reusable(session, job, inputs), inputs
        lifecycle.create(session, job, reused)


def _is_unchanged(session: Session, schedule: Schedule) -> bool:
    """Lock the schedule, and return whether its folder and settings are as when the poll began."""
    row = session.get(Schedule, schedule.id, with_for_update={"key_share": True})
    return bool(row and (row.folder, row.parameters) == (schedule.folder, schedule.parameters))


def _is_due(session: Session, schedule: Schedule, sample: Sample, items: list[SampleFile]) -> bool:
    """Whether the sample is ready and needs a new job. A missing file alone does not need one."""
    wanted = suitable(ANALYSES[schedule.kind], items)
    if sample.problem or not wanted or not all(item.complete for item in wanted):
        return False
    earlier = newest(session, sample.id, schedule.kind)
    if not earlier or (sample.watched or {})["parameters"] != schedule.parameters:
        return True
    if earlier.state in UNFINISHED:
        return False
    return any(map(_changed_during_analysis, earlier.inputs)) or bool(first_change(earlier, items))


def _changed_during_analysis(job_input: JobInput) -> bool:
    """Whether an input failed because its file was touched while it was being read."""
    pickup = job_input.file.pickup if job_input.file else None
    if not (job_input.error and job_input.stamp and pickup):
        return False
    stamp = present_stamp(ANALYSES[pickup.kind], Path(pickup.path))
    return stamp != job_input.stamp and pickup.has_stamp(stamp)


def _note(file: File, is_waiting: bool) -> str | None:
    if file.presence == "changing":
        return f"{file.name}: It waits until it has stopped changing."
    if file.presence in LACKING:
        return f"{file.name}: {ABSENCES[file.presence]}"
    return f"{file.name}: {file.problem}" if file.problem and is_waiting else None


def check_owner(session: Session, schedule: Schedule) -> None:
    owner = session.get_one(User, schedule.user_id)
    membership = session.get(Membership, (schedule.study_id, owner.id))
    if not (owner.is_active and (owner.is_admin or membership)):
        raise InputError(f"It was set up by {owner.name}, who has left the study. Save it again.")
