"""Analyse a sample again: which files and settings to take, and which rows to reuse."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from workers.catalogue import ANALYSES
from workers.core.analysis import AnyAnalysis
from workers.core.data import Input
from workers.core.errors import InputError
from workers.core.parameters import settings_of
from workers.core.provenance import Provenance
from workers.follicles import places
from workers.formats.names import FileFinder
from workers.pipeline.inputs import bundled, present_stamp, without_shared_folder
from workers.store.contents import Item, suitable
from workers.store.disk import Disk
from workers.store.tables import File, Job, JobInput


def present_files(disk: Disk, kind: str, items: Sequence[Item], earlier: Job | None) -> list[File]:
    """The earlier job's files as they are now, and all that have arrived since.

    A file that was not chosen for the earlier job stays out.
    """
    analysis, used = ANALYSES[kind], {file_id for _, file_id in _followed(earlier, items)}
    uploads = (item.file for item in items if item.file.id in used and not item.file.origin)
    frames = {path for f in uploads for path in analysis.frames(disk.path(f))}
    used |= {
        item.file.id
        for item in suitable(analysis, items)
        if not earlier or item.changed_at > earlier.created_at or disk.path(item.file) in frames
    }
    return [item.file for item in items if item.file.id in used]


def present_inputs(
    disk: Disk, kind: str, items: Sequence[Item], earlier: Job | None
) -> list[JobInput]:
    """Those files as inputs. If no upload is new, they keep the earlier job's names and order."""
    analysis, files = ANALYSES[kind], present_files(disk, kind, items, earlier)
    stored = [file.name for file in files]
    is_watched = any(file.origin for file in files)
    called = stored if is_watched else without_shared_folder(stored)
    joined = frames_joined(disk, analysis, dict(zip(called, files, strict=True)))
    names = {file_id: used.name for used, file_id in _followed(earlier, items)}
    if is_watched or names.keys() != {file.id for file in joined.values()}:
        names = {file.id: name for name, file in joined.items()}
    return [JobInput(name=name, file_id=file_id) for file_id, name in names.items()]


def frames_joined(disk: Disk, analysis: AnyAnalysis, files: Mapping[str, File]) -> dict[str, File]:
    """The files by name, with one for each video that was uploaded as numbered frames."""
    paths = {name: disk.path(file) for name, file in files.items() if not file.origin}
    uploads = bundled(analysis, [Input(name, path, path) for name, path in paths.items()])
    if partial := next((each for each in uploads if each.problem), None):
        raise InputError(f"{partial.name}: {partial.problem}")
    called = {each.path: each.name for each in uploads}
    renamed = ((n if file.origin else called.get(paths[n]), file) for n, file in files.items())
    return {name: file for name, file in renamed if name}


def _followed(earlier: Job | None, items: Sequence[Item]) -> list[tuple[JobInput, int]]:
    """Each input with the id of its file, or of the file that has taken that one's name."""
    inputs = earlier.inputs if earlier else []
    taken = {used.file_id for used in inputs}
    spare = {item.file.name: item.file.id for item in items if item.file.id not in taken}
    finder, held, followed = FileFinder(spare), {item.file.id for item in items}, []
    for used in inputs:
        if used.file_id in held:
            followed.append((used, used.file_id))
        elif len(named := finder.find(used.name)) == 1 and named[0] in spare:
            followed.append((used, spare.pop(named[0])))
    return followed


def own_settings(earlier: Job, items: Sequence[Item], inputs: Sequence[JobInput]) -> dict[str, Any]:
    """The earlier job's settings that name files or sections, translated to these inputs."""
    now = {used.file_id: (number, used.name) for number, used in enumerate(inputs, 1)}
    moved = {used.name: now[key] for used, key in _followed(earlier, items) if key in now}
    numbers = {n: moved[u.name][0] for n, u in enumerate(earlier.inputs, 1) if u.name in moved}
    settings: dict[str, Any] = {}
    for setting in settings_of(ANALYSES[earlier.kind].parameters_for("analyse")):
        value = earlier.parameters.get(setting.name)
        if value and setting.kind == "inputs":
            settings[setting.name] = [moved[name][1] for name in value if name in moved]
        elif value and setting.is_of_one_sample:
            kept = (f"{numbers[n]}:{section}" for n, section in places(value) if n in numbers)
            settings[setting.name] = ", ".join(kept)
    return settings


def reusable(session: Session, job: Job, inputs: Sequence[JobInput]) -> dict[str, JobInput]:
    """By name, a finished input of the study whose content and rows would be the same."""
    checksums = _checksums(session, job.kind, inputs)
    settings = ANALYSES[job.kind].parameters.row_settings(job.parameters)
    finished = (
        select(JobInput, Job.provenance)
        .join(Job)
        .where(
            Job.study_id == job.study_id,
            Job.kind == job.kind,
            Job.results_folder.is_not(None),
            JobInput.error.is_(None),
            JobInput.sha256.in_(set(checksums.values())),
        )
    )
    by_checksum = {
        used.sha256: used
        for used, provenance in session.execute(finished.order_by(JobInput.id))
        if provenance and Provenance(**provenance).is_reusable_for(settings)
    }
    return {name: by_checksum[key] for name, key in checksums.items() if key in by_checksum}


def _checksums(session: Session, kind: str, inputs: Sequence[JobInput]) -> dict[str, str]:
    """By name, the checksum of each input whose file is known not to have changed."""
    keys = [used.file_id for used in inputs]
    files = {file.id: file for file in session.scalars(select(File).where(File.id.in_(keys)))}
    read = select(JobInput.file_id, JobInput.stamp, JobInput.sha256).where(
        JobInput.file_id.in_(keys), JobInput.sha256.is_not(None), JobInput.error.is_(None)
    )
    known: dict[tuple[int | None, str | None], str | None] = {}
    for file_id, stamp, checksum in session.execute(read):
        known[file_id, stamp if files[file_id or 0].origin else None] = checksum

    def checksum_of(file: File) -> str | None:
        if not file.origin:  # an upload never changes; a replacement is another row
            return known.get((file.id, None))
        stamp = present_stamp(ANALYSES[kind], Path(file.origin))
        if file.pickup and (file.presence == "archived" or file.pickup.has_stamp(stamp)):
            return file.pickup.sha256 or known.get((file.id, stamp or ""))
        return known.get((file.id, stamp or ""))

    return {u.name: own for u in inputs if (own := checksum_of(files[u.file_id or 0]))}
