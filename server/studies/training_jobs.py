"""Jobs that learn from what a study already holds: its reviews, or its groups' tracks."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from server.context import reader, user
from server.results import reviewed
from server.studies import submission
from workers.catalogue import ANALYSES
from workers.core.analysis import AnyAnalysis
from workers.core.errors import InputError
from workers.jobs.queue import lifecycle
from workers.store.contents import group_spelling
from workers.store.current_results import IS_NEWEST, why_not_current
from workers.store.tables import RESULTS, File, Job, JobInput, Sample, StoredReview, Study


def from_reviews(study: Study, analysis: AnyAnalysis, species: str, effort: float) -> Job:
    query = select(File).join(File.sample).filter_by(study_id=study.id, species=species)
    reviewed_ids = select(StoredReview.file_id).filter_by(kind=analysis.kind, undone_at=None)
    files = reader().scalars(query.where(File.id.in_(reviewed_ids)).order_by(File.id)).all()
    if not analysis.training or not files:
        raise InputError(
            f"No {species} {analysis.input_noun} have reviews to learn from. Review some."
        )
    newest = select(Job).where(IS_NEWEST, Job.kind == analysis.kind).order_by(Job.id)
    jobs = reader().scalars(newest.where(Job.sample_id.in_({f.sample_id for f in files}))).all()
    settings: dict[str, object] = {"species": species, "effort": effort}
    model = submission.promoted(reader(), study.id).get((analysis.kind, species))
    settings |= {"model": model or jobs[-1].parameters["model"]} if model or jobs else {}
    settings |= analysis.training.settings_for_reviews([job.parameters for job in jobs])
    job = Job(
        study_id=study.id,
        user_id=user().id,
        kind=analysis.kind,
        action="train",
        parameters=submission.validate_settings(analysis, "train", settings).model_dump(),
        from_reviews=True,
    )
    with submission.queueing(job):
        job.inputs = [
            JobInput(
                name=f"{file.sample.name} ({file.sample_id})/{file.name}",
                file_id=file.id,
                subject=file.sample.subject or f"sample {file.sample_id}",
            )
            for file in files
        ]
    return job


def from_groups(study: Study, species: str, control: str, treated: str) -> Job:
    """Queue a hyperactivation fit on two groups' stored tracks, without the excluded ones.

    A file that was the control within its sample is a control here too, whatever the sample's
    group.
    """
    control, treated = (group_spelling(reader(), study.id, name) for name in (control, treated))
    results = _current_results(study, species, control, treated)
    copies: list[tuple[JobInput, str, list[str]]] = []
    controls = []
    for job, sample in results:
        tracks = reviewed.rows_of(job)["tracks"]
        for source in job.inputs:
            group = control if source.name in job.parameters["control"] else sample.treatment_group
            label = f"{sample.name} ({sample.id}) {source.name}".replace("/", " ")
            name = f"{group or '(no group)'}/{label}"  # a folder is a condition
            excluded = tracks.loc[tracks["rejected"] & (tracks["file"] == source.name), "track"]
            copies.append((source, name, excluded.tolist()))
            controls += [name] if group == control else []
    smoothing = results[0][0].parameters["smoothing"]
    settings = {"species": species, "smoothing": smoothing, "control": controls}
    settings |= {"override_mpp": True, "override_fps": True}  # the tracks keep what they were given
    fit = Job(
        study_id=study.id,
        user_id=user().id,
        kind="motility",
        action="analyse",
        parameters=submission.validate_settings(
            ANALYSES["motility"], "analyse", settings
        ).model_dump(),
        inputs=[
            JobInput(name=name, file_id=i.file_id, sha256=i.sha256, calibration=i.calibration)
            for i, name, _ in copies
        ],
    )
    with submission.queueing(fit) as (session, _):
        session.add(fit)
        session.flush()
        for copy in copies:
            _copy_tracks(session, fit, *copy)
    return fit


def _current_results(
    study: Study, species: str, control: str, treated: str
) -> Sequence[tuple[Job, Sample]]:
    if control == treated:
        raise InputError("The control and the treated group are the same. Choose two.")
    query = select(Job, Sample).where(Job.study_id == study.id, Job.kind == "motility", IS_NEWEST)
    query = query.join(Job.sample).filter_by(species=species).order_by(Sample.id)
    results = reader().execute(query.where(Sample.treatment_group.in_([control, treated]))).all()
    for job, sample in results:
        if reason := why_not_current(job):
            raise InputError(f"The sample {sample.name} has no current result. {reason}")
    if len({sample.treatment_group for _, sample in results}) < 2:
        raise InputError(
            "Each of the two groups needs a finished motility analysis. Run those first."
        )
    if len({job.parameters["smoothing"] for job, _ in results}) > 1:
        raise InputError("The groups differ in smoothing. Analyse them alike.")
    return results


def _copy_tracks(
    session: Session, fit: Job, source: JobInput, name: str, excluded: list[str]
) -> None:
    for table in (RESULTS["tracks"], RESULTS["points"], RESULTS["videos"]):
        chosen = (table.c.job_id == source.job_id) & (table.c.file == source.name)
        chosen &= table.c.track.not_in(excluded) if "track" in table.c else True
        is_control = name in fit.parameters["control"]
        lifecycle.copy_rows(session, table, chosen, job_id=fit.id, file=name, control=is_control)
