"""Upload a file to a sample: reserve its name, receive its bytes, and move it into place."""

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

from sqlalchemy import delete, select, update
from werkzeug.exceptions import Conflict, Locked, NotFound, RequestEntityTooLarge

from server.runtime.lab import Lab
from server.studies.file_groups import in_folder, slide_of
from server.studies.file_removal import remove_file
from server.studies.replacement import is_damaged, is_identical, keep_earlier, replace_rows
from workers.core.errors import InputError
from workers.formats import archives
from workers.formats.names import folded, validate_name
from workers.pipeline.inputs import slide_folder, standalone
from workers.pipeline.validation import problem_with
from workers.store import current_results
from workers.store.contents import lock_sample
from workers.store.disk import discard
from workers.store.tables import File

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
    clashes = File.folded_name.in_([key, *folders]) | in_folder(key + "/")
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
            file.is_replacement = file.is_replacement or replace or is_damaged(session, old)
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
    is_same = is_identical(partial, path)
    earlier = (File.folded_name == file.folded_name) | in_folder(file.folded_name + "/")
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
            keep_earlier(session, new, olds)
        else:
            caches = [lab.disk.cache(f) for f in replace_rows(lab, session, new, olds)]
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


def _check(lab: Lab, arrived: File) -> None:
    """Check what has arrived: a file, the files of a zip, or the slide that it is a part of."""
    with lab.database.read() as session:
        files = [slide_of(session, arrived) or arrived]
        if archives.is_zip(arrived.name):
            in_zip = (File.sample_id == arrived.sample_id) & in_folder(arrived.folded_name + "/")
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
        remove_file(lab, packed)
        raise
