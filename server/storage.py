"""A sample's files: reserve a name, receive the bytes, remove it again."""

import errno
import fcntl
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

from server import audit
from server.lab import Lab
from tracker.errors import InputError
from workers.arrivals import problem_with
from workers.formats import archives
from workers.formats.names import checked_name, folded
from workers.inputs import slide_folder, standalone
from workers.store.disk import discard
from workers.store.tables import UNFINISHED, File, Job, JobInput, Sample

MAX_BYTES = 500 * 10**9
SPARE_BYTES = 10**9
"""Uploads leave this much of the disk to the database and to results."""
_CHECKING = Lock()


def lock_sample(session: Session, sample_id: int) -> None:
    """Take this before adding or removing a sample's files, or starting a job on them."""
    session.get_one(Sample, sample_id, with_for_update={"key_share": True})


def reserve(lab: Lab, sample_id: int, name: str, size: int) -> File:
    """Begin an upload. It takes the place of an unfinished one with the same name."""
    key = folded(checked_name(name))
    if size > min(MAX_BYTES, _room(lab)):
        raise RequestEntityTooLarge(
            f"{name} is over {MAX_BYTES // 10**9} GB, or over the server's free disk space."
        )
    folders = [str(folder) for folder in PurePosixPath(key).parents]
    clashes = File.folded_name.in_([key, *folders]) | _under(key + "/")
    with lab.database.write() as session:
        lock_sample(session, sample_id)
        for old in session.scalars(select(File).where(File.sample_id == sample_id, clashes)).all():
            if old.folded_name != key or (old.complete and not archives.is_zip(key)):
                raise Conflict(f"The sample already has {old.name}. Remove it, or rename this one.")
            session.execute(delete(File).where(File.id == old.id))
            lab.disk.partial(old).unlink(missing_ok=True)
        file = File(sample_id=sample_id, name=name, folded_name=key, size=size)
        session.add(file)
    return file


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
                if _room(lab) < len(block):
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
    """Only a whole file gets its name, so that a job never reads half of one."""
    partial, path = folder or lab.disk.partial(file), lab.disk.path(file)
    with lab.database.write() as session:
        waiting = update(File).where(File.id == file.id).values(complete=True)
        if session.scalar(waiting.returning(File.id)) is None:
            discard(partial)
            raise NotFound("The upload was removed.")
        session.add_all(inside)
        if not _slide_of(session, file):
            audit.record(session, "uploaded", file)
        session.flush()
        discard(path)  # a folder left empty when its files were removed
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(path)


def _check(lab: Lab, arrived: File) -> None:
    """Check what has arrived: a file, the files of a zip, or the slide that it is a part of."""
    with lab.database.read() as session:
        files = [_slide_of(session, arrived) or arrived]
        if archives.is_zip(arrived.name):
            own = select(File).where(File.sample_id == arrived.sample_id)
            inside = {
                f.name: f for f in session.scalars(own.where(_under(arrived.folded_name + "/")))
            }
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
    return session.scalar(select(File).filter_by(sample_id=file.sample_id, folded_name=name))


def _room(lab: Lab) -> int:
    return max(shutil.disk_usage(lab.disk.root).free - SPARE_BYTES, 0)


def _unpack(lab: Lab, packed: File) -> None:
    """Put a zip's files in a folder with its name. Its own row stays, to answer for the upload."""
    partial = lab.disk.partial(packed)
    try:
        with TemporaryDirectory(dir=partial.parent) as scratch:
            files = [
                File(
                    sample_id=packed.sample_id,
                    name=(name := checked_name(f"{packed.name}/{inner}")),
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
    partial.unlink()


def remove(lab: Lab, file: File) -> None:
    """Remove a file, or an MRXS slide with its folder, unless a result depends on it."""
    if file.complete and archives.is_zip(file.name):
        raise Conflict("The zip has been unpacked. Remove the files that it held.")
    with lab.database.write() as session:
        lock_sample(session, file.sample_id)
        needed = Job.state.in_(UNFINISHED) | (
            Job.results_folder.is_not(None) & JobInput.error.is_(None)
        )
        slide = f"{PurePosixPath(file.folded_name).parent}.mrxs"
        whole = [file.folded_name, slide] if file.complete else [file.folded_name]
        uses = select(Job.id).join(JobInput).join(File)
        uses = uses.where(needed, File.sample_id == file.sample_id, File.folded_name.in_(whole))
        if job_id := session.scalar(uses.limit(1)):
            raise Conflict(f"{file.name} cannot be removed, because analysis {job_id} uses it.")
        chosen = File.id == file.id
        if folder := slide_folder(file.folded_name):
            chosen |= (File.sample_id == file.sample_id) & _under(folder)
        removed = session.scalars(select(File).where(chosen)).all()
        audit.record(session, "deleted", file)
        for each in removed:
            session.delete(each)
        session.flush()
        for each in removed:
            lab.disk.partial(each).unlink(missing_ok=True)
            if each.complete and not each.origin:
                discard(lab.disk.path(each))
            discard(lab.disk.cache(each))


def _under(folder: str) -> ColumnElement[bool]:
    return File.folded_name.startswith(folder, autoescape=True)
