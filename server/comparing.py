"""A study's treatment groups side by side: tables, a plot, and a methods paragraph."""

import re
from dataclasses import dataclass
from io import BytesIO

import numpy as np
import pandas as pd

from server import current
from server.series import Series
from workers import comparison
from workers.analysis import Analysis
from workers.formats.plots import COLOURS, GREY, plot
from workers.formats.summary import Heading, Summary

_USUAL_REFERENCE = re.compile(
    r"control|ctrl|untreated|vehicle|sham|wild|wt\b|before", re.IGNORECASE
)
_NO_GROUP = "(no group)"


@dataclass(frozen=True)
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


def compare(analysis: Analysis, series: Series, figure: str, reference: str) -> Compared:
    summaries = current.summaries(series.jobs)
    headings = {
        key: summary.headings[key]
        for summary in summaries
        for key, value in (summary.total or {}).items()
        if value is not None and f"{key.removesuffix('_corrected')}_corrected" != key
    }
    figure = (
        figure
        if figure in headings
        else next(k for k in (*analysis.headline, *headings) if k in headings)
    )
    rows, errors = [], {}
    for job, summary in zip(series.jobs, summaries, strict=True):
        assert job.sample
        total, group = summary.total or {}, job.sample.treatment_group or _NO_GROUP
        if corrected := summary.shared_errors.get(f"{figure}_corrected"):
            errors[group] = corrected
        own = {"sample": job.sample.name, "group": group, "job": job.id, "checked": summary.checked}
        own["subject"] = job.sample.subject or f"(sample {job.sample.id})"
        rows.append(own | {"value": total.get(f"{figure}_corrected", total.get(figure))} | total)
    samples = pd.DataFrame(rows).astype({"value": float})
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
    said = {
        "Corrected counts are compared. The intervals include their checks' error.": is_corrected,
        "Some samples are unchecked and others are not, which can pass for a difference between "
        "them. Check them all.": "unchecked" in states and len(states) > 1,
        "No count here has been checked by a person.": states == {"unchecked"},
        "A sample with no animal or patient id is taken to be of one of its own.": samples[
            "subject"
        ]
        .str.startswith("(sample")
        .any(),
        "Samples that lack this figure are left out.": samples["value"].isna().any(),
        "A paired test leaves out subjects that are in only one of its groups.": differences["test"]
        .astype(str)
        .str.startswith("paired")
        .any(),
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


def as_png(compared: Compared) -> bytes:
    groups, image = comparison.by_subject(compared.samples), BytesIO()
    with plot(image, width=min(3 + 1.2 * len(groups), 11), dpi=130) as [axes]:
        spots: dict[str, list[tuple[float, float]]] = {}
        for index, values in enumerate(groups.values()):
            across = index + np.linspace(-0.2, 0.05, len(values) + 2)[1:-1]
            axes.scatter(across, values, 30, COLOURS[index % len(COLOURS)], zorder=3)
            for subject, x, y in zip(values.index, across, values, strict=True):
                spots.setdefault(subject, []).append((x, y))
        for line in spots.values():  # one subject in several groups
            axes.plot(*np.transpose(line), color=GREY, linewidth=0.8)
        means = compared.groups["mean"]
        reach = (compared.groups["ci_to"] - means).fillna(0)
        axes.errorbar(
            np.arange(len(groups)) + 0.2, means, reach, fmt="_k", capsize=4, markersize=16
        )
        axes.set_xticks(
            range(len(groups)), [f"{name[:22]}\nn = {len(own)}" for name, own in groups.items()]
        )
        axes.set(ylabel=compared.label, xlim=(-0.6, len(groups) - 0.4))
        axes.set_ylim(bottom=min(compared.samples["value"].min(), 0))
    return image.getvalue()


def as_workbook(compared: Compared) -> bytes:
    """Users' text is written as text, never as a formula or a link."""
    about = pd.DataFrame({"about": [compared.label, compared.methods, *compared.notes]})
    sheets = {
        "Samples": compared.samples,
        "Groups": compared.groups,
        "Differences": compared.differences,
        "Methods": about,
    }
    options = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
    with pd.ExcelWriter(book := BytesIO(), "xlsxwriter", engine_kwargs=options) as writer:
        for name, rows in sheets.items():
            rows.to_excel(writer, sheet_name=name, index=False, freeze_panes=(1, 0))
            writer.sheets[name].autofit(400)
    return book.getvalue()
