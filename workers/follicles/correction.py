"""The figures that a finished guided check gives: for its whole group, and for each sample."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel, Field

from workers.core.data import Figure, Findings, Tables
from workers.follicles import STAGES
from workers.follicles.checking import ANY, Check, Tally, tally

_BASE_COUNT = {name: name for name in (ANY, *STAGES)} | {
    "follicles_per_mm2": ANY,
    "ovary_fractionator": ANY,
    "ovary_abercrombie": ANY,
    "ovary_primordial_fractionator": "primordial",
    "ovary_primordial_abercrombie": "primordial",
}
"""The figures that are corrected, each with the count that it is a multiple of."""


class GroupEstimate(BaseModel):
    label: str
    found: int | None = Field(description="The model's own count.")
    value: float
    interval: tuple[float, float]


def group_estimates(check: Check, tissue: Tally | None) -> dict[str, GroupEstimate]:
    """Precision, recall and corrected counts. `tissue` holds the reviews of the whole group."""
    counts = check.drawn.counts | {ANY: sum(check.drawn.counts.values())}
    rates = {"precision": check.precision(), "recall": check.recall()}
    estimates = {}
    for key, estimate in (rates | {n: check.corrected(n, tissue) for n in (ANY, *STAGES)}).items():
        digits, count = (2, None) if key in rates else (0, counts.get(key, 0))
        value, low, high = (round(n, digits) for n in (estimate.value, *estimate.interval))
        estimates[key] = GroupEstimate(
            label=key.capitalize(), found=count, value=value, interval=(low, high)
        )
    return estimates


@dataclass(frozen=True)
class CheckCorrection:
    """Gives a sample a corrected figure beside each of its counts."""

    check: Check
    group: str

    def findings(self, figures: Sequence[Figure], tables: Tables) -> Findings:
        raw = {figure.key: figure for figure in figures}
        tissue, corrected = tally([tables]), []
        for key, target in _BASE_COUNT.items():
            figure, count = raw.get(key), raw[target].value
            if not figure or figure.value is None or not (count or key == target):
                continue
            factor = 1 if key == target else figure.value / (count or 1)
            sample = self.check.corrected(target, tissue) * factor
            group = self.check.corrected(target)
            digits = 1 if key == "follicles_per_mm2" else None
            value, low, high = (round(n, digits) for n in (sample.value, *sample.interval))
            error = (group.below + group.above) / 3.92 / group.value if group.value else 0
            label = f"{figure.label}, corrected"
            corrected.append(
                Figure(f"{key}_corrected", label, value, figure.unit, (low, high), error)
            )
        return Findings(corrected, [self._note()])

    def _note(self) -> str:
        drawn, precision, recall = self.check.drawn, self.check.precision(), self.check.recall()
        return (
            f"Corrected figures follow from a check of {len(drawn.detections)} detections and "
            f"{len(drawn.fields)} fields in the group {self.group or '(none)'}: precision "
            f"{precision.value:.2f}, recall {recall.value:.2f}. They assume that the model errs "
            "alike in all samples of the group. Corrections count among the errors that the check "
            "estimated, and move these figures once they exceed them."
        )
