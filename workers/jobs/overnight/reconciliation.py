"""Bring a study's samples and files into line with a watched folder, which is never changed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session, joinedload

from workers.core.errors import InputError
from workers.formats.names import folded
from workers.jobs.overnight.matching import Entry, Holdings, Target, entry_of
from workers.jobs.queue import lifecycle
from workers.store import current_results
from workers.store.contents import contents, group_spelling, lock_sample
from workers.store.tables import (
    File,
    Job,
    JobInput,
    Pickup,
    Sample,
    Schedule,
    StoredReview,
    utc_now,
)


def holdings(session: Session, schedule: Schedule) -> Holdings:
    watched = select(Sample).filter_by(study_id=schedule.study_id)
    watched = watched.where(Sample.watched["kind"].as_string() == schedule.kind)
    samples = {sample.id: sample for sample in session.scalars(watched.order_by(Sample.id))}
    own = {key for key, sample in samples.items() if sample.schedule_id in (schedule.id, None)}
    in_place = File.sample_id.in_(watched.with_only_columns(Sample.id)) & File.origin.is_not(None)
    query = select(File).where(in_place).options(joinedload(File.pickup)).order_by(File.id)
    files = session.scalars(query).all()
    checksums = {f.id: f.pickup.sha256 for f in files if f.pickup and f.pickup.sha256}
    read = select(Pickup, JobInput).join(File, File.id == Pickup.file_id).join(JobInput)
    read = read.where(in_place, Pickup.sha256.is_(None), JobInput.error.is_(None))
    for pickup, used in session.execute(read):
        if used.file_id and used.sha256 and pickup.has_stamp(used.stamp):
            checksums[used.file_id] = used.sha256
    deleted = select(Pickup).filter_by(study_id=schedule.study_id, kind=schedule.kind, file_id=None)
    others = (file for file in files if file.sample_id not in own and file.presence == "present")
    return Holdings(
        schedule.id,
        [sample for key, sample in samples.items() if key in own],
        [file for file in files if file.sample_id in own],
        checksums,
        {checksums[file.id] for file in others if file.id in checksums},
        session.scalars(deleted).all(),
    )


def differing(targets: Sequence[Target], held: Holdings) -> list[Target]:
    """The targets that the study does not yet match."""
    files = defaultdict(set)
    for file in held.files:
        files[file.sample_id].add(entry_of(file))

    def is_met(target: Target) -> bool:
        if not (sample := target.sample) or sample.problem:
            return False
        is_described = sample.watched == (sample.watched or {}) | _description(target)
        has_files = files[sample.id] == set(target.entries)
        return is_described and has_files and sample.schedule_id == held.schedule_id

    return [target for target in targets if not is_met(target)]


def apply(
    session: Session,
    schedule: Schedule,
    targets: Sequence[Target],
    problems: Mapping[str, str | None],
) -> list[File]:
    """Make the samples match their targets, and return the files whose rows were deleted.

    `problems` says, by path, what is wrong with the files that are new.
    """
    for sample_id in sorted(target.sample.id for target in targets if target.sample):
        lock_sample(session, sample_id)
    samples = [_described(session, schedule, target) for target in targets]
    removed = []
    for sample, target in zip(samples, targets, strict=True):
        sample.problem = _clash(session, sample, target.entries)
        if not sample.problem:
            removed += _hold(session, schedule, sample, target.entries, problems)
    _move_reviews(session, schedule)
    for sample, target in zip(samples, targets, strict=True):
        current_results.refresh(session, sample.id)
        if target.name is None and _is_empty(session, sample):
            session.delete(sample)
    return removed


def set_problem(session: Session, schedule_id: int, problem: str | None) -> None:
    """While a folder or its sheet cannot be read, none of its samples has a current result."""
    own = select(Sample.id).filter_by(schedule_id=schedule_id).order_by(Sample.id)
    for sample_id in session.scalars(own.where(Sample.problem.is_distinct_from(problem))).all():
        lock_sample(session, sample_id).problem = problem
        current_results.refresh(session, sample_id)


def release(session: Session, schedule_id: int) -> None:
    """Leave a schedule's samples as they are, for whichever schedule next finds their files."""
    set_problem(session, schedule_id, None)
    session.execute(update(Sample).filter_by(schedule_id=schedule_id).values(schedule_id=None))


def settle_missing(session: Session, sample_id: int, still_count: bool) -> None:
    """Take a person's word on a sample's missing files: they were archived, or do not belong."""
    lock_sample(session, sample_id)
    missing = select(File).filter_by(sample_id=sample_id, presence="missing")
    for file in session.scalars(missing).all():
        if still_count:
            file.presence = "archived"
            _mark_recovered(session, file)
        else:
            let_go(session, file)
    current_results.refresh(session, sample_id)


