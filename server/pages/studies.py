"""The list of studies, and the pages of one."""

from collections import defaultdict

from flask import Blueprint, render_template
from sqlalchemy import func, select
from sqlalchemy.orm import defer

from server.api.jobs import job_records
from server.api.studies import members
from server.auth import access
from server.context import reader
from server.pages.choices import form_choices
from server.pages.listing import listing
from workers.core.data import AGAINST_CURRENT
from workers.core.species import SPECIES
from workers.store.contents import groups_of
from workers.store.current_results import IS_NEWEST
from workers.store.tables import File, Job, Root, Sample, Schedule, StoredReview, Study, User

pages = Blueprint("study", __name__)


def study_page(template: str, study: Study, **values: object) -> str:
    return render_template(template, study=study, is_member=access.is_member(study), **values)


@pages.get("/")
def home() -> str:
    count = select(func.count()).where(Sample.study_id == Study.id).scalar_subquery()
    query = access.visible(Study).add_columns(count).order_by(Study.id.desc())
    return render_template("home.html", studies=listing(query, Study.name))


@pages.get("/studies/<int:study_id>")
def samples(study_id: int) -> str:
    study = access.get(Study, study_id)
    query = select(Sample).where(Sample.study_id == study_id).order_by(Sample.id.desc())
    page = listing(query, Sample.name, Sample.subject, Sample.treatment_group)
    newest = select(Job).where(IS_NEWEST, Job.sample_id.in_([sample.id for sample in page.rows]))
    jobs = newest.options(defer(Job.summary)).order_by(Job.id)
    by_sample = defaultdict(list)
    for job in job_records(reader().scalars(jobs).all()):
        by_sample[job.sample_id].append(job)
    values = {"samples": page, "jobs": by_sample, "groups": groups_of(reader(), study_id)}
    return study_page("study.html", study, species=SPECIES, **values)


@pages.get("/studies/<int:study_id>/schedules")
def schedules(study_id: int) -> str:
    query = select(Schedule).where(Schedule.study_id == study_id).order_by(Schedule.id)
    missing = select(Sample.schedule_id, func.count()).join(File).filter_by(presence="missing")
    missing = missing.where(Sample.study_id == study_id).group_by(Sample.schedule_id)
    return study_page(
        "schedules.html",
        study := access.get(Study, study_id),
        schedules=reader().scalars(query).all(),
        missing=dict(reader().execute(missing).all()),
        roots=reader().scalars(select(Root.path).order_by(Root.path)).all(),
        species=SPECIES,
        choices=form_choices(study),
    )


@pages.get("/studies/<int:study_id>/settings")
def settings(study_id: int) -> str:
    study = access.get(Study, study_id)
    names = reader().scalars(select(User.name).where(User.is_active).order_by(User.name))
    current = members(study)
    others = [name for name in names if name not in {member.name for member in current}]
    return study_page("study_settings.html", study, members=current, others=others)


@pages.get("/studies/<int:study_id>/models")
def models(study_id: int) -> str:
    study = access.get(Study, study_id)
    has_model = (Job.study_id == study_id) & (Job.sample_id.is_(None) | Job.made_model)
    jobs = reader().scalars(select(Job).where(has_model).order_by(Job.id.desc()).limit(50)).all()
    samples = select(Sample).filter_by(study_id=study_id).subquery()
    done = select(Job.kind, samples.c.species).join(samples, samples.c.id == Job.sample_id)
    done = done.where(Job.state == "done").distinct()
    reviews = select(StoredReview.kind, samples.c.species, func.count()).filter_by(undone_at=None)
    reviews = reviews.join(samples, samples.c.id == StoredReview.sample_id)
    reviews = reviews.group_by(StoredReview.kind, samples.c.species)
    review_counts = {(row.kind, row.species): 0 for row in reader().execute(done)}
    review_counts |= {(kind, species): count for kind, species, count in reader().execute(reviews)}
    groups = select(samples.c.species, samples.c.treatment_group).distinct()
    return study_page(
        "models.html",
        study,
        jobs=list(zip(job_records(jobs), (job.summary for job in jobs), strict=True)),
        analysed=dict(sorted(review_counts.items())),
        species=reader().scalars(select(samples.c.species).distinct()).all(),
        groups=sorted(reader().execute(groups)),
        choices=form_choices(study),
        against_current=AGAINST_CURRENT,
    )
