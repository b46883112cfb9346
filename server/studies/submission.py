"""Turn a request into a queued job: validate its settings, and choose and name its files."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session
from werkzeug.exceptions import Conflict

from server.auth import access, audit
from server.context import lab, reader, user
from workers import __version__
from workers.core.analysis import Action, AnyAnalysis
from workers.core.calibration import UNITS
from workers.core.errors import InputError
from workers.core.parameters import Parameters, settings_of
from workers.jobs.queue import lifecycle, reruns
from workers.pipeline.inputs import without_shared_folder
from workers.store.contents import SampleFile, contents, lock_sample, suitable
from workers.store.tables import File, Job, JobInput, Microscope, Promotion, Sample, Study

Chosen = Sequence[tuple[int, str | None]]
"""File ids, each with what the tables should call it."""


def validate_settings(
    analysis: AnyAnalysis, action: Action, settings: Mapping[str, Any]
) -> Parameters:
    """Validate the settings. A named model must be in, or promoted in, a study of the user's."""

    def find_model(name: str) -> Path:
        promoting = access.visible(Study).join(Promotion).where(Promotion.model == name)
        makers = select(Job) if reader().scalar(promoting.limit(1)) else access.visible(Job)
        makers = makers.where(lifecycle.model_maker(name), Job.kind == analysis.kind)
        if not (maker := reader().scalar(makers)):
            if reader().scalar(promoting.limit(1)):
                raise ValueError(
                    f"The promoted model {name} has been deleted. Roll it back, or choose another"
                )
            names = [*model.shipped_models, "job-ID of a job that made one"]
            raise ValueError(f"There is no model {name}: choose {' or '.join(names)}")
        return lab().disk.model(name, maker)

    model = analysis.parameters_for(action)
    return model.model_validate(settings, context={"find_model": find_model})


def promoted(session: Session, study_id: int) -> dict[tuple[str, str], str]:
    """The model that a study uses for each kind and species, where it has chosen one."""
    query = select(Promotion).filter_by(study_id=study_id).order_by(Promotion.id)
    return {(p.kind, p.species): p.model for p in session.scalars(query)}


def with_defaults(
    study_id: int,
    analysis: AnyAnalysis,
    action: Action,
    settings: Mapping[str, Any],
    microscope: str = "",
) -> dict[str, Any]:
    """Fill in the study's model, and what a microscope's profile holds."""
    defaults: dict[str, Any] = {}
    model = promoted(reader(), study_id).get((analysis.kind, str(settings.get("species"))))
    if model and not settings.get("control"):
        defaults["model"] = model
    if microscope:
        if not (profile := reader().scalar(select(Microscope).filter_by(name=microscope))):
            raise InputError(f"There is no microscope {microscope}. Save its profile first.")
        defaults |= {name: getattr(profile, name) for name in ("mpp", "fps", "depth")}
        # A profile is for files that state nothing. Only a value that was typed can override.
        defaults |= {f"override_{n}": False for n in UNITS if defaults[n] and not settings.get(n)}
    known = analysis.parameters_for(action).model_fields
    return {name: value for name, value in defaults.items() if name in known} | dict(settings)


@contextmanager
def queueing(job: Job) -> Iterator[tuple[Session, dict[str, JobInput]]]:
    """A transaction that ends by storing the job and waking a worker.

    Within it, the caller sets `job.inputs`, and adds any inputs to reuse to the yielded dictionary.
    """
    reused: dict[str, JobInput] = {}
    with lab().database.write() as session:
        yield session, reused
        queue = lifecycle.create(session, job, reused)
        audit.record(session, "started", job)
    lab().wake(queue, 1)


def start(
    samples: Sequence[Sample],
    analysis: AnyAnalysis,
    action: Action,
    settings: Mapping[str, Any],
    chosen: Chosen | None = None,
    declined: Sequence[int] | None = None,
    tonight: bool = False,
    microscope: str = "",
) -> Job:
    """Queue a job on the chosen files, or on all that suit. Only training spans samples."""
    if not samples:
        raise InputError("There is no sample of that species. Add one, with its files.")
    settings = {"species": samples[0].species, **settings}
    settings = with_defaults(samples[0].study_id, analysis, action, settings, microscope)
    parameters = validate_settings(analysis, action, settings)
    if other := next((s for s in samples if s.species != parameters.species), None):
        raise InputError(f"The sample {other.name} is {other.species}, not {parameters.species}.")
    job = Job(
        study_id=samples[0].study_id,
        sample_id=samples[0].id if action == "analyse" else None,
        user_id=user().id,
        kind=analysis.kind,
        action=action,
        parameters=parameters.model_dump(),
        night=lab().settings.night if tonight else None,
    )
    with queueing(job) as (session, reused):
        job.inputs = _inputs(session, samples, analysis, job, chosen, declined)
        archived = select(File.id).filter_by(sample_id=job.sample_id, presence="archived")
        if ids := set(session.scalars(archived)):  # they cannot be read again
            reused |= reruns.reusable(session, job, [i for i in job.inputs if i.file_id in ids])
    return job


