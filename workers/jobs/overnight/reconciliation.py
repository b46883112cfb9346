"""Update a study's samples and files to match a watched folder. The folder is never changed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session, joinedload

from workers.core.errors import InputError
from workers.formats.names import folded
from workers.jobs.overnight.matching import FileState, SampleTarget, StudyState, state_of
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


def read_study_state(session: Session, schedule: Schedule) -> StudyState:
    watched = select(Sample).filter_by(study_id=schedule.study_id)
    watched = watched.where(Sample.watched["kind"].as_string() == schedule.kind)
    samples = {sample.id: sample for sample in session.scalars(watched.order_by(Sample.id))}
    adoptable = {
        key for key, sample in samples.items() if sample.schedule_id in (schedule.id, None)
    }
    in_place = File.sample_id.in_(watched.with_only_columns(Sample.id)) & File.origin.is_not(None)
    query = select(File).where(in_place).options(joinedload(File.pickup)).order_by(File.id)
    files = session.scalars(query).all()
    checksums = {f.id: f.pickup.sha256 for f in files if f.pickup and f.pickup.sha256}
    analysed = select(Pickup, JobInput).join(File, File.id == Pickup.file_id).join(JobInput)
    analysed = analysed.where(in_place, Pickup.sha256.is_(None), JobInput.error.is_(None))
    for pickup, job_input in session.execute(analysed):
        if job_input.file_id and job_input.sha256 and pickup.has_stamp(job_input.stamp):
            checksums[job_input.file_id] = job_input.sha256
    deleted = select(Pickup).filter_by(study_id=schedule.study_id, kind=schedule.kind, file_id=None)
    others = (f for f in files if f.sample_id not in adoptable and f.presence == "present")
    return StudyState(
        schedule.id,
        [sample for key, sample in samples.items() if key in adoptable],
        [file for file in files if file.sample_id in adoptable],
        checksums,
        {checksums[file.id] for file in others if file.id in checksums},
        session.scalars(deleted).all(),
    )


def unmet(targets: Sequence[SampleTarget], study: StudyState) -> list[SampleTarget]:
    """Return the targets that the stored samples do not yet match."""
    files = defaultdict(set)
    for file in study.files:
        files[file.sample_id].add(state_of(file))

    def is_met(target: SampleTarget) -> bool:
        if not (sample := target.sample) or sample.problem:
            return False
        is_described = sample.watched == (sample.watched or {}) | _description(target)
        has_files = files[sample.id] == set(target.files)
        return is_described and has_files and sample.schedule_id == study.schedule_id

    return [target for target in targets if not is_met(target)]


def apply(
    session: Session,
    schedule: Schedule,
    targets: Sequence[SampleTarget],
    problems: Mapping[str, str | None],
) -> list[File]:
    """Make the samples match their targets, and return the files whose rows were deleted.

    `problems` holds, by path, the validation error of each new file, or None if it is valid.
    """
    for sample_id in sorted(target.sample.id for target in targets if target.sample):
        lock_sample(session, sample_id)
    samples = [_update_sample(session, schedule, target) for target in targets]
    removed = []
    for sample, target in zip(samples, targets, strict=True):
        sample.problem = _name_clash(session, sample, target.files)
        if not sample.problem:
            removed += _set_files(session, schedule, sample, target.files, problems)
    _move_reviews(session, schedule)
    for sample, target in zip(samples, targets, strict=True):
        current_results.refresh(session, sample.id)
        if target.name is None and _is_empty(session, sample):
            session.delete(sample)
    return removed


def set_problem(session: Session, schedule_id: int, problem: str | None) -> None:
    """Set or clear a problem on all of a schedule's samples. It withholds their current results."""
    query = select(Sample.id).filter_by(schedule_id=schedule_id).order_by(Sample.id)
    for sample_id in session.scalars(query.where(Sample.problem.is_distinct_from(problem))).all():
        lock_sample(session, sample_id).problem = problem
        current_results.refresh(session, sample_id)


def detach_samples(session: Session, schedule_id: int) -> None:
    """Detach a schedule's samples, so that the next schedule to find their files can adopt them."""
    set_problem(session, schedule_id, None)
    session.execute(update(Sample).filter_by(schedule_id=schedule_id).values(schedule_id=None))


def resolve_missing(session: Session, sample_id: int, still_count: bool) -> None:
    """Mark a sample's missing files as archived if they `still_count`, or else remove them."""
    lock_sample(session, sample_id)
    missing = select(File).filter_by(sample_id=sample_id, presence="missing")
    for file in session.scalars(missing).all():
        if still_count:
            file.presence = "archived"
            _mark_recovered(session, file)
        else:
            remove_watched_file(session, file)
    current_results.refresh(session, sample_id)


