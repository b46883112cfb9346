"""Make studies, see what a sample holds, and start analyses of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from server.lab import Lab
from server.storage import lock_sample
from tracker.errors import InputError
from workers.analysis import Analysis
from workers.inputs import slide_folder, standalone, suits, without_shared_folder
from workers.jobs import lifecycle
from workers.store.tables import File, Job, Membership, Sample, Study, User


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
    files = {file.name: file for file in stored}
    items = []
    for file in (files[name] for name in standalone(list(files))):
        whole = [file]
        if folder := slide_folder(file.folded_name):
            whole += [other for other in files.values() if other.folded_name.startswith(folder)]
        items.append(Item(file, sum(f.size for f in whole), all(f.complete for f in whole)))
    return items


def start(
    lab: Lab,
    sample: Sample,
    analysis: Analysis,
    settings: Mapping[str, Any],
    chosen: Sequence[tuple[int, str | None]] | None,
    owner: User,
) -> Job:
    """Queue an analysis of the `chosen` file ids with their names, or of every file that suits."""
    parameters = analysis.parameters.model_validate({"species": sample.species, **settings})
    if parameters.species != sample.species:
        raise InputError(f"The sample is {sample.species}, not {parameters.species}.")
    with lab.database.write() as session:
        lock_sample(session, sample.id)
        files = _inputs(analysis, contents(session, sample.id), chosen)
        job = lifecycle.create(session, analysis, parameters, files, owner.id)
    lab.wake(analysis.queue, 1)
    return job


def _inputs(
    analysis: Analysis, items: list[Item], chosen: Sequence[tuple[int, str | None]] | None
) -> dict[str, File]:
    by_id = {item.file.id: item for item in items}
    if chosen is None:
        chosen = [(item.file.id, None) for item in items if suits(analysis, item.file.name)]
    if not chosen:
        raise InputError(f"There are no {analysis.input_noun} to analyse. Upload or choose some.")
    for key, _ in chosen:
        if key not in by_id:
            raise InputError(f"File {key} is not one of this sample's inputs.")
        if not by_id[key].complete:
            name = by_id[key].file.name
            raise InputError(f"{name} is not fully uploaded. Finish the upload, or remove it.")
    files = [by_id[key].file for key, _ in chosen]
    stored = without_shared_folder([file.name for file in files])
    names = [given or name for (_, given), name in zip(chosen, stored, strict=True)]
    for values in (names, stored):
        [(name, count)] = Counter(values).most_common(1)
        if count > 1:
            raise InputError(f"{name} is named twice, and would be counted twice. Name it once.")
    return dict(zip(names, files, strict=True))
