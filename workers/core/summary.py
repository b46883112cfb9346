"""The schema of summary.json."""

from typing import Any

from pydantic import BaseModel, Field

from workers.core.calibration import NOUNS, UNITS, Calibration, agree, quantities
from workers.core.reviews import ReviewStatus

Figures = dict[str, int | float | None]


class Heading(BaseModel):
    label: str
    unit: str


class ModelRecord(BaseModel):
    """What a result keeps about a model that made it."""

    name: str
    classes: list[str] | None = Field(None, exclude_if=lambda classes: classes is None)
    multi_label: bool = False
    normal_calls: dict[str, int] = Field(
        {},
        description="Counts of test cells: `normal`, `abnormal`, and of each those that the model "
        "classed normal (`found`, `false`).",
    )
    counting_rule: str | None = Field(None, exclude_if=lambda rule: rule is None)
    tested_on: str
    sha256: str


class FileSummary(BaseModel):
    file: str
    sha256: str | None
    error: str | None = Field(description="Why the file was refused. It then has no rows.")
    figures: Figures
    calibration: Calibration | None = None


class Detail(BaseModel):
    title: str
    columns: list[str]
    rows: list[list[str | int | float | None]]


class Summary(BaseModel):
    kind: str
    version: str
    parameters: dict[str, Any]
    models: list[ModelRecord] = Field(description="The model that the user chose comes first.")
    headings: dict[str, Heading] = Field(description="The label and unit of each figure.")
    total: Figures | None = Field(description="For all files together. If null, see `no_total`.")
    no_total: str | None
    checked: ReviewStatus = "unchecked"
    intervals: dict[str, tuple[float, float]] = Field(description="95% intervals of the total.")
    shared_errors: dict[str, float] = Field(
        {},
        description="By figure, the relative standard error that a guided check's samples share.",
    )
    notes: list[str]
    fit_notes: list[str] = Field(
        [], exclude_if=lambda notes: not notes, description="The notes on a model that was fitted."
    )
    details: list[Detail]
    plots: dict[str, str] = Field(description="The caption of each plot, by its file's name.")
    files: list[FileSummary]
    outputs: list[str] = Field(description="The files of the results folder.")

    @property
    def model(self) -> ModelRecord:
        """The model that the user chose. Any others assist it."""
        return next(iter(self.models))

    def refusals(self) -> list[str]:
        return [f"{file.file}: {file.error}" for file in self.files if file.error]

    def as_lines(self) -> list[str]:
        """The figures and the notes, as plain text."""
        lines = []
        for key, value in (self.total or {}).items():
            if value is not None:
                heading, interval = self.headings[key], self.intervals.get(key)
                bounds = f" (95% CI {interval[0]} to {interval[1]})" if interval else ""
                lines.append(f"{heading.label:<28}{value:>10,} {heading.unit}{bounds}".rstrip())
        return [*lines, *filter(None, [self.no_total]), *self.calibration_notes(), *self.notes]

    def calibration_notes(self) -> list[str]:
        """Sentences for where a given scale or frame rate and the files' own disagree."""
        calibrations = {file.file: file.calibration for file in self.files if file.calibration}
        notes = []
        for name, unit in UNITS.items():
            if not (given := self.parameters.get(name)):
                continue
            values_used = quantities(calibrations, name).values()
            opening = f"The given {NOUNS[name]}, {given:g} {unit},"
            for verb, stated in (
                ("overrode", [q.stated for q in values_used if q.is_overridden]),
                ("gave way to", [q.used for q in values_used if not agree(q.used, given)]),
            ):
                if stated:
                    values = ", ".join(dict.fromkeys(f"{value:.4g}" for value in stated))
                    files = "one file states" if len(stated) == 1 else f"{len(stated)} files state"
                    notes.append(f"{opening} {verb} the {values} that {files}.")
        return notes
