"""The one shape that all analyses have.

An analysis is a package. Its `__init__` declares an `Analysis` and imports nothing heavy, so that
forms and options cost nothing. Its modules are loaded only when they are used:

- `engine` plans, runs and concludes, and may use torch;
- `summary` turns rows into figures, and `picture` shows them, both without torch or trackpy;
- `reviewing` applies people's corrections to rows, also without them;
- `simulator` draws examples;
- `learning`, if there is one, trains and evaluates on a lab's own labels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, cast

from workers.core.calibration import Calibration
from workers.core.errors import InputError
from workers.core.parameters import Parameters
from workers.core.progress import Progress
from workers.core.reviews import Checked, Choice, Review, Reviews

if TYPE_CHECKING:
    from pandas import DataFrame

    from workers.core.summary import Summary
    from workers.reports.overlays import Backdrop, Mark
    from workers.vision.model_files import Model

Tables: TypeAlias = "dict[str, DataFrame]"
Piece: TypeAlias = dict[str, Any]
"""Says which piece of an input to run, in values that JSON can hold."""
Action: TypeAlias = Literal["analyse", "train", "evaluate"]
Records: TypeAlias = Sequence[Mapping[str, Any]]
"""What a result stores about its models. The one that was chosen comes first."""


AGAINST_CURRENT = "New against current, on held-out data"
"""The title of the table by which a person decides whether to promote a model."""


@dataclass(frozen=True)
class Input:
    name: str
    """What the tables call it."""
    path: Path
    cache: Path
    """A folder for anything derived from it. It may not exist yet."""
    group: str = ""
    """The animal or patient that it came from, where a server knows that."""
    sha256: str = ""
    """Its checksum, where it is learned from."""
    problem: str | None = None
    """Why it cannot be used, if that is known before it is read."""
    reviews: Sequence[Review] = field(default=(), compare=False)
    """Its labels, where a model learns from the portal's reviews."""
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
class Figure:
    key: str
    label: str
    value: float | None
    unit: str = ""
    interval: tuple[float, float] | None = None
    """The 95% confidence interval."""


