"""Group a study's current results into series: those with the same models and counting rules."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import contains_eager

from server.context import reader
from workers.catalogue import ANALYSES
from workers.core.provenance import Provenance
from workers.store.current_results import IS_CURRENT, IS_NEWEST, why_not_current, with_newest
from workers.store.tables import Job, Sample, Study


@dataclass(frozen=True)
class Series:
    """Current results that may be compared with each other."""

    study: Study
    kind: str
    series_key: str
    title: str
    is_simulated: bool
    groups: dict[str, int]
    """How many samples each treatment group has in it."""

    @property
    def key(self) -> str:
        return self.series_key + "-simulated" * self.is_simulated

    @property
    def samples(self) -> int:
        return sum(self.groups.values())

    def job_ids(self) -> Select[int]:
        """A query for the id of each sample's current job, in the order of the samples."""
        query = select(Job.id).filter_by(study_id=self.study.id, kind=self.kind)
        query = query.filter_by(series=self.series_key).where(IS_CURRENT).join(Job.sample)
        return query.filter_by(simulated=self.is_simulated).order_by(Job.sample_id).correlate(None)

    def jobs(self, *conditions: ColumnElement[bool], most: int | None = None) -> Sequence[Job]:
        """The current jobs that meet the conditions, which may refer to `Sample`."""
        query = select(Job).join(Job.sample).options(contains_eager(Job.sample))
        query = query.where(Job.id.in_(self.job_ids()), *conditions)
        return reader().scalars(query.order_by(Job.sample_id).limit(most)).all()


def series_of(study: Study, kind: str) -> list[Series]:
    """The study's series, largest first. A tie goes to the one with the newest job."""
    alike = Job.series, Sample.simulated, Sample.treatment_group
    counted = select(*alike, func.count(), func.max(Job.id)).join(Job.sample)
    counted = counted.where(Job.study_id == study.id, Job.kind == kind, IS_CURRENT)
    groups: dict[tuple[str, bool], dict[str, int]] = defaultdict(dict)
    newest: dict[tuple[str, bool], int] = defaultdict(int)
    counted = counted.group_by(*alike).order_by(func.min(Job.sample_id))
    for series_key, is_simulated, group, count, job_id in reader().execute(counted):
        groups[key := (str(series_key), is_simulated)][group] = count
        newest[key] = max(newest[key], job_id)
    ranked = sorted(groups, key=lambda key: (-sum(groups[key].values()), -newest[key]))
    examples = select(Job.id, Job.provenance).where(Job.id.in_(newest.values()))
    provenances = dict(reader().execute(examples).all()) if ranked else {}
    titles = {key: _title(kind, provenances[newest[key]], key[1]) for key in ranked}
    return [Series(study, kind, key[0], titles[key], key[1], groups[key]) for key in ranked]


def _title(kind: str, provenance: dict[str, Any] | None, is_simulated: bool) -> str:
    title = ANALYSES[kind].series_title(Provenance.model_validate(provenance))
    return title + ", simulated" * is_simulated


def kinds_of(study: Study) -> list[str]:
    """The analyses that the study's samples have had, whatever became of them."""
    jobs = select(Job.id).filter_by(study_id=study.id).where(IS_NEWEST).limit(1)
    return [kind for kind in ANALYSES if reader().scalar(jobs.filter_by(kind=kind))]


def find_series(series: list[Series], key: str) -> Series | None:
    """The series with this key or, if the key is empty, the first."""
    return next((one for one in series if key in ("", one.key)), None)


class LeftOut(NamedTuple):
    """A sample that a comparison does not use."""

    sample: str
    subject: str
    group: str
    reason: str
    sample_id: int


def left_out(study: Study, kind: str, series: Series | None) -> list[LeftOut]:
    """Every sample of the study that has no current result in the series."""
    samples = select(Sample).filter_by(study_id=study.id).order_by(Sample.id)
    if series:
        samples = samples.where(Sample.id.not_in(series.job_ids().with_only_columns(Job.sample_id)))

    def reason(sample: Sample, job: Job | None) -> str:
        if not job:
            return f"It has no {ANALYSES[kind].title.lower()} analysis."
        if why := why_not_current(job):
            return why
        title = _title(kind, job.provenance, sample.simulated)
        return f"Its result is of another model or rules: {title}."

    return [
        LeftOut(sample.name, sample.subject, sample.treatment_group, reason(sample, job), sample.id)
        for sample, job in reader().execute(with_newest(samples, kind))
    ]
