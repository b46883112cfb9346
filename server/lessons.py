"""Jobs that learn from what a study already holds: its reviews, or its groups' tracks."""

from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from server import current, launch
from server.context import reader, user
from tracker.errors import InputError
from workers.analysis import Analysis
from workers.catalogue import ANALYSES
from workers.jobs import lifecycle
from workers.store.tables import RESULTS, File, Job, JobInput, Sample, StoredReview, Study


def from_reviews(study: Study, analysis: Analysis, species: str, effort: float) -> Job:
    own = select(File).join(File.sample).filter_by(study_id=study.id, species=species)
    reviewed = select(StoredReview.file_id).filter_by(kind=analysis.kind, undone_at=None)
    files = reader().scalars(own.where(File.id.in_(reviewed)).order_by(File.id)).all()
    if not analysis.training or not files:
        raise InputError(
            f"No {species} {analysis.input_noun} have reviews to learn from. Review some."
        )
    used = select(Job).join(Job.inputs).where(JobInput.file_id.in_([file.id for file in files]))
    used = used.where(Job.kind == analysis.kind, Job.action == "analyse").order_by(Job.id)
    jobs = list({job.sample_id: job for job in reader().scalars(used)}.values())
    settings: dict[str, object] = {"species": species, "effort": effort}
    model = launch.promoted(reader(), study.id).get((analysis.kind, species))
    settings |= {"model": model or jobs[-1].parameters["model"]} if model or jobs else {}
    if analysis.zoomable:
        if len(scales := {job.parameters["mpp"] for job in jobs}) > 1:
            raise InputError("The reviewed slides were given different scales. Analyse them alike.")
        settings["mpp"] = scales.pop() if scales else None
    else:
        settings["backbone"] = "model"
    job = Job(
        study_id=study.id,
        user_id=user().id,
        kind=analysis.kind,
        action="train",
        parameters=launch.checked(analysis, "train", settings).model_dump(),
        from_reviews=True,
    )
    with launch.queueing(job):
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
    """The videos are not tracked again. Their rows are copied, less the excluded tracks.

    A file that was a sample's own control is a control here too, whatever the sample's group.
    """
    found = _latest_tracks(study, species, control, treated)
    copies: list[tuple[JobInput, str, list[str]]] = []
    controls = []
    for job, sample in found:
        tracks = current.rows_of(job)["tracks"]
        for used in job.inputs:
            group = control if used.name in job.parameters["control"] else sample.treatment_group
            own = f"{sample.name} ({sample.id}) {used.name}".replace("/", " ")
            name = f"{group or '(no group)'}/{own}"  # a folder is a condition
            excluded = tracks.loc[tracks["rejected"] & (tracks["file"] == used.name), "track"]
            copies.append((used, name, excluded.tolist()))
            controls += [name] if group == control else []
    smoothing = found[0][0].parameters["smoothing"]
    settings = {"species": species, "smoothing": smoothing, "control": controls}
    fit = Job(
        study_id=study.id,
        user_id=user().id,
        kind="motility",
        action="analyse",
        parameters=launch.checked(ANALYSES["motility"], "analyse", settings).model_dump(),
        inputs=[JobInput(name=name, file_id=u.file_id, sha256=u.sha256) for u, name, _ in copies],
    )
    with launch.queueing(fit) as session:
        session.add(fit)
        session.flush()
        for copy in copies:
            _copy_tracks(session, fit, *copy)
    return fit


def _latest_tracks(
    study: Study, species: str, control: str, treated: str
) -> Sequence[tuple[Job, Sample]]:
    if control == treated:
        raise InputError("The control and the treated group are the same. Choose two.")
    latest = select(func.max(Job.id)).filter_by(study_id=study.id, kind="motility", state="done")
    own = select(Job, Sample).join(Job.sample).filter_by(species=species).order_by(Sample.id)
    own = own.where(Job.id.in_(latest.group_by(Job.sample_id).correlate(None)))
    found = reader().execute(own.where(Sample.treatment_group.in_([control, treated]))).all()
    if len({sample.treatment_group for _, sample in found}) < 2:
        raise InputError(
            "Each of the two groups needs a finished motility analysis. Run those first."
        )
    if len({job.parameters["smoothing"] for job, _ in found}) > 1:
        raise InputError("The groups differ in smoothing. Analyse them alike.")
    return found


def _copy_tracks(
    session: Session, fit: Job, used: JobInput, name: str, excluded: list[str]
) -> None:
    for table in (RESULTS[each] for each in ("tracks", "points", "videos")):
        own = (table.c.job_id == used.job_id) & (table.c.file == used.name)
        own &= table.c.track.not_in(excluded) if "track" in table.c else True
        is_control = name in fit.parameters["control"]
        lifecycle.copy_rows(session, table, own, job_id=fit.id, file=name, control=is_control)
