"""Jobs that learn from what a study already holds: its reviews, or its groups' tracks."""

from sqlalchemy import insert, literal, select, update
from sqlalchemy.orm import Session

from server import audit, current, launch
from server.context import lab, reader, user
from server.series import series_of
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
    job.inputs = [
        JobInput(
            name=f"{file.sample.name} ({file.sample_id})/{file.name}",
            file_id=file.id,
            subject=file.sample.subject or f"sample {file.sample_id}",
        )
        for file in files
    ]
    with lab().database.write() as session:
        queue = lifecycle.create(session, job)
        audit.record(session, "started", job)
    lab().wake(queue, 1)
    return job


def from_groups(study: Study, species: str, control: str, treated: str) -> Job:
    """The videos are not tracked again. Their rows are copied, less the excluded tracks."""
    if control == treated:
        raise InputError("The control and the treated group are the same. Choose two.")
    latest = {job.sample_id: job for own in series_of(study, "motility")[::-1] for job in own.jobs}
    jobs = [
        job
        for job in latest.values()
        if job.sample and job.sample.treatment_group in (control, treated)
    ]
    jobs = [job for job in jobs if job.parameters["species"] == species]
    if len({job.sample.treatment_group for job in jobs if job.sample}) < 2:
        raise InputError(
            "Each of the two groups needs a finished motility analysis. Run those first."
        )
    if len({job.parameters["smoothing"] for job in jobs}) > 1:
        raise InputError("The groups differ in smoothing. Analyse them alike.")
    copies, controls = [], []
    for job in jobs:
        sample, tracks = job.sample or Sample(), current.rows_of(job)["tracks"]
        for used in job.inputs:
            own = f"{sample.name} ({sample.id}) {used.name}".replace("/", " ")
            name = f"{sample.treatment_group or '(no group)'}/{own}"  # a folder is a condition
            excluded = tracks.loc[tracks["rejected"] & (tracks["file"] == used.name), "track"]
            copies.append((used, name, excluded.tolist()))
            controls += [name] if sample.treatment_group == control else []
    settings = {key: jobs[0].parameters[key] for key in ("species", "smoothing")} | {
        "control": controls
    }
    fit = Job(
        study_id=study.id,
        user_id=user().id,
        kind="motility",
        action="analyse",
        parameters=launch.checked(ANALYSES["motility"], "analyse", settings).model_dump(),
        inputs=[
            JobInput(name=name, file_id=used.file_id, sha256=used.sha256)
            for used, name, _ in copies
        ],
    )
    with lab().database.write() as session:
        queue = lifecycle.create(session, fit)
        for copy in copies:
            _copy_rows(session, fit, *copy)
        videos = RESULTS["videos"]
        session.execute(
            update(videos)
            .where(videos.c.job_id == fit.id)
            .values(control=videos.c.file.in_(controls))
        )
        audit.record(session, "started", fit)
    lab().wake(queue, 1)
    return fit


def _copy_rows(session: Session, job: Job, used: JobInput, name: str, excluded: list[str]) -> None:
    for table in (RESULTS[each] for each in ("tracks", "points", "videos")):
        kept = [column for column in table.c if column.name not in ("id", "job_id", "file")]
        rows = select(literal(job.id), literal(name), *kept).order_by(table.c.id)
        rows = rows.where(table.c.job_id == used.job_id, table.c.file == used.name)
        rows = rows.where(table.c.track.not_in(excluded)) if "track" in table.c else rows
        session.execute(insert(table).from_select([table.c.job_id, table.c.file, *kept], rows))