@dataclass
class Findings:
    """What can be said only of all inputs together. Its files are in the results folder."""

    figures: list[Figure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    details: Tables = field(default_factory=dict)
    """Small tables to show, by title."""
    plots: dict[str, str] = field(default_factory=dict)
    """The caption of each picture, by its file's name."""
    changed: Tables = field(default_factory=dict)
    """Result tables that take the place of the ones given."""
    models: "list[Model]" = field(default_factory=list)


@dataclass(frozen=True)
class Finished:
    """The inputs that gave rows."""

    sources: Sequence[Input]
    tables: Tables
    whole: bool
    """Whether they are all that were meant, each once, so that totals may be given."""


class Engine(Protocol):
    def models(self, parameters: Any, /) -> "list[Model]": ...
    def plan(self, source: Input, parameters: Any, progress: Progress, /) -> Plan: ...
    def run(
        self, source: Input, piece: Piece, parameters: Any, progress: Progress, /
    ) -> Tables: ...
    def run_together(self, pieces: Sequence[tuple[Input, Piece]], parameters: Any, /) -> Tables:
        """Needed only if the analysis sets `together`. Its rows name their files."""

    def conclude(self, finished: Finished, parameters: Any, folder: Path, /) -> Findings: ...


class Summariser(Protocol):
    def summarise(self, tables: Tables, parameters: Any, models: Records, /) -> list[Figure]: ...
    def exported(self, tables: Tables, /) -> Tables:
        """The rows that go into the CSV files."""

    def conditions(self, summary: "Summary", figure: str, /) -> str:
        """What must be alike for this one figure to be compared, such as the section interval."""

    def rules(self, summary: Mapping[str, Any], /) -> list[str]:
        """What must be alike, besides the model, for results to be compared."""

    def methods(self, summaries: "Sequence[Summary]", /) -> str:
        """Some sentences for a paper."""


class Reviewing(Protocol):
    def choices(self, parameters: Any, models: Records, /) -> list[Choice]: ...
    def apply(self, tables: Tables, reviews: Reviews, models: Records, /) -> Tables:
        """Rows that a review removed stay, with `rejected` set."""

    def checked(self, tables: Tables, /) -> Checked: ...
    def revise(
        self, finished: Finished, parameters: Any, summary: "Summary", folder: Path | None, /
    ) -> Findings:
        """Like `conclude`. Files are written only if there is a folder."""

    def cards(self, tables: Tables, /) -> "DataFrame":
        """The rows of a gallery, with a label and a confidence. Videos have none."""


class Picture(Protocol):
    CAPTION: str

    def backdrop(self, source: Input, /) -> "Backdrop": ...
    def marks(self, tables: Tables, /) -> "list[Mark]": ...
    def describe(self, row: Mapping[Any, Any], /) -> str: ...
    def crop_query(self, row: Mapping[Any, Any], explained: bool, /) -> str:
        """Where a card's crop is, as the query of its address."""


class Simulator(Protocol):
    def write_example(self, folder: Path, /) -> tuple[list[Path], dict[str, object]]: ...


class Learner(Protocol):
    def learn(
        self,
        sources: Sequence[Input],
        parameters: Any,
        keep: bool,
        folder: Path,
        progress: Progress,
        /,
    ) -> Findings: ...


@dataclass(frozen=True)
class Analysis:
    kind: str
    title: str
    purpose: str
    input_noun: str
    queue: str
    suffixes: frozenset[str]
    table_suffixes: frozenset[str]
    """The files that hold labels or, for motility, tracks."""
    parameters: type[Parameters]
    tables: Mapping[str, Mapping[str, type]]
    """The columns of each table after `file`, in its CSV file and in SQL."""
    headline: tuple[str, ...]
    """The figures that a table of many samples shows."""
    training: type[Parameters] | None = None
    model_file: str = "model.safetensors"
    """What a results folder calls the model that was made in it."""
    batch: int = 1
    """How many inputs or pieces make one part."""
    most_bytes: int | None = None
    """Of one input, where that is less than an upload may hold."""
    together: int = 1
    """How many pieces a thread runs at once."""
    zoomable: bool = False
    """Whether inputs are slides: shown tile by tile, and added up to one ovary."""
    stills: frozenset[str] = frozenset()
    """The images that are frames of a video."""
    late_imports: tuple[str, ...] = ()
    """Slow modules that its engine loads only when it needs them, and a worker ahead of time."""

    @property
    def moving(self) -> bool:
        return bool(self.stills)

    def parameters_for(self, action: Action) -> type[Parameters]:
        return self.parameters if action == "analyse" else cast(type[Parameters], self.training)

    def title_for(self, action: Action) -> str:
        suffix = {"analyse": "", "train": ": training", "evaluate": ": evaluation"}[action]
        return self.title + suffix

    def series(self, summary: Mapping[str, Any]) -> str | None:
        """What results must share to be compared. One with no total is compared with none."""
        if not summary["total"]:
            return None
        models = [f"{model['name']} {model['sha256'][:8]}" for model in summary["models"][:1]]
        return ", ".join([summary["parameters"]["species"], *models, *self.summary.rules(summary)])

    @property
    def engine(self) -> Engine:
        return cast(Engine, import_module(f"workers.{self.kind}.engine"))

    @property
    def summary(self) -> Summariser:
        return cast(Summariser, import_module(f"workers.{self.kind}.summary"))

    @property
    def picture(self) -> Picture:
        return cast(Picture, import_module(f"workers.{self.kind}.picture"))

    @property
    def reviewing(self) -> Reviewing:
        return cast(Reviewing, import_module(f"workers.{self.kind}.reviewing"))

    @property
    def simulator(self) -> Simulator:
        return cast(Simulator, import_module(f"workers.{self.kind}.simulation.simulator"))

    @property
    def learning(self) -> Learner:
        return cast(Learner, import_module(f"workers.{self.kind}.training.learning"))
