"""The form of summary.json."""

from typing import Any

from pydantic import BaseModel, Field

Figures = dict[str, int | float | None]


class Heading(BaseModel):
    label: str
    unit: str


class FileSummary(BaseModel):
    file: str
    sha256: str | None
    error: str | None = Field(description="Why the file was refused. It then has no rows.")
    figures: Figures


class Summary(BaseModel):
    kind: str
    version: str
    parameters: dict[str, Any]
    models: list[dict[str, Any]]
    headings: dict[str, Heading] = Field(description="The label and unit of each figure.")
    total: Figures | None = Field(description="Over all files; null if any was refused.")
    intervals: dict[str, tuple[float, float]] = Field(description="95% intervals of the total.")
    notes: list[str]
    files: list[FileSummary]

    def refusals(self) -> list[str]:
        return [f"{each.file}: {each.error}" for each in self.files if each.error]
