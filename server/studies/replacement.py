"""Decide whether an upload replaces a stored file of the same name, and record that it did."""

import filecmp
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from server.auth import audit
from server.runtime.lab import Lab
from server.studies.file_groups import in_folder, inputs_containing, slide_of
from workers.pipeline.inputs import slide_folder
from workers.store.tables import File, JobInput, StoredReview, utc_now


def is_damaged(session: Session, file: File) -> bool:
    """Whether the file is faulty. A slide that is being repaired counts until it is analysed."""
    whole = slide_of(session, file) or file
    latest = select(JobInput).filter_by(file_id=whole.id).order_by(JobInput.id.desc())
    if whole.problem or (attempt := session.scalar(latest.limit(1))):
        return bool(whole.problem or (attempt and attempt.error))
    parts = (File.id == whole.id) | in_folder(slide_folder(whole.folded_name) or "/")
    repaired = select(File.id).filter_by(sample_id=file.sample_id, is_replacement=True)
    return bool(slide_folder(whole.name) and session.scalar(repaired.where(parts).limit(1)))


def is_identical(new: Path, old: Path) -> bool:
    """Whether two files, or two folders of files, have identical content."""
    if new.is_file():
        return old.is_file() and filecmp.cmp(new, old, shallow=False)
    ours, theirs = ({p.relative_to(f) for p in f.rglob("*") if p.is_file()} for f in (new, old))
    return ours == theirs and all(is_identical(new / name, old / name) for name in ours)


def keep_earlier(session: Session, new: File, olds: Sequence[File]) -> None:
    """Keep an identical stored file and its results, under the id that the uploader knows."""
    for old in (old for old in olds if old.folded_name == new.folded_name):
        for table in (JobInput, StoredReview):
            session.execute(update(table).filter_by(file_id=old.id).values(file_id=new.id))
        new.changed_at, new.problem = old.changed_at, old.problem
        session.delete(old)
    session.flush()
    new.complete = True


def replace_rows(lab: Lab, session: Session, new: File, olds: Sequence[File]) -> list[File]:
    """Replace the old rows by the new. Return the files whose content thereby changes."""
    affected = [*olds, *inputs_containing(lab, session, new)] if olds else []
    using = update(JobInput).where(JobInput.file_id.in_([f.id for f in affected]))
    session.execute(using.values(file_id=None))
    for old in olds:
        session.delete(old)
    session.flush()
    new.complete, new.changed_at = True, utc_now()
    if olds or not slide_of(session, new):
        audit.record(session, "replaced" if olds else "uploaded", new)
    return affected
