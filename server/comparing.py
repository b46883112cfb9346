"""A study's treatment groups side by side: tables, notes and a methods paragraph."""

import hashlib
import re
from dataclasses import dataclass
from threading import Lock

import pandas as pd
from cachetools import LRUCache, cached
from sqlalchemy import func, select

from server import current
from server.checks import is_valid
from server.context import reader
from server.series import Series
from workers import comparison
from workers.analysis import Analysis
from workers.catalogue import ANALYSES
from workers.formats.summary import Heading, Summary
from workers.store.tables import GroupCheck, Sample, StoredReview

_USUAL_REFERENCE = re.compile(
    r"control|ctrl|untreated|vehicle|sham|wild|wt\b|before", re.IGNORECASE
)
_NO_GROUP = "(no group)"


@dataclass(frozen=True, eq=False)
class Compared:
    figure: str
    reference: str
    headings: dict[str, Heading]
    samples: pd.DataFrame
    """Every figure of every sample, and the compared one as `value`."""
    groups: pd.DataFrame
    differences: pd.DataFrame
    notes: list[str]
    methods: str
    summaries: list[Summary]

    @property
    def label(self) -> str:
        heading = self.headings[self.figure]
        return heading.label + (f" ({heading.unit})" if heading.unit else "")


def compare(series: Series, figure: str, reference: str) -> Compared:
    """With no such figure or reference group, the usual one is taken."""
    return _compare(series, _stamp(series), figure, reference)


def _stamp(series: Series) -> str:
    """Text that changes whenever a comparison might: with its jobs, samples, reviews or checks."""
    study, about = series.study, (Sample.name, Sample.subject, Sample.treatment_group)
    samples = reader().connection().execute(series.latest().add_columns(*about).group_by(*about))
    reviews = select(func.count(), func.sum(StoredReview.id)).filter_by(undone_at=None).join(Sample)
    reviewed = reader().execute(reviews.filter_by(study_id=study.id)).one()
    checks = reader().scalars(select(GroupCheck).filter_by(study_id=study.id)).all()
    checked = [check.id for check in checks if is_valid(check)]
    state = study.created_at, samples.cursor.fetchall(), reviewed, checked
    return hashlib.sha256(repr(state).encode()).hexdigest()


@cached(LRUCache(2), key=lambda _, stamp: stamp, lock=Lock())
def _gather(series: Series, _stamp: str) -> tuple[pd.DataFrame, list[Summary]]:
    jobs = series.jobs()
    summaries, rows = current.summaries(jobs), []
    for job, summary in zip(jobs, summaries, strict=True):
        assert job.sample
        own = {"sample": job.sample.name, "group": job.sample.treatment_group or _NO_GROUP}
        own["subject"] = job.sample.subject or f"(sample {job.sample.id})"
        rows.append(own | {"job": job.id, "checked": summary.checked} | (summary.total or {}))
    return pd.DataFrame(rows), summaries


@cached(LRUCache(4), key=lambda _, *others: others, lock=Lock())
def _compare(series: Series, stamp: str, figure: str, reference: str) -> Compared:
    (samples, summaries), analysis = _gather(series, stamp), ANALYSES[series.kind]
    headings = {
        key: summary.headings[key]
        for summary in summaries
        for key, value in (summary.total or {}).items()
        if value is not None and not key.endswith("_corrected")
    }
    figure = next(key for key in (figure, *analysis.headline, *headings) if key in headings)
    corrected = f"{figure}_corrected"
    errors = {
        group: error
        for group, summary in zip(samples["group"], summaries, strict=True)
        if (error := summary.shared_errors.get(corrected))
    }
    value = (
        samples.get(corrected, samples[figure]).astype(float).fillna(samples[figure].astype(float))
    )
    first = ["sample", "group", "job", "checked", "subject"]
    samples = samples[first].assign(value=value).join(samples.drop(columns=first))
    groups = comparison.by_subject(samples)
    if reference not in groups:
        reference = next(filter(_USUAL_REFERENCE.search, groups), next(iter(groups)))
    differences = comparison.against(reference, groups, errors)
    return Compared(
        figure,
        reference,
        headings,
        samples,
        comparison.describe(groups, errors),
        differences,
        _notes(samples, differences, bool(errors)),
        _methods(analysis, summaries, samples, differences),
        summaries,
    )


def _notes(samples: pd.DataFrame, differences: pd.DataFrame, is_corrected: bool) -> list[str]:
    states = set(samples["checked"])
    has_no_id = samples["subject"].str.startswith("(sample").any()
    is_paired = any(test.startswith("paired") for test in differences["test"])
    said = {
        "Corrected counts are compared. The intervals include their checks' error.": is_corrected,
        "Some samples are unchecked and others are not, which can pass for a difference between "
        "them. Check them all.": "unchecked" in states and len(states) > 1,
        "No count here has been checked by a person.": states == {"unchecked"},
        "A sample with no animal or patient id is taken to be of one of its own.": has_no_id,
        "Samples that lack this figure are left out.": samples["value"].isna().any(),
        "A paired test leaves out subjects that are in only one of its groups.": is_paired,
        "A test needs two subjects in each group, and some spread.": differences["p"].isna().any(),
    }
    return [note for note, holds in said.items() if holds]


def _methods(
    analysis: Analysis, summaries: list[Summary], samples: pd.DataFrame, differences: pd.DataFrame
) -> str:
    versions = ", ".join(sorted({summary.version for summary in summaries}))
    states = ", ".join(
        f"{count} {state}" for state, count in samples["checked"].value_counts().items()
    )
    sentences = [
        f"{len(samples)} samples were analysed with Gametrics {versions}.",
        analysis.summary.methods(summaries),
        *(
            f"The model was {m['name']} (SHA-256 {m['sha256'][:12]})."
            for m in summaries[0].models[:1]
        ),
        f"Of the samples, there were {states}.",
    ]
    if "sample-checked" in states:
        sentences.append(
            "In each treatment group, a random sample of detections and of tissue fields was "
            "reviewed, and counts were corrected for the false and missed follicles that it showed."
        )
    if len(differences):
        tests = sorted(
            {
                "paired t-tests" if "paired" in test else "Welch's t-test"
                for test in differences["test"]
            }
        )
        sentences.append(
            "The animal or patient was the unit, and several samples of one were averaged. Groups "
            f"were compared with {differences['against'][0]} by {' or '.join(tests)} (two-sided)"
            + (", with Holm's adjustment." if len(differences) > 1 else ".")
        )
    return " ".join(sentences)
