"""A sample's files: reserve a name, receive the bytes, replace or remove a file again."""

import errno
import fcntl
import filecmp
import os
import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from threading import Lock
from typing import IO

from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.orm import Session
from werkzeug.exceptions import Conflict, Locked, NotFound, RequestEntityTooLarge

from server.auth import audit
from server.runtime.lab import Lab
from workers.catalogue import ANALYSES
from workers.core.errors import InputError
from workers.formats import archives
from workers.formats.names import folded, validate_name
from workers.jobs.overnight import reconciliation
from workers.pipeline.inputs import slide_folder, standalone
from workers.pipeline.validation import problem_with
from workers.store import current_results
from workers.store.contents import lock_sample
from workers.store.disk import discard
from workers.store.tables import UNFINISHED, File, Job, JobInput, StoredReview, utc_now

MAX_BYTES = 500 * 10**9
SPARE_BYTES = 10**9
"""Uploads leave this much of the disk to the database and to results."""
_CHECKING = Lock()


def reserve(lab: Lab, sample_id: int, name: str, size: int, replace: bool = False) -> File:
    """Begin an upload, in place of any unfinished upload with the same name.

    A complete file of that name stays until the new one has arrived. It is then replaced if it is
    damaged or `replace` is set. Otherwise, the upload is refused unless the two are identical.
    """
    key = folded(validate_name(name))
    if size > min(MAX_BYTES, _free_bytes(lab)):
        raise RequestEntityTooLarge(
            f"{name} is over {MAX_BYTES // 10**9} GB, or over the server's free disk space."
        )
    folders = [str(folder) for folder in PurePosixPath(key).parents]
    clashes = File.folded_name.in_([key, *folders]) | _under(key + "/")
    with lab.database.write() as session:
        lock_sample(session, sample_id)
        file = File(sample_id=sample_id, name=name, folded_name=key, size=size)
        for old in session.scalars(select(File).where(File.sample_id == sample_id, clashes)).all():
            is_namesake = old.folded_name == key
            was_unpacked = archives.is_zip(key) and old.folded_name not in folders
            if old.origin or not (is_namesake or was_unpacked):
                raise Conflict(f"The sample already has {old.name}. Remove it, or rename this one.")
            if not old.complete:
                session.execute(delete(File).where(File.id == old.id))
                lab.disk.partial(old).unlink(missing_ok=True)
                continue
            file.is_replacement = file.is_replacement or replace or _is_damaged(session, old)
            if is_namesake:
                file.name = old.name  # a name in other letter case would make a second file
                if not (file.is_replacement or size == old.size or archives.is_zip(key)):
                    raise _name_conflict(file)
        session.add(file)
        current_results.refresh_after_arrival(session, sample_id)
    return file


def _name_conflict(file: File) -> Conflict:
    return Conflict(
        f"The sample already has {file.name}, with other content. Replace that, or rename this one."
    )


def _is_damaged(session: Session, file: File) -> bool:
    """Whether the file is faulty. A slide that is being repaired counts until it is analysed."""
    whole = _slide_of(session, file) or file
    latest = select(JobInput).filter_by(file_id=whole.id).order_by(JobInput.id.desc())
    if whole.problem or (attempt := session.scalar(latest.limit(1))):
        return bool(whole.problem or (attempt and attempt.error))
    parts = (File.id == whole.id) | _under(slide_folder(whole.folded_name) or "/")
    repaired = select(File.id).filter_by(sample_id=file.sample_id, is_replacement=True)
    return bool(slide_folder(whole.name) and session.scalar(repaired.where(parts).limit(1)))


