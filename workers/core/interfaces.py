"""The functions that an analysis's modules supply. The type checker holds each module to these.

Only an `Engine` and a `Learner` may load torch or trackpy. The others also run in the web process.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypeVar

from workers.core.data import (
    Conclusion,
    Figure,
    Findings,
    Finished,
    Input,
    Piece,
    Plan,
    PointSelection,
    Setup,
    Tables,
)
from workers.core.parameters import Parameters
from workers.core.progress import Progress
from workers.core.provenance import Rules
from workers.core.reviews import Choice, Review, Reviews, ReviewStatus
from workers.core.summary import Summary

if TYPE_CHECKING:
    from pandas import DataFrame

    from workers.core.types import Array
    from workers.formats.slides import Box, Slide
    from workers.reports.overlays import Backdrop, Mark
    from workers.vision.model_files import Model

P = TypeVar("P", bound=Parameters, contravariant=True)

Row: TypeAlias = Mapping[Any, Any]
CropView: TypeAlias = Literal["plain", "model", "explained"]
"""A square around an object; the square that the model saw; or that with what drove its call."""
Recipe: TypeAlias = Callable[[Path, float, Progress], "Model"]
"""Trains a shipped model, given the folder of public data and the effort."""


class Engine(Protocol[P]):
    """Turns inputs into rows."""

    def models(self, parameters: P, /) -> "list[Model]":
        """The networks that every input needs, the chosen one first."""

    def plan(self, source: Input, parameters: P, progress: Progress, /) -> Plan:
        """Check an input and split it into pieces."""

    def run(self, source: Input, piece: Piece, parameters: P, progress: Progress, /) -> Tables: ...

    def arithmetic(self, source: Input, /) -> str | None:
        """The precision in which this machine first looks at the input, if it needs a network."""

    def conclude(self, finished: Finished, parameters: P, /) -> Conclusion:
        """Do what needs the rows of all inputs. It runs once, before any review."""


class BatchEngine(Protocol[P]):
    """Runs several small inputs at once, which is faster."""

    BATCH: int

    def run_batch(self, pieces: Sequence[tuple[Input, Piece]], parameters: P, /) -> Tables:
        """Each row names its file."""


class Summariser(Protocol[P]):
    """Turns rows into what a result shows. It runs again after each review."""

    def figures(self, tables: Tables, setup: Setup[P], /) -> list[Figure]:
        """The figures of one input, or of several together."""

    def findings(self, finished: Finished, setup: Setup[P], /) -> Findings: ...

    def exported(self, tables: Tables, /) -> Tables:
        """The rows that go into the CSV files."""

    def rules(self, summary: Summary, /) -> Rules:
        """What must be alike, besides the species and the models, for totals to be compared."""

    def describe_rules(self, rules: Rules, /) -> list[str]: ...

    def preparation(self, summary: Summary, figure: str, /) -> Rules:
        """What must also be alike for this one figure, such as the section interval."""

    def methods(self, summaries: Sequence[Summary], /) -> str:
        """Some sentences for a paper's methods section."""


class StoredInput(Protocol):
    """One input of a stored result, as the person who reviews it sees it."""

    def tables(self) -> Tables: ...
    def points(self, selection: PointSelection, /) -> "DataFrame": ...
    def source(self) -> Input: ...


class Placer(Protocol):
    def place(self, review: Review, track: str | None, /) -> list[Review]:
        """The reviews to store for one that a person sent. A senseless place is refused."""


class Reviewing(Protocol[P]):
    """Applies people's corrections to rows."""

    def choices(self, setup: Setup[P], /) -> list[Choice]: ...

    def placer(self, stored: StoredInput, /) -> Placer: ...

    def apply(self, tables: Tables, reviews: Reviews, setup: Setup[P], /) -> Tables:
        """Rows that a review removed stay, with `rejected` set."""

    def status(self, tables: Tables, /) -> ReviewStatus: ...

    def findings(self, tables: Tables, /) -> Findings:
        """What a result says about its reviews."""


class Correction(Protocol):
    """Corrects figures for the errors that a person found in a random sample."""

    def findings(self, figures: Sequence[Figure], tables: Tables, /) -> Findings: ...


class Picture(Protocol):
    """Draws a result on its input."""

    CAPTION: str

    def backdrop(self, source: Input, /) -> "Backdrop": ...
    def marks(self, tables: Tables, /) -> "list[Mark]": ...


class Tiles(Protocol):
    """Opens an input that is too large to show whole."""

    def open_input(self, source: Input, /) -> "Slide": ...


class Pixels(Protocol):
    """An input's pixels, which the server keeps at hand between requests."""

    def whole(self) -> "Array": ...
    def region(self, box: "Box", downsample: float, /) -> "Array": ...


class Gallery(Protocol[P]):
    """Shows objects one by one, for review."""

    def cards(self, tables: Tables, setup: Setup[P], /) -> "DataFrame":
        """A row for each object, with its `label`, its `confidence` and the verdict `agreed`."""

    def describe(self, row: Row, /) -> str: ...

    def views(self, row: Row, /) -> list[CropView]: ...

    def crop(
        self,
        pixels: Pixels,
        tables: Tables,
        setup: Setup[P],
        place: tuple[float, float, float],
        view: CropView,
        side_px: int,
        /,
    ) -> "Array":
        """The object whose x, y and size are `place`."""


class Player(Protocol[P]):
    """Plays a recording with its tracks."""

    def playable(self, source: Input, /) -> Path: ...

    def first_points(self, tables: Tables, /) -> PointSelection:
        """The points to draw before it plays."""

    def timing(self, tables: Tables, /) -> dict[str, float]:
        """Its `frames` and `fps`, or nothing if it has no video."""

    def paths_in(self, tables: Tables, /) -> list[dict[str, Any]]: ...

    def one_track(self, tables: Tables, setup: Setup[P], /) -> dict[str, Any] | None: ...


class Learner(Protocol[P]):
    def learn(
        self,
        sources: Sequence[Input],
        parameters: P,
        keep: bool,
        folder: Path,
        progress: Progress,
        /,
    ) -> Findings:
        """Score training on held-out labels. If `keep`, also train a model and save it."""
