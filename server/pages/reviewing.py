"""The pages on which a study's results are reviewed, checked and compared."""

from flask import Blueprint, request
from sqlalchemy import select

from server import access
from server.api import cards, checks, comparisons
from server.api.reviews import choices
from server.context import reader
from server.pages.studies import study_page
from server.series import chosen, series_of
from workers.catalogue import ANALYSES
from workers.store.tables import GroupCheck, Job, Study

pages = Blueprint("review", __name__)


@pages.get("/studies/<int:study_id>/review")
def overview(study_id: int) -> str:
    from server.checks import fingerprint, is_valid

    study = access.get(Study, study_id)
    series = {kind: series_of(study, kind) for kind, each in ANALYSES.items() if not each.moving}
    stored = (
        reader()
        .scalars(select(GroupCheck).filter_by(study_id=study_id).order_by(GroupCheck.id))
        .all()
    )
    groups = []
    for own in series["follicles"]:
        for name in dict.fromkeys(job.sample.treatment_group for job in own.jobs if job.sample):
            jobs = [job for job in own.jobs if job.sample and job.sample.treatment_group == name]
            marks = {str(job.sample_id): fingerprint(job) for job in jobs}
            fitting = [
                check
                for check in stored
                if check.covers.items() <= marks.items() and is_valid(check)
            ]
            check = checks.described(fitting[-1]) if fitting else None
            covered = len(fitting[-1].covers) if fitting else 0
            groups.append(
                {
                    "series": own,
                    "name": name,
                    "samples": len(jobs),
                    "covered": covered,
                    "check": check,
                }
            )
    return study_page("review.html", study, series=series, groups=groups)


@pages.get("/studies/<int:study_id>/gallery")
def gallery(study_id: int) -> str:
    study, wanted = access.get(Study, study_id), cards.Wanted.model_validate(request.args.to_dict())
    jobs = wanted.jobs(study)
    offered = choices(jobs[0]) if jobs else []
    return study_page(
        "gallery.html", study, wanted=wanted, job=jobs[0] if jobs else None, choices=offered
    )


@pages.get("/checks/<int:check_id>")
def check(check_id: int) -> str:
    stored = access.get(GroupCheck, check_id)
    job, _ = next(iter(checks.slides_of(stored).values()))
    values = {
        "check": checks.described(stored),
        "left": checks.left_of(stored),
        "choices": choices(job),
    }
    return study_page("check.html", stored.study, **values)


@pages.get("/studies/<int:study_id>/compare")
def compare(study_id: int) -> str:
    study = access.get(Study, study_id)
    done = (
        select(Job.kind)
        .filter_by(study_id=study_id, state="done")
        .where(Job.sample_id.is_not(None))
    )
    kinds = [kind for kind in ANALYSES if kind in set(reader().scalars(done.distinct()))]
    if not kinds:
        return study_page("compare.html", study, kinds=[])
    wanted = comparisons.Wanted.model_validate({"kind": kinds[0]} | request.args.to_dict())
    every = series_of(study, wanted.kind)
    if not every:
        return study_page("compare.html", study, kinds=[])
    from server.comparing import compare

    series = chosen(every, wanted.series) or every[0]
    compared = compare(ANALYSES[wanted.kind], series, wanted.figure, wanted.reference)
    query = {
        "kind": wanted.kind,
        "series": series.key,
        "figure": compared.figure,
        "reference": compared.reference,
    }
    values = comparisons.shown(compared, series, wanted.kind)
    return study_page("compare.html", study, kinds=kinds, every=every, query=query, **values)
