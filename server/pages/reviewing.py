"""The pages on which a study's results are reviewed, checked and compared."""

from collections.abc import Sequence

from flask import Blueprint, request
from sqlalchemy import select

from server.api import checks, comparisons, galleries
from server.api.reviews import choices
from server.auth import access
from server.context import reader
from server.pages.studies import study_page
from server.results import comparing
from server.results.checks import rows_key
from server.results.series import Series, find_series, kinds_of, left_out, series_of
from workers.catalogue import ANALYSES
from workers.store.tables import GroupCheck, Sample, Study

pages = Blueprint("review", __name__)

_SAMPLES_SHOWN = 200


@pages.get("/studies/<int:study_id>/review")
def overview(study_id: int) -> str:
    study = access.get(Study, study_id)
    series = {kind: series_of(study, kind) for kind, a in ANALYSES.items() if a.gallery}
    newest_first = select(GroupCheck).filter_by(study_id=study_id).order_by(GroupCheck.id.desc())
    stored = reader().scalars(newest_first).all()
    groups = [
        {"series": one, "name": name, "samples": count} | _latest_check(one, name, stored)
        for one in series["follicles"]
        for name, count in one.groups.items()
    ]
    return study_page("review.html", study, series=series, groups=groups)


def _latest_check(series: Series, group: str, stored: Sequence[GroupCheck]) -> dict[str, object]:
    """The newest check that was drawn from a current result of the group."""
    for check in (check for check in stored if check.treatment_group == group):
        jobs = series.jobs(Sample.treatment_group == group, Sample.id.in_(map(int, check.covers)))
        if any(check.covers[str(job.sample_id)] == rows_key(job) for job in jobs):
            return {"check": checks.check_record(check), "covered": len(jobs)}
    return {"check": None}


@pages.get("/studies/<int:study_id>/gallery")
def gallery(study_id: int) -> str:
    study = access.get(Study, study_id)
    wanted = galleries.GalleryQuery.model_validate(request.args.to_dict())
    job = next(iter(wanted.jobs(study, most=1)), None)
    offered = choices(job) if job else []
    return study_page("gallery.html", study, wanted=wanted, job=job, choices=offered)


@pages.get("/checks/<int:check_id>")
def check(check_id: int) -> str:
    stored = access.get(GroupCheck, check_id)
    if (record := checks.check_record(stored)).estimates or not record.applies_to:
        return study_page("check.html", stored.study, check=record, left=None)
    job, _ = next(iter(checks.slides_of(stored).values()))
    values = {"check": record, "left": checks.unanswered(stored), "choices": choices(job)}
    return study_page("check.html", stored.study, **values)


@pages.get("/studies/<int:study_id>/compare")
def compare(study_id: int) -> str:
    study = access.get(Study, study_id)
    if not (kinds := kinds_of(study)):
        return study_page("compare.html", study, kinds=[])
    wanted = comparisons.ComparisonQuery.model_validate(request.args.to_dict())
    kind = wanted.kind if wanted.kind in kinds else kinds[0]
    if not (every := series_of(study, kind)):
        values = {"query": {"kind": kind}, "left_out": left_out(study, kind, None)}
        return study_page("compare.html", study, kinds=kinds, compared=None, **values)
    series = find_series(every, wanted.series) or every[0]
    compared = comparing.compare(series, wanted.figure, wanted.reference, wanted.paired)
    query = {"kind": kind, "series": series.key, "paired": str(wanted.paired).lower()}
    query |= {"figure": compared.figure, "reference": compared.reference}
    values = comparisons.template_values(compared, series, _SAMPLES_SHOWN)
    return study_page("compare.html", study, kinds=kinds, every=every, query=query, **values)
