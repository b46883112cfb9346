"""A study's treatment groups side by side: tables, notes and a methods paragraph."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from threading import Lock

import pandas as pd
from cachetools import LRUCache, cached
from sqlalchemy import select

from server.context import reader
from server.results import reviewed
from server.results.checks import is_valid
from server.results.series import LeftOut, Series, left_out
from workers.catalogue import ANALYSES
from workers.core import comparison
from workers.core.analysis import AnyAnalysis
from workers.core.summary import Heading, Summary
from workers.formats.names import folded
from workers.store.reviews import stamps
from workers.store.tables import GroupCheck, Sample

_USUAL_REFERENCE = re.compile(
    r"control|ctrl|untreated|vehicle|sham|wild|wt\b|before", re.IGNORECASE
)
_NO_GROUP = "(no group)"


@dataclass(frozen=True, eq=False)
class Comparison:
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
    paired: bool
    left_out: list[LeftOut]

    @property
    def label(self) -> str:
        heading = self.headings[self.figure]
        return heading.label + (f" ({heading.unit})" if heading.unit else "")


def compare(series: Series, figure: str, reference: str, paired: bool) -> Comparison:
    """If `figure` or the `reference` group does not exist, a default is chosen."""
    absent = tuple(left_out(series.study, series.kind, series))
    return _compare(series, _stamp(series), absent, figure, reference, paired)


def _stamp(series: Series) -> str:
    """Text that changes whenever a comparison might: with its jobs, samples, reviews or checks."""
    study, columns = series.study, (Sample.name, Sample.subject, Sample.treatment_group)
    samples = reader().connection().execute(series.job_ids().add_columns(*columns))
    review_stamps = stamps(reader(), select(Sample.id).filter_by(study_id=study.id))
    checks = reader().scalars(select(GroupCheck).filter_by(study_id=study.id)).all()
    valid_checks = [check.id for check in checks if is_valid(check)]
    state = study.created_at, samples.cursor.fetchall(), sorted(review_stamps.items()), valid_checks
    return hashlib.sha256(repr(state).encode()).hexdigest()


@cached(LRUCache(2), key=lambda _, stamp: stamp, lock=Lock())
def _samples_table(series: Series, _stamp: str) -> tuple[pd.DataFrame, list[Summary]]:
    """A row for each sample, by its id. Subject ids that differ only in case are merged."""
    jobs = series.jobs()
    summaries, rows = reviewed.summaries(jobs), []
    spellings: dict[str, str] = {}
    for job, summary in zip(jobs, summaries, strict=True):
        assert job.sample
        row = {"sample": job.sample.name, "group": job.sample.treatment_group or _NO_GROUP}
        subject = job.sample.subject or f"(sample {job.sample.id})"
        row["subject"] = spellings.setdefault(folded(subject), subject)
        rows.append(row | {"job": job.id, "checked": summary.checked} | (summary.total or {}))
    return pd.DataFrame(rows, index=[job.sample_id for job in jobs]), summaries


@cached(LRUCache(4), key=lambda _, *others: others, lock=Lock())
def _compare(
    series: Series,
    stamp: str,
    absent: Sequence[LeftOut],
    figure: str,
    reference: str,
    paired: bool,
) -> Comparison:
    samples, summaries = _samples_table(series, stamp)
    analysis = ANALYSES[series.kind]
    headings = {
        key: summary.headings[key]
        for summary in summaries
        for key, value in (summary.total or {}).items()
        if value is not None and not key.endswith("_corrected")
    }
    if figure not in headings:
        figure = _default_figure(analysis, headings, summaries)
    reasons = _incomparable(analysis, summaries, figure)
    names = samples[["sample", "subject", "group"]].itertuples()
    unused = [
        LeftOut(name, subject, group, reason, sample_id)
        for (sample_id, name, subject, group), reason in zip(names, reasons, strict=True)
        if reason
    ]
    summaries = [summary for summary, reason in zip(summaries, reasons, strict=True) if not reason]
    samples = samples[[not reason for reason in reasons]]

    corrected = samples.reindex(columns=[f"{figure}_corrected"]).iloc[:, 0].astype(float)
    value, is_corrected = corrected.fillna(samples[figure].astype(float)), corrected.notna()
    # A check's error touches a group's mean only through the samples that it corrects.
    shared = corrected * [s.shared_errors.get(f"{figure}_corrected", 0) for s in summaries]
    sums = pd.DataFrame({"shared": shared, "value": value}).groupby(samples["group"]).sum()
    errors = {str(g): e for g, e in (sums["shared"] / sums["value"]).fillna(0).items()}
    first = ["sample", "group", "job", "checked", "subject"]
    samples = samples[first].assign(value=value).join(samples.drop(columns=first))
    groups = comparison.subject_means(samples)
    usual = next(filter(_USUAL_REFERENCE.search, groups), next(iter(groups)))
    reference = next((name for name in groups if folded(name) == folded(reference)), usual)
    differences = comparison.compare_with_reference(reference, groups, errors, paired)
    return Comparison(
        figure,
        reference,
        headings,
        samples,
        comparison.describe(groups, errors),
        differences,
        _notes(samples, differences, is_corrected, paired) + _copies(samples, summaries),
        _methods(analysis, summaries, samples, differences, is_corrected),
        summaries,
        paired,
        [*unused, *absent],
    )


def _default_figure(
    analysis: AnyAnalysis, known: Collection[str], summaries: Sequence[Summary]
) -> str:
    """The first headline figure that is not affected by how the samples were prepared."""
    keys = [key for key in analysis.headline if key in known] or list(known)

    def is_alike(key: str) -> bool:
        first, *others = (analysis.summariser.preparation(summary, key) for summary in summaries)
        return all(other == first for other in others)

    return next(filter(is_alike, keys), keys[0])


def _incomparable(analysis: AnyAnalysis, summaries: Sequence[Summary], figure: str) -> list[str]:
    """For each sample, why this figure of it cannot be compared; empty if it can."""
    summariser = analysis.summariser
    preparations = [
        tuple(summariser.preparation(summary, figure).items())
        if (summary.total or {}).get(figure) is not None
        else None
        for summary in summaries
    ]
    [(usual, _)] = Counter(p for p in preparations if p is not None).most_common(1)

    def reason(preparation: tuple[tuple[str, object], ...] | None) -> str:
        if preparation is None:
            return "Its result lacks this figure."
        if preparation == usual:
            return ""
        ours, theirs = (", ".join(summariser.describe_rules(dict(p))) for p in (preparation, usual))
        return (
            f"This figure depends on how it was prepared: {ours}, where others have {theirs}. "
            "Compare a figure that allows for that."
        )

    return list(map(reason, preparations))


def _notes(
    samples: pd.DataFrame, differences: pd.DataFrame, is_corrected: "pd.Series[bool]", paired: bool
) -> list[str]:
    states = set(samples["checked"])
    has_no_id = samples["subject"].str.startswith("(sample").any()
    is_paired = any(test.startswith("paired") for test in differences["test"])
    has_unpaired = "Welch's t" in set(differences["test"])
    shares_ids = samples.groupby("subject")["group"].nunique().max() > 1
    notes = {
        f"Guided checks correct {is_corrected.sum()} of the {len(samples)} samples. The intervals "
        "include their error.": is_corrected.any(),
        "Some samples are unchecked and others are not, which can pass for a difference between "
        "them. Check them all.": "unchecked" in states and len(states) > 1,
        "No count here has been checked by a person.": states == {"unchecked"},
        "A sample with no animal or patient id is taken to be of one of its own.": has_no_id,
        "Some ids occur in several groups, and are taken to be different animals or patients. If "
        "they are the same, ask for a paired test.": shares_ids and not paired,
        "A paired test leaves out subjects that are in only one of its groups.": is_paired,
        "Groups with fewer than two subjects in common are not paired.": paired and has_unpaired,
        "A test needs two subjects in each group, and some spread.": differences["p"].isna().any(),
    }
    return [note for note, applies in notes.items() if applies]


def _copies(samples: pd.DataFrame, summaries: Sequence[Summary]) -> list[str]:
    """A note on any file that is counted in several samples. A control file may be shared."""
    holders = defaultdict(list)
    for name, summary in zip(samples["sample"], summaries, strict=True):
        for file in summary.files:
            if file.file not in summary.parameters.get("control", ()):
                holders[file.sha256].append(name)
    sharing = dict.fromkeys(tuple(names) for names in holders.values() if len(names) > 1)
    listed = "; ".join(" and ".join(names[:5]) for names in list(sharing)[:10])
    return [f"The same file is counted in more than one sample: {listed}."] if sharing else []


def _methods(
    analysis: AnyAnalysis,
    summaries: list[Summary],
    samples: pd.DataFrame,
    differences: pd.DataFrame,
    is_corrected: "pd.Series[bool]",
) -> str:
    versions = ", ".join(sorted({summary.version for summary in summaries}))
    states = ", ".join(f"{n} {state}" for state, n in samples["checked"].value_counts().items())
    sentences = [
        f"{len(samples)} samples were analysed with Gametrics {versions}.",
        analysis.summariser.methods(summaries),
        *(f"It used the model {m.name} (SHA-256 {m.sha256[:12]})." for m in summaries[0].models),
        f"Of the samples, there were {states}.",
    ]
    if is_corrected.any():
        groups = ", ".join(samples.loc[is_corrected, "group"].unique())
        sentences.append(
            f"A random sample of detections and of tissue fields was reviewed for each of these "
            f"groups: {groups}. The counts of {is_corrected.sum()} samples were corrected for the "
            "false and missed follicles that it showed."
        )
    if len(differences):
        kinds = differences["test"]
        tests = sorted({"paired t-tests" if "paired" in t else "Welch's t-test" for t in kinds})
        sentences.append(
            "The animal or patient was the unit, and several samples of one were averaged. Groups "
            f"were compared with {differences['against'][0]} by {' or '.join(tests)} (two-sided)"
            + (", with Holm's adjustment." if len(differences) > 1 else ".")
        )
    return " ".join(sentences)