def retry(earlier: Job) -> Job:
    """Repeat a job on the sample's present files. Inputs that already have rows are not rerun."""
    if earlier.state not in ("failed", "cancelled") and earlier.standing != "outdated":
        raise Conflict(
            f"Only a failed, cancelled or outdated job can be retried, and this is {earlier.state}."
        )
    same = ("study_id", "sample_id", "kind", "action", "parameters", "from_reviews")
    job = Job(user_id=user().id, **{name: getattr(earlier, name) for name in same})
    with queueing(job) as (session, reused):
        if job.sample_id:
            lock_sample(session, job.sample_id)
            items = contents(session, job.sample_id)
            job.inputs = reruns.present_inputs(lab().disk, job.kind, items, earlier)
            by_id = {item.file.id: item for item in items}
            for i in job.inputs:
                _complete_item(by_id, i.file_id or 0)
            job.parameters = job.parameters | reruns.sample_settings(earlier, items, job.inputs)
            reused |= reruns.reusable(session, job, job.inputs)
        else:  # it learns from the study's files, or fits a model to copies of their tracks
            kept = [i for i in earlier.inputs if i.file_id]
            job.inputs = [JobInput(name=i.name, file_id=i.file_id, subject=i.subject) for i in kept]
            if earlier.results_folder and earlier.version == __version__:
                reused |= {i.name: i for i in kept if not i.error}
            elif job.action == "analyse":  # its files have neither the scale nor the exclusions
                raise Conflict("Its tracks cannot be reused. Fit the model again, under Models.")
        if not job.inputs:
            raise InputError("Its files have been removed. Upload them, and start a new analysis.")
    return job


def _inputs(
    session: Session,
    samples: Sequence[Sample],
    analysis: AnyAnalysis,
    job: Job,
    chosen: Chosen | None,
    declined: Sequence[int] | None,
) -> list[JobInput]:
    owners = {sample.id: sample for sample in samples}
    suited: list[SampleFile] = []
    items: dict[int, SampleFile] = {}
    for sample_id in sorted(owners):
        lock_sample(session, sample_id)
        in_sample = contents(session, sample_id)
        items |= {item.file.id: item for item in in_sample}
        suited += suitable(analysis, in_sample, job.action != "analyse")
    chosen = [(item.file.id, None) for item in suited] if chosen is None else chosen
    listed = {key for key, _ in chosen}.union(declined or ())
    if declined is not None and (late := [i.file.name for i in suited if i.file.id not in listed]):
        raise Conflict(f"{late[0]} has arrived since the files were listed. Reload the page.")
    if not chosen:
        raise InputError(f"There are no {analysis.input_noun} to analyse. Upload or choose some.")
    files = [_complete_item(items, key).file for key, _ in chosen]
    if job.night and (bad := next((file for file in files if file.problem), None)):
        raise InputError(f"{bad.name}: {bad.problem}")
    stored = without_shared_folder([file.name for file in files])
    if len(samples) > 1:
        stored = [f"{owners[file.sample_id].name}/{file.name}" for file in files]
    names = [given or name for (_, given), name in zip(chosen, stored, strict=True)]
    for values in (names, stored):
        [(name, count)] = Counter(values).most_common(1)
        if count > 1:
            raise InputError(f"{name} is named twice, and would be counted twice. Name it once.")

    by_name = reruns.frames_joined(lab().disk, analysis, dict(zip(names, files, strict=True)))
    renamed = {file.name: name for name, file in by_name.items()} | {name: name for name in by_name}
    for setting in settings_of(analysis.parameters_for(job.action)):
        if setting.kind == "inputs":
            wanted = job.parameters[setting.name]
            if missing := set(wanted) - {*renamed, *(file.name for file in files)}:
                raise InputError(
                    f"The {setting.name} {min(missing)} is not a chosen file. Choose it."
                )
            job.parameters[setting.name] = [renamed[name] for name in wanted if name in renamed]

    def subject(sample: Sample) -> str:
        return (sample.subject or f"sample {sample.id}") if len(samples) > 1 else ""

    return [
        JobInput(name=name, file_id=file.id, subject=subject(owners[file.sample_id]))
        for name, file in by_name.items()
    ]


def _complete_item(items: Mapping[int, SampleFile], key: int) -> SampleFile:
    if key not in items:
        raise InputError(f"File {key} is not one of this sample's inputs.")
    if not items[key].complete:
        file = items[key].file
        if file.origin:
            raise InputError(f"{file.name} is still being copied. Wait until it stops changing.")
        raise InputError(f"{file.name} is not fully uploaded. Finish the upload, or remove it.")
    return items[key]
