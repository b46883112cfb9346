"""Which of a study's results may be set side by side: those made by the same model and rules."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from server.context import reader
from workers.catalogue import ANALYSES
from workers.store.tables import Job, Study


@dataclass(frozen=True)
class Series:
    key: str
    title: str
    jobs: list[Job]
    """The latest finished job of each sample."""


def series_of(study: Study, kind: str) -> list[Series]:
    """The one with most samples first; between equals, the one last added to."""
    done = select(Job).filter_by(study_id=study.id, kind=kind, action="analyse", state="done")
    done = done.where(Job.sample_id.is_not(None)).options(joinedload(Job.sample)).order_by(Job.id)
    found: dict[str, dict[int | None, Job]] = defaultdict(dict)
    for job in reader().scalars(done):
        if job.summary and job.summary["total"] and job.sample:
            rules = ANALYSES[kind].summary.rules(job.summary)
            models = [
                f"{model['name']} {model['sha256'][:8]}" for model in job.summary["models"][:1]
            ]
            about = [
                job.parameters["species"],
                *models,
                *rules,
                *["simulated"] * job.sample.simulated,
            ]
            found[", ".join(about)][job.sample_id] = job
    series = [
        Series(
            hashlib.sha256(title.encode()).hexdigest()[:12],
            title,
            sorted(jobs.values(), key=lambda job: job.sample_id or 0),
        )
        for title, jobs in found.items()
    ]
    return sorted(series, key=lambda own: (-len(own.jobs), -max(job.id for job in own.jobs)))


def chosen(series: list[Series], key: str) -> Series | None:
    return next((each for each in series if key in ("", each.key)), None)
