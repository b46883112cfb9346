"""Count ovarian follicles: slide, sections, tiles, follicles, counts."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from workers.core import interfaces
from workers.core.analysis import Analysis, Schema, Training
from workers.core.calibration import Override
from workers.core.errors import InputError
from workers.core.parameters import Effort, Number, Parameters, Scale

STAGES = ("primordial", "primary", "secondary", "antral")
SMALLEST = dict(zip(STAGES, (0.9, 1.3, 2.5, 5), strict=True))
"""The least diameter of each stage, in primordial diameters."""


def parse_sections(text: str) -> list[tuple[int, int]]:
    """Slide and section numbers from text such as `3, 2:5`. A bare number is on the first slide."""
    found = [
        re.fullmatch(r"(?:(\d{1,4}):)?(\d{1,4})", each) for each in re.findall(r"[^\s,;]+", text)
    ]
    if not all(found):
        raise ValueError("list sections as SLIDE:SECTION, such as 1:3, 2:5")
    return [(int(each[1] or 1), int(each[2])) for each in found if each]


def _checked_places(text: str) -> str:
    return ", ".join(f"{slide}:{section}" for slide, section in parse_sections(text))


Places = Annotated[
    str, AfterValidator(_checked_places), Field(json_schema_extra={"x-of-one-sample": True})
]
Length = Annotated[Number, Field(gt=0, le=100)]


class SlideParameters(Parameters):
    shipped_models = ("follicles",)

    mpp: Scale | None = Field(
        None,
        title="Scale (µm per pixel)",
        description="Needed only if a slide does not state its scale, or states a wrong one.",
    )
    override_mpp: Override = Field(
        None,
        title="Override the slides' own scale",
        description="Use the given scale even for slides that state one.",
    )
    model: str = Field(
        "follicles", title="Model", description="The shipped model, or one that your lab trained."
    )


class FollicleParameters(SlideParameters):
    summary_only = ("interval", "thickness", "height", "exclude", "lost")

    interval: Annotated[int, Field(ge=1, le=1000)] | None = Field(
        None,
        title="Section interval",
        description="5 if every fifth section was kept. With the thickness, it gives the "
        "whole-ovary estimate.",
    )
    thickness: Length | None = Field(
        None, title="Section thickness (µm)", description="As set on the microtome."
    )
    height: Length | None = Field(
        None,
        title="Nucleus diameter (µm)",
        description="Of a primordial oocyte (the nucleolus, under that rule), for Abercrombie's "
        "correction. A typical value is used if you have not measured it.",
    )
    exclude: Places = Field(
        "",
        title="Sections to exclude",
        description="As SLIDE:SECTION, such as 1:3, 2:5. Their counts are interpolated.",
    )
    lost: Places = Field(
        "",
        title="Lost sections",
        description="The section that each one followed, as SLIDE:SECTION; 2:0 is before the first "
        "on slide 2. Their counts are interpolated.",
    )

    @model_validator(mode="after")
    def _series_is_whole(self) -> Self:
        if (self.interval is None) != (self.thickness is None):
            raise ValueError("The whole-ovary estimate needs both the interval and the thickness")
        return self


class FollicleTraining(SlideParameters):
    """Slides, each with a file of clicks under the same name."""

    rule: Literal["as the model", "nucleus", "nucleolus"] = Field(
        "as the model", title="Counting rule", description="What had to show for you to click."
    )
    rename: str = Field(
        "",
        title="Rename classes",
        description="Such as: multilayer=secondary, corpus luteum=none, unknown=unsure.",
    )
    complete: bool = Field(
        False,
        title="Clicks are complete",
        description="Trust them even where the starting model finds far more follicles.",
    )
    effort: Effort = Field(
        1, description="Training steps, as a multiple of the usual. 0 only scores the model."
    )


TABLES: Schema = {
    "follicles": {
        "section": int,
        "x": float,
        "y": float,
        "stage": str,
        "diameter_um": float,
        "score": float,
    },
    "sections": {
        "section": int,
        "follicles": int,
        "area_um2": float,
        "um_per_px": float,
        "counting_rule": str,
        "excluded": bool,
        "outline": str,
    },
}


def _learner() -> interfaces.Learner[FollicleTraining]:
    from workers.follicles.training import learning

    return learning


def _scale_of_reviewed(analysed: Sequence[Mapping[str, Any]]) -> dict[str, object]:
    """The one setting that gives each reviewed slide the scale that it was analysed at."""
    scales = {(values["mpp"], values.get("override_mpp") is not False) for values in analysed}
    given = {(mpp, overrides) for mpp, overrides in scales if mpp}
    mpp, overrides = next(iter(given), (None, False))
    if len(given) > 1 or (overrides and scales != given):
        raise InputError("The reviewed slides were given different scales. Analyse them alike.")
    return {"mpp": mpp, "override_mpp": overrides}


class Follicles(Analysis[FollicleParameters]):
    kind = "follicles"
    title = "Follicle count"
    purpose = "Count ovarian follicles on slides."
    input_noun = "slides"
    queue = "slides"
    suffixes = frozenset(
        {".mrxs", ".tif", ".tiff", ".btf", ".svs", ".ndpi", ".png", ".jpg", ".jpeg"}
    )
    table_suffixes = frozenset(
        {".csv", ".tsv", ".txt", ".xlsx", ".xls", ".geojson", ".json", ".xml"}
    )
    parameters = FollicleParameters
    headline = ("follicles", *STAGES, "sections", "ovary_abercrombie")
    tables = TABLES
    shipped = {"follicles": "follicles"}
    training = Training(FollicleTraining, _learner, _scale_of_reviewed)
    review_kinds = ("mark", "region", "section")

    @property
    def engine(self) -> interfaces.Engine[FollicleParameters]:
        from workers.follicles import engine

        return engine

    @property
    def summariser(self) -> interfaces.Summariser[FollicleParameters]:
        from workers.follicles import summary

        return summary

    @property
    def reviewing(self) -> interfaces.Reviewing[FollicleParameters]:
        from workers.follicles import reviewing

        return reviewing

    @property
    def picture(self) -> interfaces.Picture:
        from workers.follicles import picture

        return picture

    @property
    def gallery(self) -> interfaces.Gallery[FollicleParameters]:
        from workers.follicles import gallery

        return gallery

    @property
    def tiles(self) -> interfaces.Tiles:
        from workers.follicles import picture

        return picture

    @property
    def recipes(self) -> Mapping[str, interfaces.Recipe]:
        from workers.follicles.training import recipes

        return {"follicles": recipes.follicles}

    def write_example(self, folder: Path) -> tuple[list[Path], dict[str, object]]:
        from workers.follicles.simulation.simulator import write_example

        return write_example(folder)


ANALYSIS = Follicles()
