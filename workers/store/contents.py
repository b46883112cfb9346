"""List a sample's files as users see them, and look up a study's treatment groups."""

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
class SampleFile:
    """A file, or an MRXS slide together with the files of its folder."""

    file: File
    size: int
    complete: bool
    changed_at: datetime


def lock_sample(session: Session, sample_id: int) -> Sample:
    """Lock a sample's row. Call this before adding or removing its files or jobs."""
    return session.get_one(Sample, sample_id, with_for_update={"key_share": True})


def contents(session: Session, sample_id: int) -> list[SampleFile]:
    """List a sample's files in the order of its sample sheet, or else in natural order of name."""
    stored = session.scalars(select(File).where(File.sample_id == sample_id)).all()
    partial = {file.folded_name for file in stored if not file.complete}
    # Complete files are sorted last, so each hides an unfinished upload of the same name.
    latest = {file.folded_name: file for file in sorted(stored, key=lambda file: file.complete)}
    # A zip is listed only while it is being uploaded. After that, its files are listed.
    files = {f.name: f for key, f in latest.items() if key in partial or not is_zip(key)}
    in_folder = defaultdict(list)
    for file in files.values():
        in_folder[file.folded_name.rpartition("/")[0] + "/"].append(file)
    uploaded = standalone([name for name, file in files.items() if not file.origin])
    items = []
    for name in in_natural_order([*uploaded, *(n for n, file in files.items() if file.origin)]):
        bundle = [files[name], *in_folder[slide_folder(files[name].folded_name) or ""]]
        is_complete = not any(f.folded_name in partial or f.presence == "changing" for f in bundle)
        size, changed_at = sum(f.size for f in bundle), max(f.changed_at for f in bundle)
        items.append(SampleFile(files[name], size, is_complete, changed_at))
    return sorted(items, key=lambda item: (item.file.position is None, item.file.position))


def suitable(
    analysis: AnyAnalysis, items: Sequence[SampleFile], labelled: bool = False
) -> list[SampleFile]:
    """Keep the files that the analysis reads by default, and any that a sample sheet awaits."""
    names = set(suited(analysis, [item.file.name for item in items], labelled))
    return [item for item in items if item.file.name in names or item.file.presence == "awaited"]


def groups_of(session: Session, study_id: int, ignored_id: int | None = None) -> Sequence[str]:
    """List the treatment groups of a study's samples, ignoring the sample with id `ignored_id`."""
    query = select(Sample.treatment_group).where(
        Sample.study_id == study_id, Sample.id != ignored_id
    )
    return sorted(session.scalars(query.distinct()))


def group_spelling(
    session: Session, study_id: int, typed: str, ignored_id: int | None = None
) -> str:
    """Return the study's existing spelling of a group, so that letter case makes no new group.

    `ignored_id` is the id of the sample that is being edited, whose spelling is ignored.
    """
    typed = " ".join(typed.split())
    groups = groups_of(session, study_id, ignored_id)
    return next((name for name in groups if folded(name) == folded(typed)), typed)
