"""The pages of studies, samples and results."""

from collections import defaultdict

from flask import Blueprint, render_template, url_for
from sqlalchemy import func, select
from sqlalchemy.orm import defer

from server import access, samples
from server.api.jobs import described, records
from server.context import reader
from workers.catalogue import ANALYSES
from workers.inputs import suited
from workers.species import SPECIES
from workers.store.tables import Job, Sample, Study

pages = Blueprint("records", __name__)


def _own_models() -> dict[str, list[tuple[str, str]]]:
    """For each kind, the name and description of each model that the user may use."""
    makers = access.visible(Job).where(Job.made_model).options(defer(Job.summary))
    models = defaultdict(list)
    for job in reader().scalars(makers.order_by(Job.id.desc()).limit(200)):
        about = f"{job.parameters['species']}, {job.study.name}, {job.created_at:%Y-%m-%d}"
        models[job.kind].append((f"job-{job.id}", about))
    return models


@pages.get("/")
def home() -> str:
    count = select(func.count()).where(Sample.study_id == Study.id).scalar_subquery()
    studies = reader().execute(access.visible(Study).add_columns(count).order_by(Study.id.desc()))
    return render_template("home.html", studies=studies.all())


@pages.get("/studies/<int:study_id>")
def study(study_id: int) -> str:
    shown = access.get(Study, study_id)
    own = Sample.study_id == study_id
    found = reader().scalars(select(Sample).where(own).order_by(Sample.id)).all()
    jobs = select(Job).where(Job.study_id == study_id).options(defer(Job.summary)).order_by(Job.id)
    by_sample = defaultdict(list)
    for job in records(reader().scalars(jobs).all()):
        by_sample[job.sample_id].append(job)
    return render_template(
        "study.html",
        study=shown,
        samples=found,
        jobs=by_sample,
        species=SPECIES,
        models=_own_models(),
    )


@pages.get("/samples/<int:sample_id>")
def sample(sample_id: int) -> str:
    shown = access.get(Sample, sample_id)
    items = samples.contents(reader(), sample_id)
    query = select(Job).where(Job.sample_id == sample_id).options(defer(Job.summary))
    jobs = records(reader().scalars(query.order_by(Job.id)).all())
    names = [item.file.name for item in items]
    suitable = {kind: set(suited(analysis, names)) for kind, analysis in ANALYSES.items()}
    # Where files suit two analyses, a few images are more likely slides, and many are a smear.
    kinds = ["follicles", "morphology"][:: 1 if len(items) < 3 else -1] + ["motility"]
    likeliest = max(kinds, key=lambda kind: len(suitable[kind]))
    return render_template(
        "sample.html",
        sample=shown,
        items=items,
        jobs=jobs,
        suited=suitable,
        models=_own_models(),
        chosen=jobs[-1].kind if jobs else likeliest,
        earlier={job.kind: job.parameters for job in jobs},
    )


@pages.get("/jobs/<int:job_id>")
def job(job_id: int) -> str:
    found = access.get(Job, job_id)
    return render_template(
        "job.html",
        job=described(found),
        sample=found.sample,
        analysis=ANALYSES[found.kind],
        study=found.study,
        address=lambda name: url_for("jobs.download", id=job_id, name=name),
    )
