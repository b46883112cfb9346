"""Guided checks of a treatment group's follicle counts, and the corrections that they give."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from threading import Lock

from cachetools import LRUCache, cached
from sqlalchemy import func, select

from server.context import reader
from workers.core.analysis import Tables
from workers.core.summary import Heading, Summary
from workers.follicles import STAGES, checking
from workers.follicles.checking import ANY, Check, Drawn
from workers.store.reviews import read_reviews, stamps
from workers.store.tables import GroupCheck, Job, JobInput, Sample

_SCALED = {
    "follicles_per_mm2": ANY,
    "ovary_fractionator": ANY,
    "ovary_abercrombie": ANY,
    "ovary_primordial_fractionator": "primordial",
    "ovary_primordial_abercrombie": "primordial",
}
"""Figures that are a count times something, with that count."""


def fingerprint(job: Job) -> str:
    """The same for any run that finds the same follicles."""
    files = sorted(str(each["sha256"]) for each in (job.summary or {})["files"])
    scale, species = job.parameters["mpp"], job.parameters["species"]
    about: tuple[object, ...] = job.model_sha256, scale, species, job.version, files
    if scale and job.parameters.get("override_mpp") is False:
        about += ("only for slides that state none",)
    return hashlib.sha256(str(about).encode()).hexdigest()


def slide_key(job: Job, used: JobInput) -> str:
    return f"{job.sample_id}:{used.sha256}"


def answered(stored: GroupCheck) -> tuple[Check, str]:
    """The check with its answers so far, and text that changes whenever they might."""
    marks = stamps(reader(), map(int, stored.covers))
    stamp = f"{stored.id} {stored.created_at} {sorted(marks.items())}"
    return _answered(stored, stamp), stamp


@cached(LRUCache(200), key=lambda _, stamp: stamp, lock=Lock())
def _answered(stored: GroupCheck, _stamp: str) -> Check:
    found = read_reviews(reader(), "follicles", map(int, stored.covers))
    reviews = {f"{sample_id}:{sha256}": own for (sample_id, sha256), own in found.items()}
    drawn = Drawn.model_validate(stored.drawn)
    return Check(drawn, checking.answers(drawn, reviews))


@dataclass(frozen=True)
class Correction:
    check_id: int
    check: Check
    stamp: str
    group: str

    def apply(self, summary: Summary, tables: Tables) -> Summary:
        """Add a corrected figure beside each count. A fully reviewed count needs none."""
        if summary.total is None or summary.checked == "fully reviewed":
            return summary
        tissue = checking.tally([tables])
        total, headings, intervals, errors = {}, {}, {}, {}
        for key, target in ({name: name for name in (ANY, *STAGES)} | _SCALED).items():
            shown, count = summary.total.get(key), summary.total[target]
            if shown is None or not (count or key == target):
                continue
            factor = 1 if key == target else shown / (count or 1)
            own, group = self.check.corrected(target, tissue) * factor, self.check.corrected(target)
            name, heading = f"{key}_corrected", summary.headings[key]
            digits = 1 if key == "follicles_per_mm2" else None
            total[name] = round(own.value, digits)
            intervals[name] = round(own.interval[0], digits), round(own.interval[1], digits)
            headings[name] = Heading(label=f"{heading.label}, corrected", unit=heading.unit)
            errors[name] = (group.below + group.above) / 3.92 / group.value if group.value else 0
        drawn, precision, recall = self.check.drawn, self.check.precision(), self.check.recall()
        note = (
            f"Corrected figures follow from a check of {len(drawn.detections)} detections and "
            f"{len(drawn.fields)} fields in the group {self.group or '(none)'}: precision "
            f"{precision.value:.2f}, recall {recall.value:.2f}. They assume that the model errs "
            "alike in all samples of the group. Corrections count among the errors that the check "
            "estimated, and move these figures once they exceed them."
        )
        changes = {
            "checked": "sample-checked",
            "total": total | summary.total,
            "headings": headings | summary.headings,
            "intervals": intervals | summary.intervals,
            "shared_errors": errors,
            "notes": [note, *summary.notes],
        }
        return summary.model_copy(update=changes)


def corrections(jobs: Sequence[Job]) -> dict[int, Correction]:
    """By job, the newest finished check that drew from its very detections."""
    found: dict[int, Correction] = {}
    own = select(GroupCheck).where(GroupCheck.study_id.in_({job.study_id for job in jobs}))
    printed = cache(fingerprint)
    for stored in reader().scalars(own.order_by(GroupCheck.id)).all() if jobs else []:
        covered = [job for job in jobs if stored.covers.get(str(job.sample_id)) == printed(job)]
        if covered and is_valid(stored):
            check, stamp = answered(stored)
            if check.answers.is_complete:
                correction = Correction(stored.id, check, stamp, stored.treatment_group)
                found |= {job.id: correction for job in covered}
    return found


def is_valid(stored: GroupCheck) -> bool:
    """It lapses if one of its samples is deleted or moved to another group."""
    own = select(func.count()).where(Sample.id.in_(map(int, stored.covers)))
    still = reader().scalar(own.where(Sample.treatment_group == stored.treatment_group))
    return still == len(stored.covers)
