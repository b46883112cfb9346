"""A sample's files: reserve a name, receive the bytes, remove it again."""

import fcntl
import os
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO

from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.orm import Session
from werkzeug.exceptions import Conflict, Locked, NotFound, RequestEntityTooLarge

from server.lab import Lab
from tracker.errors import InputError
from workers.formats import archives
from workers.formats.names import checked_name, folded
from workers.inputs import slide_folder
from workers.store.tables import UNFINISHED, File, Job, JobInput, Sample

MAX_BYTES = 500 * 10**9


def lock_sample(session: Session, sample_id: int) -> None:
    """Take this before adding or removing a sample's files, or starting a job on them."""
    session.get_one(Sample, sample_id, with_for_update={"key_share": True})


def reserve(lab: Lab, sample_id: int, name: str, size: int) -> File:
    """Begin an upload. It takes the place of an unfinished one with the same name."""
    key = folded(checked_name(name))
    if size > min(MAX_BYTES, shutil.disk_usage(lab.disk.root).free):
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
                held += stored.write(block)
        if held == file.size:
            stored.flush()
            os.fsync(stored.fileno())
            (_unpack if archives.is_zip(file.name) else _complete)(lab, file)
    return held


def _complete(
    lab: Lab, file: File, folder: Path | None = None, inside: Sequence[File] = ()
) -> None:
    """Only a whole file gets its name, so that a job never reads half of one."""
    partial, path = folder or lab.disk.partial(file), lab.disk.path(file)
    with lab.database.write() as session:
        waiting = update(File).where(File.id == file.id).values(complete=True)
        if session.scalar(waiting.returning(File.id)) is None:
            _discard(partial)
            raise NotFound("The upload was removed.")
        session.add_all(inside)
        session.flush()
        _discard(path)  # a folder left empty when its files were removed
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(path)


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
                for inner in archives.unpack(partial, Path(scratch, "files"))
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
        for each in removed:
            session.delete(each)
        session.flush()
        for each in removed:
            lab.disk.partial(each).unlink(missing_ok=True)
            if each.complete:
                _discard(lab.disk.path(each))
            _discard(lab.disk.cache(each))


def _discard(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _under(folder: str) -> ColumnElement[bool]:
    return File.folded_name.startswith(folder, autoescape=True)
