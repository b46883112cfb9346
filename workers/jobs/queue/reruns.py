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
from workers.follicles import parse_sections
from workers.formats.names import FileFinder
from workers.pipeline.inputs import bundled, present_stamp, without_shared_folder
from workers.store.contents import SampleFile, suitable
from workers.store.disk import Disk
from workers.store.tables import File, Job, JobInput


def present_files(
    disk: Disk, kind: str, items: Sequence[SampleFile], earlier: Job | None
) -> list[File]:
    """The earlier job's files as they are now, and all that have arrived since.

    A file that was not chosen for the earlier job stays out.
    """
    analysis, wanted = ANALYSES[kind], {file_id for _, file_id in _match_files(earlier, items)}
    uploads = (item.file for item in items if item.file.id in wanted and not item.file.origin)
    frames = {path for f in uploads for path in analysis.frames(disk.path(f))}
    wanted |= {
        item.file.id
        for item in suitable(analysis, items)
        if not earlier or item.changed_at > earlier.created_at or disk.path(item.file) in frames
    }
    return [item.file for item in items if item.file.id in wanted]


def present_inputs(
    disk: Disk, kind: str, items: Sequence[SampleFile], earlier: Job | None
) -> list[JobInput]:
    """`present_files` as inputs. If no upload is new, they keep their earlier names and order."""
    analysis, files = ANALYSES[kind], present_files(disk, kind, items, earlier)
    stored = [file.name for file in files]
    is_watched = any(file.origin for file in files)
    table_names = stored if is_watched else without_shared_folder(stored)
    joined = frames_joined(disk, analysis, dict(zip(table_names, files, strict=True)))
    names = {file_id: old.name for old, file_id in _match_files(earlier, items)}
    if is_watched or names.keys() != {file.id for file in joined.values()}:
        names = {file.id: name for name, file in joined.items()}
    return [JobInput(name=name, file_id=file_id) for file_id, name in names.items()]


def frames_joined(disk: Disk, analysis: AnyAnalysis, files: Mapping[str, File]) -> dict[str, File]:
    """The files by name, with one for each video that was uploaded as numbered frames."""
    paths = {name: disk.path(file) for name, file in files.items() if not file.origin}
    uploads = bundled(analysis, [Input(name, path, path) for name, path in paths.items()])
    if incomplete := next((video for video in uploads if video.problem), None):
        raise InputError(f"{incomplete.name}: {incomplete.problem}")
    names = {video.path: video.name for video in uploads}
    renamed = ((n if file.origin else names.get(paths[n]), file) for n, file in files.items())
    return {name: file for name, file in renamed if name}


def _match_files(earlier: Job | None, items: Sequence[SampleFile]) -> list[tuple[JobInput, int]]:
    """Pair each earlier input with its file's id, or the id of a new file with the same name."""
    inputs = earlier.inputs if earlier else []
    taken = {old.file_id for old in inputs}
    spare = {item.file.name: item.file.id for item in items if item.file.id not in taken}
    present = {item.file.id for item in items}
    finder, followed = FileFinder(spare), []
    for old in inputs:
        if old.file_id in present:
            followed.append((old, old.file_id))
        elif len(named := finder.find(old.name)) == 1 and named[0] in spare:
            followed.append((old, spare.pop(named[0])))
    return followed


def sample_settings(
    earlier: Job, items: Sequence[SampleFile], inputs: Sequence[JobInput]
) -> dict[str, Any]:
    """The earlier job's settings that name files or sections, translated to these inputs."""
    now = {new.file_id: (number, new.name) for number, new in enumerate(inputs, 1)}
    moved = {old.name: now[key] for old, key in _match_files(earlier, items) if key in now}
    numbers = {n: moved[i.name][0] for n, i in enumerate(earlier.inputs, 1) if i.name in moved}
    settings: dict[str, Any] = {}
    for setting in settings_of(ANALYSES[earlier.kind].parameters_for("analyse")):
        value = earlier.parameters.get(setting.name)
        if value and setting.kind == "inputs":
            settings[setting.name] = [moved[name][1] for name in value if name in moved]
        elif value and setting.is_of_one_sample:
            kept = (
                f"{numbers[n]}:{section}" for n, section in parse_sections(value) if n in numbers
            )
            settings[setting.name] = ", ".join(kept)
    return settings


def reusable(session: Session, job: Job, inputs: Sequence[JobInput]) -> dict[str, JobInput]:
    """For each input's name, a finished input of the study whose rows would be identical."""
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
        earlier.sha256: earlier
        for earlier, provenance in session.execute(finished.order_by(JobInput.id))
        if provenance and Provenance(**provenance).is_reusable_for(settings)
    }
    return {name: by_checksum[key] for name, key in checksums.items() if key in by_checksum}


def _checksums(session: Session, kind: str, inputs: Sequence[JobInput]) -> dict[str, str]:
    """By name, the checksum of each input whose file is known not to have changed."""
    keys = [job_input.file_id for job_input in inputs]
    files = {file.id: file for file in session.scalars(select(File).where(File.id.in_(keys)))}
    query = select(JobInput.file_id, JobInput.stamp, JobInput.sha256).where(
        JobInput.file_id.in_(keys), JobInput.sha256.is_not(None), JobInput.error.is_(None)
    )
    known: dict[tuple[int | None, str | None], str | None] = {}
    for file_id, stamp, checksum in session.execute(query):
        known[file_id, stamp if files[file_id or 0].origin else None] = checksum

    def checksum_of(file: File) -> str | None:
        if not file.origin:  # an upload never changes; a replacement is another row
            return known.get((file.id, None))
        stamp = present_stamp(ANALYSES[kind], Path(file.origin))
        if file.pickup and (file.presence == "archived" or file.pickup.has_stamp(stamp)):
            return file.pickup.sha256 or known.get((file.id, stamp or ""))
        return known.get((file.id, stamp or ""))

    return {i.name: sha256 for i in inputs if (sha256 := checksum_of(files[i.file_id or 0]))}
