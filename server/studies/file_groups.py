"""Find the files of a sample that belong together: a folder, an MRXS slide, a video's frames."""

from pathlib import PurePosixPath

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from server.runtime.lab import Lab
from workers.catalogue import ANALYSES
from workers.store.tables import File, Job, JobInput


def in_folder(folder: str) -> ColumnElement[bool]:
    """The condition that a file lies in `folder`, which ends with a slash."""
    return File.folded_name.startswith(folder, autoescape=True)


def slide_of(session: Session, file: File) -> File | None:
    """Return the MRXS file whose data folder holds this file, if there is one."""
    name = f"{PurePosixPath(file.folded_name).parent}.mrxs"
    named = select(File).filter_by(sample_id=file.sample_id, folded_name=name)
    return session.scalar(named.order_by(File.complete.desc()))


def inputs_containing(lab: Lab, session: Session, file: File) -> list[File]:
    """The MRXS file or first frame that stands for the input that this file is a part of."""
    if slide := slide_of(session, file):
        return [slide]
    if file.origin:
        return []
    query = select(File, Job.kind).join_from(File, JobInput).join(Job)
    query = query.where(File.sample_id == file.sample_id)
    starts, path = session.execute(query.distinct()).all(), lab.disk.path(file)
    frames = {kind: set(ANALYSES[kind].frames(path)) for kind in {kind for _, kind in starts}}
    return [start for start, kind in starts if lab.disk.path(start) in frames[kind]]
