"""The one shape that all analyses have.

An analysis is a package. Its `__init__` declares an `Analysis` and imports nothing heavy, so that
forms and options cost nothing. Its modules are loaded only when they are used:

- `engine` plans and runs, and may use torch;
- `summary` turns rows into figures, and `picture` shows them, both without torch or trackpy;
- `simulator` draws examples.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, cast

from workers.parameters import Parameters

if TYPE_CHECKING:
    from pandas import DataFrame

    from workers.formats.overlays import Backdrop, Mark
    from workers.vision.model_files import Model

Tables: TypeAlias = "dict[str, DataFrame]"
Piece: TypeAlias = dict[str, Any]
"""Says which piece of an input to run, in values that JSON can hold."""
Progress: TypeAlias = Callable[[float], None]
"""Told the share done. It raises to stop the work, so call it often."""
Item = TypeVar("Item")

PLANNING, RUNNING, FINISHING = 0.1, 0.85, 0.05
"""The share of a progress bar that each step fills."""


def batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


@dataclass(frozen=True)
class Input:
    name: str
    """What the tables call it."""
    path: Path
    cache: Path
    """A folder for anything derived from it. It may not exist yet."""


@dataclass(frozen=True)
class Figure:
    key: str
    label: str
    value: float | None
    unit: str = ""
    interval: tuple[float, float] | None = None
    """The 95% confidence interval."""


class Engine(Protocol):
    def models(self, parameters: Any, /) -> "list[Model]": ...
    def plan(self, source: Input, parameters: Any, progress: Progress, /) -> list[Piece]: ...
    def run(
        self, source: Input, piece: Piece, parameters: Any, progress: Progress, /
    ) -> Tables: ...


class Summariser(Protocol):
    def summarise(self, tables: Tables, parameters: Any, /) -> list[Figure]: ...
    def notes(self, tables: Tables, parameters: Any, /) -> list[str]: ...


class Picture(Protocol):
    CAPTION: str

    def backdrop(self, source: Input, /) -> "Backdrop": ...
    def marks(self, tables: Tables, /) -> "list[Mark]": ...


class Simulator(Protocol):
    def write_example(self, folder: Path, /) -> tuple[list[Path], dict[str, object]]: ...


@dataclass(frozen=True)
class Analysis:
    kind: str
    title: str
    purpose: str
    input_noun: str
    queue: str
    suffixes: frozenset[str]
    parameters: type[Parameters]
    tables: Mapping[str, Mapping[str, type]]
    """The columns of each table after `file`, in its CSV file and in SQL."""
    batch: int = 1
    """How many inputs or pieces make one part."""
    zoomable: bool = False
    """Whether inputs are slides, shown tile by tile."""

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
    def simulator(self) -> Simulator:
        return cast(Simulator, import_module(f"workers.{self.kind}.simulator"))
