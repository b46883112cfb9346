"""The form of summary.json."""

from typing import Any

from pydantic import BaseModel, Field

from workers.core.calibration import NOUNS, UNITS, Calibration, agree, quantities
from workers.core.reviews import Checked

Figures = dict[str, int | float | None]


class Heading(BaseModel):
    label: str
    unit: str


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
    models: list[dict[str, Any]]
    headings: dict[str, Heading] = Field(description="The label and unit of each figure.")
    total: Figures | None = Field(description="Over all files, unless `no_total` says why not.")
    no_total: str | None
    checked: Checked = "unchecked"
    intervals: dict[str, tuple[float, float]] = Field(description="95% intervals of the total.")
    shared_errors: dict[str, float] = Field(
        {}, description="The relative standard error that a check gives all samples of its group."
    )
    notes: list[str]
    details: list[Detail]
    plots: dict[str, str] = Field(description="The caption of each plot, by its file's name.")
    files: list[FileSummary]
    outputs: list[str] = Field(description="The files of the results folder.")

    def refusals(self) -> list[str]:
        return [f"{each.file}: {each.error}" for each in self.files if each.error]

    def calibration_notes(self) -> list[str]:
        """Sentences for where a given scale or frame rate and the files' own disagree."""
        calibrations = {each.file: each.calibration for each in self.files if each.calibration}
        notes = []
        for name, unit in UNITS.items():
            if not (given := self.parameters.get(name)):
                continue
            found = quantities(calibrations, name).values()
            about = f"The given {NOUNS[name]}, {given:g} {unit},"
            for verb, stated in (
                ("overrode", [own.stated for own in found if own.is_overridden]),
                ("gave way to", [own.used for own in found if not agree(own.used, given)]),
            ):
                if stated:
                    values = ", ".join(dict.fromkeys(f"{value:.4g}" for value in stated))
                    files = "one file states" if len(stated) == 1 else f"{len(stated)} files state"
                    notes.append(f"{about} {verb} the {values} that {files}.")
        return notes
