"""The base class of all analyses.

An analysis is a package whose `__init__` declares one subclass and imports nothing heavy, so that
forms and `--help` stay quick. Each property imports one of the package's modules on first use. A
property that gives None is something that the analysis cannot do.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from workers.core import interfaces
from workers.core.errors import InputError
from workers.core.parameters import Parameters
from workers.core.provenance import ModelId, Provenance, digest
from workers.core.reviews import What
from workers.core.summary import Summary

P = TypeVar("P", bound=Parameters)

Action: TypeAlias = Literal["analyse", "train", "evaluate"]
Schema: TypeAlias = Mapping[str, Mapping[str, type]]
"""The columns of each table after `file`, in its CSV file and in SQL."""


@dataclass(frozen=True)
class Training(Generic[P]):
    """How an analysis learns from a lab's own labels."""

    parameters: type[P]
    learner: Callable[[], interfaces.Learner[P]]
    settings_for_reviews: Callable[[Sequence[Mapping[str, Any]]], dict[str, object]]
    """The settings for learning from reviews, given those of the analyses that were reviewed."""


class Analysis(ABC, Generic[P]):
    kind: str
    title: str
    purpose: str
    input_noun: str
    queue: str
    suffixes: frozenset[str]
    table_suffixes: frozenset[str]
    """Of the files that hold labels or imported tracks."""
    parameters: type[P]
    tables: Schema
    headline: tuple[str, ...]
    """The figures that a table of many samples shows."""
    shipped: Mapping[str, str]
    """The task of each model that is shipped for it, by the model's name."""
    training: Training[Any] | None = None
    model_file: str = "model.safetensors"
    """What a results folder calls a model that was made in it."""
    fitted_files: tuple[str, ...] = ()
    """The files that `conclude` may save."""
    review_kinds: tuple[What, ...] = ("mark",)
    pieces_per_part: int = 1
    max_bytes: int | None = None
    """Of one input, where that is less than an upload may hold."""

    @property
    @abstractmethod
    def engine(self) -> interfaces.Engine[P]: ...

    @property
    @abstractmethod
    def summariser(self) -> interfaces.Summariser[P]: ...

    @property
    @abstractmethod
    def reviewing(self) -> interfaces.Reviewing[P]: ...

    @property
    @abstractmethod
    def picture(self) -> interfaces.Picture: ...

    @property
    @abstractmethod
    def recipes(self) -> Mapping[str, interfaces.Recipe]:
        """By the name of the shipped model that each rebuilds."""

    @abstractmethod
    def write_example(self, folder: Path) -> tuple[list[Path], dict[str, object]]:
        """Write simulated inputs, and return their paths with the settings to analyse them."""

    @property
    def batch_engine(self) -> interfaces.BatchEngine[P] | None:
        return None

    @property
    def gallery(self) -> interfaces.Gallery[P] | None:
        return None

    @property
    def tiles(self) -> interfaces.Tiles | None:
        return None

    @property
    def player(self) -> interfaces.Player[P] | None:
        return None

    def preload(self) -> object:
        """Import what a job needs, so that a worker's first job does not wait for it."""
        return self.engine, self.summariser, self.picture

    def narrow(self, candidates: set[str], names: Sequence[str]) -> set[str]:
        """The files to analyse, given all `names` in a folder and those of a suitable type."""
        return candidates

    def frames(self, path: Path) -> list[Path]:
        """All images of the input that this image is one frame of, or none."""
        return []

    def check_file(self, path: Path) -> None:
        """Refuse a damaged file of a format that only this analysis reads."""

    def parameters_for(self, action: Action) -> type[Parameters]:
        if action == "analyse":
            return self.parameters
        if not self.training:
            raise InputError(f"There is no training for {self.kind}.")
        return self.training.parameters

    def title_for(self, action: Action) -> str:
        suffix = {"analyse": "", "train": ": training", "evaluate": ": evaluation"}[action]
        return self.title + suffix

    def provenance(self, summary: Summary, arithmetic: Sequence[str]) -> Provenance:
        return Provenance(
            version=summary.version,
            inputs=digest(sorted(str(file.sha256) for file in summary.files)),
            species=summary.parameters["species"],
            settings=self.parameters.row_settings(summary.parameters),
            models=[ModelId(name=m.name, checksum=m.sha256[:12]) for m in summary.models],
            arithmetic=sorted(set(arithmetic)),
            rules=self.summariser.rules(summary) if summary.total else None,
        )

    def series_title(self, provenance: Provenance) -> str:
        """Names the results that may be compared with this one."""
        models = (f"{model.name} {model.checksum[:8]}" for model in provenance.models)
        rules = self.summariser.describe_rules(provenance.rules or {})
        return ", ".join([provenance.species, *models, *rules])


AnyAnalysis: TypeAlias = Analysis[Any]
"""For code that takes whichever analysis a job names."""
