"""Which of a study's results may be set side by side: those made by the same model and rules."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import contains_eager

from server.context import reader
from workers.store.tables import Job, Sample, Study


@dataclass(frozen=True)
class Series:
    study: Study
    kind: str
    rules: str
    is_simulated: bool
    groups: dict[str, int]
    """How many samples each treatment group has in it."""

    @property
    def title(self) -> str:
        return self.rules + ", simulated" * self.is_simulated

    @property
    def key(self) -> str:
        return hashlib.sha256(self.title.encode()).hexdigest()[:12]

    @property
    def samples(self) -> int:
        return sum(self.groups.values())

    def latest(self) -> Select[int]:
        """Selects the id of each sample's latest job, in the order of the samples."""
        own = select(func.max(Job.id)).filter_by(study_id=self.study.id, kind=self.kind)
        own = (
            own.filter_by(series=self.rules).join(Job.sample).filter_by(simulated=self.is_simulated)
        )
        return own.group_by(Job.sample_id).order_by(Job.sample_id).correlate(None)

    def jobs(self, *conditions: ColumnElement[bool], most: int | None = None) -> Sequence[Job]:
        """Those jobs. The conditions may be on their samples."""
        own = select(Job).join(Job.sample).options(contains_eager(Job.sample))
        own = own.where(Job.id.in_(self.latest()), *conditions)
        return reader().scalars(own.order_by(Job.sample_id).limit(most)).all()


def series_of(study: Study, kind: str) -> list[Series]:
    """The one with most samples first; between equals, the one last added to."""
    alike = Job.series, Sample.simulated, Sample.treatment_group
    counted = select(*alike, func.count(Job.sample_id.distinct()), func.max(Job.id)).join(
        Job.sample
    )
    counted = counted.where(Job.study_id == study.id, Job.kind == kind, Job.series.is_not(None))
    groups: dict[tuple[str, bool], dict[str, int]] = defaultdict(dict)
    newest: dict[tuple[str, bool], int] = defaultdict(int)
    for rules, is_simulated, group, count, job_id in reader().execute(
        counted.group_by(*alike).order_by(func.min(Job.sample_id))
    ):
        groups[key := (str(rules), is_simulated)][group] = count
        newest[key] = max(newest[key], job_id)
    ranked = sorted(groups, key=lambda key: (-sum(groups[key].values()), -newest[key]))
    return [Series(study, kind, *key, groups[key]) for key in ranked]


def chosen(series: list[Series], key: str) -> Series | None:
    return next((each for each in series if key in ("", each.key)), None)