def remove_watched_file(session: Session, file: File) -> None:
    """Remove a watched file from its sample. If still on disk, it is ignored until it changes."""
    if file.position is not None and session.get_one(Sample, file.sample_id).schedule_id:
        raise InputError(f"The sample sheet lists {file.name}. Remove its row there.")
    if file.presence != "present":
        session.execute(delete(Pickup).filter_by(file_id=file.id))
    session.delete(file)


def _mark_recovered(session: Session, file: File) -> None:
    """Mark a file that is available again as changed, if its last analysis could not use it."""
    errors = select(JobInput.error).filter_by(file_id=file.id).order_by(JobInput.id.desc())
    if session.scalar(errors.limit(1)):
        file.changed_at = utc_now()


def _description(target: SampleTarget) -> dict[str, Any]:
    values = {"name": target.name, "subject": target.listing.subject, "group": target.listing.group}
    return {key: value for key, value in values.items() if value is not None}


def _update_sample(session: Session, schedule: Schedule, target: SampleTarget) -> Sample:
    """Create or update the target's sample. Only values that changed in the folder are written."""
    sample = target.sample or Sample(
        study_id=schedule.study_id,
        name=target.name,
        species=schedule.parameters["species"],
        watched={"kind": schedule.kind, "name": target.name, "parameters": schedule.parameters},
    )
    before, after = sample.watched or {}, _description(target)
    changes = {key: value for key, value in after.items() if value != before.get(key, "")}
    if "name" in changes and sample.name == before["name"]:  # else a user has renamed it
        sample.name = changes["name"]
    if "subject" in changes:
        sample.subject = changes["subject"]
    if "group" in changes:
        spelling = group_spelling(session, schedule.study_id, changes["group"], sample.id)
        sample.treatment_group = spelling
    sample.watched, sample.schedule_id = before | after | {"folder": schedule.folder}, schedule.id
    session.add(sample)
    session.flush()
    return sample


def _name_clash(session: Session, sample: Sample, states: Sequence[FileState]) -> str | None:
    uploads = session.scalars(select(File.name).filter_by(sample_id=sample.id, origin=None))
    names = [*uploads, *(state.name for state in states)]
    counts = Counter(map(folded, names))
    duplicate = next((state.name for state in states if counts[folded(state.name)] > 1), None)
    return duplicate and f"{duplicate}: The sample has another file of that name. Rename one."


def _set_files(
    session: Session,
    schedule: Schedule,
    sample: Sample,
    states: Sequence[FileState],
    problems: Mapping[str, str | None],
) -> list[File]:
    """Give the sample exactly these watched files, and return those that were removed.

    A file whose content and sample are unchanged keeps its row, so its results stay current.
    """
    before = [item.file for item in contents(session, sample.id) if item.file.origin]
    kept = {e.stored for e in states if e.stored and e.stored.sample_id == sample.id}
    removed = [file for file in before if file not in kept]
    for file in before:
        if file in kept:
            file.folded_name = f"/{file.id}"  # frees its name, which another file may be taking
        else:
            session.execute(delete(Pickup).filter_by(file_id=file.id))
            session.delete(file)
    session.flush()
    for state in states:
        file = state.stored if state.stored and state.stored in kept else File(sample_id=sample.id)
        is_present = state.presence == "present"
        if is_present and file in kept and state_of(file) != replace(state, position=file.position):
            _mark_recovered(session, file)
        if is_present and (file not in kept or file.presence == "changing"):
            file.problem = problems.get(state.origin)
        file.name, file.folded_name, file.complete = state.name, folded(state.name), True
        file.origin, file.size = state.origin, state.size
        file.presence, file.position = state.presence, state.position
        if state.presence != "awaited":
            identity = {"study_id": schedule.study_id, "kind": schedule.kind, "path": state.origin}
            if not file.pickup:
                session.execute(delete(Pickup).filter_by(file_id=None, **identity))
            file.pickup = pickup = file.pickup or Pickup(**identity)
            pickup.path, pickup.stamp, pickup.sha256 = state.origin, state.stamp, state.sha256
        session.add(file)
    session.flush()
    after = [item.file for item in contents(session, sample.id) if item.file in kept]
    for file, earlier in zip(after, (file for file in before if file in kept), strict=True):
        if file is not earlier:  # the order of slides matters to a whole-ovary estimate
            file.changed_at = utc_now()
    return removed


def _move_reviews(session: Session, schedule: Schedule) -> None:
    """Attach reviews whose file was removed to the file that now has the same content."""
    orphaned = select(StoredReview.sha256).filter_by(file_id=None, kind=schedule.kind)
    holders = select(File, Pickup.sha256).join(File.pickup).where(Pickup.sha256.in_(orphaned))
    holders = holders.filter_by(study_id=schedule.study_id, kind=schedule.kind)
    for file, sha256 in session.execute(holders).all():
        lifecycle.claim_reviews(session, file, schedule.kind, str(sha256))


def _is_empty(session: Session, sample: Sample) -> bool:
    tables = (File, Job, StoredReview)
    return not any(session.scalar(select(exists().where(t.sample_id == sample.id))) for t in tables)
