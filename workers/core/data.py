"""The values that pass between the pipeline and an analysis."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from workers.core.calibration import Calibration
from workers.core.errors import InputError
from workers.core.parameters import Parameters
from workers.core.reviews import Review
from workers.core.summary import ModelRecord

if TYPE_CHECKING:
    from pandas import DataFrame

    from workers.vision.model_files import Model

P = TypeVar("P", bound=Parameters, covariant=True)

Tables: TypeAlias = "dict[str, DataFrame]"
Piece: TypeAlias = dict[str, Any]
"""Says which piece of an input to run, such as one section, in values that JSON can hold."""
Writer: TypeAlias = Callable[[], bytes]
"""Makes a file's content. It is called only if someone asks for that file."""

POINTS = "points"
"""The table of a recording's points. There may be millions, so they are read only as needed."""
AGAINST_CURRENT = "New against current, on held-out data"
"""The title of the table by which a person decides whether to promote a model."""


@dataclass(frozen=True)
class Input:
    """A slide, a video, a photograph or a table."""

    name: str
    """What the `file` column of the results calls it."""
    path: Path
    cache: Path
    """A folder for anything derived from it. It may not exist yet."""
    group: str = ""
    """The animal or patient that it came from, where a server knows that."""
    sha256: str = ""
    """Its checksum. Only training sets it."""
    problem: str | None = None
    """Why its file cannot be used, if that is known before it is read."""
    reviews: Sequence[Review] = field(default=(), compare=False)
    """Its labels, when a model learns from the portal's reviews."""
    calibration: Calibration | None = field(default=None, compare=False)
    """Known once it has been planned."""

    def check_is_there(self) -> None:
        if self.problem or not self.path.is_file():
            raise InputError(self.problem or "There is no such file. Check its name and folder.")


@dataclass(frozen=True)
class Plan:
    """What a first look at an input found."""

    pieces: list[Piece]
    calibration: Calibration | None = None


@dataclass(frozen=True)
class Setup(Generic[P]):
    """The settings and the models that a result was made with."""

    parameters: P
    models: Sequence[ModelRecord]

    @property
    def model(self) -> ModelRecord:
        """The model that the user chose. Any others assist it."""
        return next(iter(self.models))


@dataclass(frozen=True)
class Finished:
    """The inputs that gave rows, with those rows."""

    sources: Sequence[Input]
    tables: Tables
    """With any reviews applied, and without the rows that they removed."""
    predicted: Tables
    """As the models left them."""
    is_complete: bool
    """Whether no input was refused or given twice, so that there may be a total."""
    folder: Path
    """Where `conclude` saves what it fits."""
    fit_notes: Sequence[str] = ()


@dataclass
class Conclusion:
    """What an engine adds once it has the rows of all inputs."""

    changed: Tables = field(default_factory=dict)
    """Tables that take the place of the ones given."""
    models: list[ModelRecord] = field(default_factory=list)
    """Further models that were used."""
    fit_notes: list[str] = field(default_factory=list)
    """Sentences on a model that was fitted, which no review changes."""


@dataclass(frozen=True)
class Figure:
    key: str
    label: str
    value: float | None
    unit: str = ""
    interval: tuple[float, float] | None = None
    """The 95% confidence interval."""
    shared_error: float | None = None
    """The relative standard error that it shares with the other samples of a guided check."""


@dataclass
class Findings:
    """What a result shows about all its inputs together."""

    figures: list[Figure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    details: Tables = field(default_factory=dict)
    """Small tables to show, by title."""
    plots: dict[str, str] = field(default_factory=dict)
    """The caption of each plot, by its file's name."""
    files: dict[str, Writer] = field(default_factory=dict)
    """Plots and further downloads, by name. Training writes its own into the results folder."""
    models: "list[Model]" = field(default_factory=list)
    """The models that training scored or made."""

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(
            self.figures + other.figures,
            self.notes + other.notes,
            self.details | other.details,
            self.plots | other.plots,
            self.files | other.files,
            self.models + other.models,
        )


@dataclass(frozen=True)
class PointSelection:
    """Some of a recording's points: those that meet every condition that is given."""

    frames: Collection[int] | None = None
    """A range may be of any length."""
    until_s: float | None = None
    track: str | None = None
    first_tracks: int | None = None
