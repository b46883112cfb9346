"""What a sample holds: its files as people think of them, and its treatment group."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from workers.core.analysis import AnyAnalysis
from workers.formats.archives import is_zip
from workers.formats.names import folded, in_natural_order
from workers.pipeline.inputs import slide_folder, standalone, suited
from workers.store.tables import File, Sample


@dataclass(frozen=True)
class Item:
    """A file, or an MRXS slide together with the files of its folder."""

    file: File
    size: int
    complete: bool
    changed_at: datetime


def lock_sample(session: Session, sample_id: int) -> Sample:
    """Take this before adding or removing a sample's files or jobs."""
    return session.get_one(Sample, sample_id, with_for_update={"key_share": True})


def contents(session: Session, sample_id: int) -> list[Item]:
    """In the order of the sample sheet, or else in natural order."""
    stored = session.scalars(select(File).where(File.sample_id == sample_id)).all()
    under_way = {file.folded_name for file in stored if not file.complete}
    # A whole file comes last, and so stands for any upload that is to replace it.
    latest = {file.folded_name: file for file in sorted(stored, key=lambda file: file.complete)}
    # A zip gives way to its contents once it has arrived.
    files = {f.name: f for key, f in latest.items() if key in under_way or not is_zip(key)}
    in_folder = defaultdict(list)
    for file in files.values():
        in_folder[file.folded_name.rpartition("/")[0] + "/"].append(file)
    uploaded = standalone([name for name, file in files.items() if not file.origin])
    items = []
    for name in in_natural_order([*uploaded, *(n for n, file in files.items() if file.origin)]):
        whole = [files[name], *in_folder[slide_folder(files[name].folded_name) or ""]]
        is_complete = not any(f.folded_name in under_way or f.presence == "changing" for f in whole)
        size, changed_at = sum(f.size for f in whole), max(f.changed_at for f in whole)
        items.append(Item(files[name], size, is_complete, changed_at))
    return sorted(items, key=lambda item: (item.file.position is None, item.file.position))


def suitable(analysis: AnyAnalysis, items: Sequence[Item], labelled: bool = False) -> list[Item]:
    """What an analysis takes by default. A file that the sample sheet asks for is never skipped."""
    names = set(suited(analysis, [item.file.name for item in items], labelled))
    return [item for item in items if item.file.name in names or item.file.presence == "awaited"]


def groups_of(session: Session, study_id: int, but_for: int | None = None) -> Sequence[str]:
    """The treatment groups of the study's samples, or of all its samples but one."""
    own = select(Sample.treatment_group).where(Sample.study_id == study_id, Sample.id != but_for)
    return sorted(session.scalars(own.distinct()))


def group_spelling(session: Session, study_id: int, typed: str, but_for: int | None = None) -> str:
    """A treatment group as the study's samples spell it, so that letter case makes no new group.

    `but_for` is the sample that is being edited, whose own spelling does not count.
    """
    typed = " ".join(typed.split())
    known = groups_of(session, study_id, but_for)
    return next((name for name in known if folded(name) == folded(typed)), typed)