def let_go(session: Session, file: File) -> None:
    """Take a watched file out of its sample. One that is there stays out until it changes."""
    if file.position is not None and session.get_one(Sample, file.sample_id).schedule_id:
        raise InputError(f"The sample sheet lists {file.name}. Remove its row there.")
    if file.presence != "present":
        session.execute(delete(Pickup).filter_by(file_id=file.id))
    session.delete(file)


def _mark_recovered(session: Session, file: File) -> None:
    """A file that is available again counts as changed if its last analysis could not use it."""
    errors = select(JobInput.error).filter_by(file_id=file.id).order_by(JobInput.id.desc())
    if session.scalar(errors.limit(1)):
        file.changed_at = utc_now()


def _description(target: Target) -> dict[str, Any]:
    said = {"name": target.name, "subject": target.batch.subject, "group": target.batch.group}
    return {key: value for key, value in said.items() if value is not None}


def _described(session: Session, schedule: Schedule, target: Target) -> Sample:
    """The target's sample, with what has changed in the folder's or the sheet's description."""
    sample = target.sample or Sample(
        study_id=schedule.study_id,
        name=target.name,
        species=schedule.parameters["species"],
        watched={"kind": schedule.kind, "name": target.name, "parameters": schedule.parameters},
    )
    before, now = sample.watched or {}, _description(target)
    changes = {key: value for key, value in now.items() if value != before.get(key, "")}
    if "name" in changes and sample.name == before["name"]:  # else a person has named it
        sample.name = changes["name"]
    if "subject" in changes:
        sample.subject = changes["subject"]
    if "group" in changes:
        spelling = group_spelling(session, schedule.study_id, changes["group"], sample.id)
        sample.treatment_group = spelling
    sample.watched, sample.schedule_id = before | now | {"folder": schedule.folder}, schedule.id
    session.add(sample)
    session.flush()
    return sample


def _clash(session: Session, sample: Sample, entries: Sequence[Entry]) -> str | None:
    uploads = session.scalars(select(File.name).filter_by(sample_id=sample.id, origin=None))
    names = [*uploads, *(entry.name for entry in entries)]
    counts = Counter(map(folded, names))
    twice = next((entry.name for entry in entries if counts[folded(entry.name)] > 1), None)
    return twice and f"{twice}: The sample has another file of that name. Rename one."


def _hold(
    session: Session,
    schedule: Schedule,
    sample: Sample,
    entries: Sequence[Entry],
    problems: Mapping[str, str | None],
) -> list[File]:
    """Give the sample these files, and return those that it loses.

    A file keeps its row, and its results stay current, while it has its content and its sample.
    """
    before = [item.file for item in contents(session, sample.id) if item.file.origin]
    kept = {e.was for e in entries if e.was and e.was.sample_id == sample.id}
    removed = [file for file in before if file not in kept]
    for file in before:
        if file in kept:
            file.folded_name = f"/{file.id}"  # frees its name, which another file may be taking
        else:
            session.execute(delete(Pickup).filter_by(file_id=file.id))
            session.delete(file)
    session.flush()
    for entry in entries:
        file = entry.was if entry.was and entry.was in kept else File(sample_id=sample.id)
        is_present = entry.presence == "present"
        if is_present and file in kept and entry_of(file) != replace(entry, position=file.position):
            _mark_recovered(session, file)
        if is_present and (file not in kept or file.presence == "changing"):
            file.problem = problems.get(entry.origin)
        file.name, file.folded_name, file.complete = entry.name, folded(entry.name), True
        file.origin, file.size = entry.origin, entry.size
        file.presence, file.position = entry.presence, entry.position
        if entry.presence != "awaited":
            known = {"study_id": schedule.study_id, "kind": schedule.kind, "path": entry.origin}
            if not file.pickup:
                session.execute(delete(Pickup).filter_by(file_id=None, **known))
            file.pickup = pickup = file.pickup or Pickup(**known)
            pickup.path, pickup.stamp, pickup.sha256 = entry.origin, entry.stamp, entry.sha256
        session.add(file)
    session.flush()
    after = [item.file for item in contents(session, sample.id) if item.file in kept]
    for file, earlier in zip(after, (file for file in before if file in kept), strict=True):
        if file is not earlier:  # the order of slides matters to a whole-ovary estimate
            file.changed_at = utc_now()
    return removed


def _move_reviews(session: Session, schedule: Schedule) -> None:
    """Reviews follow their file's content into another sample."""
    unfiled = select(StoredReview.sha256).filter_by(file_id=None, kind=schedule.kind)
    holders = select(File, Pickup.sha256).join(File.pickup).where(Pickup.sha256.in_(unfiled))
    holders = holders.filter_by(study_id=schedule.study_id, kind=schedule.kind)
    for file, sha256 in session.execute(holders).all():
        lifecycle.claim_reviews(session, file, schedule.kind, str(sha256))


def _is_empty(session: Session, sample: Sample) -> bool:
    tables = (File, Job, StoredReview)
    return not any(session.scalar(select(exists().where(t.sample_id == sample.id))) for t in tables)
