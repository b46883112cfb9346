"""Make studies, and see what a sample holds."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from workers.formats.archives import is_zip
from workers.inputs import slide_folder, standalone
from workers.store.tables import File, Membership, Study, User


@dataclass(frozen=True)
class Item:
    """A file as people think of it: an MRXS slide includes its folder."""

    file: File
    size: int
    complete: bool


def add_study(session: Session, name: str, owner: User) -> Study:
    study = Study(name=name)
    session.add(study)
    session.flush()
    session.add(Membership(study_id=study.id, user_id=owner.id))
    return study


def contents(session: Session, sample_id: int) -> list[Item]:
    stored = session.scalars(select(File).where(File.sample_id == sample_id))
    # A zip gives way to its contents once it has arrived.
    files = {file.name: file for file in stored if not (file.complete and is_zip(file.name))}
    items = []
    for file in (files[name] for name in standalone(list(files))):
        whole = [file]
        if folder := slide_folder(file.folded_name):
            whole += [other for other in files.values() if other.folded_name.startswith(folder)]
        items.append(Item(file, sum(f.size for f in whole), all(f.complete for f in whole)))
    return items