def receive(lab: Lab, file: File, offset: int | None = None, data: IO[bytes] | None = None) -> int:
    """Append `data` at `offset`, if given, and return how many bytes the server holds."""
    if file.complete:
        if offset not in (None, file.size):
            raise Conflict("The upload is already complete.")
        return file.size
    partial = lab.disk.partial(file)
    partial.parent.mkdir(exist_ok=True)
    with partial.open("ab") as stored:
        try:
            fcntl.flock(stored, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise Locked("Another request is writing to this upload. Try again.") from error
        held = stored.seek(0, os.SEEK_END)
        if data is not None:
            if offset != held:
                raise Conflict(f"The server holds {held} bytes of the upload, not {offset}.")
            while held < file.size and (block := data.read(min(2**20, file.size - held))):
                if _free_bytes(lab) < len(block):
                    raise OSError(errno.ENOSPC, "The disk is full")
                held += stored.write(block)
        if held == file.size:
            stored.flush()
            os.fsync(stored.fileno())
            (_unpack if archives.is_zip(file.name) else _complete)(lab, file)
            _check(lab, file)
    return held


def _complete(
    lab: Lab, file: File, folder: Path | None = None, inside: Sequence[File] = ()
) -> None:
    """Move a finished upload into place. Until now it has had no name that a job could read."""
    partial, path = folder or lab.disk.partial(file), lab.disk.path(file)
    is_same = _is_same(partial, path)
    earlier = (File.folded_name == file.folded_name) | _under(file.folded_name + "/")
    earlier &= (File.sample_id == file.sample_id) & File.complete
    with lab.database.write() as session:
        lock_sample(session, file.sample_id)
        if not (new := session.get(File, file.id)):
            discard(partial)
            raise NotFound("The upload was removed.")
        olds = session.scalars(select(File).where(earlier)).all()
        # A zip's own row has no content, even if it remains after its files were removed.
        has_content = any(not archives.is_zip(old.name) for old in olds)
        if is_refused := has_content and not (is_same or new.is_replacement):
            session.delete(new)
        elif has_content and is_same:
            _keep_earlier(session, new, olds)
        else:
            caches = [lab.disk.cache(f) for f in _replace_rows(lab, session, new, olds)]
            session.add_all(inside)
            session.flush()
            for stale in (path, *caches):
                discard(stale)
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.replace(path)
        refresh = current_results.refresh if olds else current_results.refresh_after_arrival
        refresh(session, file.sample_id)
    discard(partial)
    discard(lab.disk.partial(file))
    if is_refused:
        raise _name_conflict(file)


def _is_same(new: Path, old: Path) -> bool:
    """Whether two files, or two folders of files, have identical content."""
    if new.is_file():
        return old.is_file() and filecmp.cmp(new, old, shallow=False)
    ours, theirs = ({p.relative_to(f) for p in f.rglob("*") if p.is_file()} for f in (new, old))
    return ours == theirs and all(_is_same(new / name, old / name) for name in ours)


def _keep_earlier(session: Session, new: File, olds: Sequence[File]) -> None:
    """Keep an identical stored file and its results, under the id that the uploader knows."""
    for old in (old for old in olds if old.folded_name == new.folded_name):
        for table in (JobInput, StoredReview):
            session.execute(update(table).filter_by(file_id=old.id).values(file_id=new.id))
        new.changed_at, new.problem = old.changed_at, old.problem
        session.delete(old)
    session.flush()
    new.complete = True


def _replace_rows(lab: Lab, session: Session, new: File, olds: Sequence[File]) -> list[File]:
    """Replace the old rows by the new. Return the files whose content thereby changes."""
    affected = [*olds, *_inputs_containing(lab, session, new)] if olds else []
    using = update(JobInput).where(JobInput.file_id.in_([f.id for f in affected]))
    session.execute(using.values(file_id=None))
    for old in olds:
        session.delete(old)
    session.flush()
    new.complete, new.changed_at = True, utc_now()
    if olds or not _slide_of(session, new):
        audit.record(session, "replaced" if olds else "uploaded", new)
    return affected


def _inputs_containing(lab: Lab, session: Session, file: File) -> list[File]:
    """The MRXS file or first frame that stands for the input that this file is a part of."""
    if slide := _slide_of(session, file):
        return [slide]
    if file.origin:
        return []
    query = select(File, Job.kind).join_from(File, JobInput).join(Job)
    query = query.where(File.sample_id == file.sample_id)
    starts, path = session.execute(query.distinct()).all(), lab.disk.path(file)
    frames = {kind: set(ANALYSES[kind].frames(path)) for kind in {kind for _, kind in starts}}
    return [start for start, kind in starts if lab.disk.path(start) in frames[kind]]


def _check(lab: Lab, arrived: File) -> None:
    """Check what has arrived: a file, the files of a zip, or the slide that it is a part of."""
    with lab.database.read() as session:
        files = [_slide_of(session, arrived) or arrived]
        if archives.is_zip(arrived.name):
            in_zip = (File.sample_id == arrived.sample_id) & _under(arrived.folded_name + "/")
            inside = {file.name: file for file in session.scalars(select(File).where(in_zip))}
            files = [inside[name] for name in standalone(list(inside))]
    for file in files:
        path = lab.disk.path(file)
        # One at a time, so that the check which sees a slide's last file is the last to write.
        with _CHECKING if slide_folder(file.name) else nullcontext():
            problem = problem_with(path) if path.exists() else None
            if problem or slide_folder(file.name):
                with lab.database.write() as session:
                    session.execute(update(File).where(File.id == file.id).values(problem=problem))


def _slide_of(session: Session, file: File) -> File | None:
    name = f"{PurePosixPath(file.folded_name).parent}.mrxs"
    named = select(File).filter_by(sample_id=file.sample_id, folded_name=name)
    return session.scalar(named.order_by(File.complete.desc()))


def _free_bytes(lab: Lab) -> int:
    return max(shutil.disk_usage(lab.disk.root).free - SPARE_BYTES, 0)


def _unpack(lab: Lab, packed: File) -> None:
    """Unpack a zip into a folder of the same name. Its row stays, as the record of the upload."""
    partial = lab.disk.partial(packed)
    try:
        with TemporaryDirectory(dir=partial.parent) as scratch:
            files = [
                File(
                    sample_id=packed.sample_id,
                    name=(name := validate_name(f"{packed.name}/{inner}")),
                    folded_name=folded(name),
                    size=Path(scratch, "files", inner).stat().st_size,
                    complete=True,
                )
                for inner in archives.unpack(partial, Path(scratch, "files"), SPARE_BYTES)
                if not archives.is_zip(inner)
            ]
            if not files:
                raise InputError("The zip holds no files, or only other zips.")
            _complete(lab, packed, Path(scratch, "files"), files)
    except InputError:
        remove(lab, packed)
        raise


def remove(lab: Lab, file: File) -> None:
    """Remove a file, or an MRXS slide with its folder, unless a result depends on it."""
    if file.complete and archives.is_zip(file.name):
        raise Conflict("The zip has been unpacked. Remove the files that it held.")
    with lab.database.write() as session:
        lock_sample(session, file.sample_id)
        needed = Job.state.in_(UNFINISHED) | (
            Job.results_folder.is_not(None) & JobInput.error.is_(None)
        )
        whole = [file, *_inputs_containing(lab, session, file)] if file.complete else [file]
        uses = select(Job.id).join(JobInput).where(needed)
        job_id = session.scalar(uses.where(JobInput.file_id.in_([f.id for f in whole])).limit(1))
        if job_id and file.presence == "present":
            raise Conflict(f"{file.name} cannot be removed, because analysis {job_id} uses it.")
        chosen = File.id == file.id
        if file.complete:  # with any upload that was to replace it
            chosen |= File.folded_name == file.folded_name
        if (folder := slide_folder(file.folded_name)) and _is_only_version(session, file):
            chosen |= _under(folder)
        chosen &= File.sample_id == file.sample_id
        removed = session.scalars(select(File).where(chosen)).all()
        audit.record(session, "deleted", file)
        for gone in removed:
            if gone.origin:
                reconciliation.let_go(session, gone)
            else:
                session.delete(gone)
        current_results.refresh(session, file.sample_id)
        for gone in removed:
            lab.disk.partial(gone).unlink(missing_ok=True)
            if gone.complete and not gone.origin:
                discard(lab.disk.path(gone))
            discard(lab.disk.cache(gone))


def _is_only_version(session: Session, file: File) -> bool:
    """False for an unfinished upload beside the whole file that it was to replace."""
    whole = select(File.id).filter_by(sample_id=file.sample_id, complete=True)
    return session.scalar(whole.filter_by(folded_name=file.folded_name)) in (None, file.id)


def _under(folder: str) -> ColumnElement[bool]:
    return File.folded_name.startswith(folder, autoescape=True)
