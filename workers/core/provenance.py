"""What a result was made from. Reuse, guided checks and comparison all decide by this record."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, TypeAlias

from pydantic import BaseModel

from workers import __version__

Rules: TypeAlias = dict[str, Any]
"""Named values that JSON can hold, such as the counting rule or the frame rate."""


class ModelId(BaseModel):
    name: str
    checksum: str
    """The first twelve digits of its SHA-256."""


class Provenance(BaseModel):
    version: str
    inputs: str
    """A digest of the inputs' checksums."""
    species: str
    settings: dict[str, Any]
    """Those that can change a row."""
    models: list[ModelId]
    arithmetic: list[str]
    """The precisions that the networks ran in. Results before version 0.4 did not record them."""
    rules: Rules | None
    """What the total depends on besides the species and the models. None if there is no total."""

    def is_reusable_for(self, settings: Mapping[str, Any]) -> bool:
        """Whether this version, with these settings, would give one of its inputs the same rows."""
        return (self.version, self.settings) == (__version__, settings)

    @property
    def rows_key(self) -> str:
        """Equal for results with the same rows, so that one guided check holds for them all."""
        return digest(self.model_dump(exclude={"rules"}))

    @property
    def series_key(self) -> str | None:
        """Equal for totals that may be compared with each other."""
        checksums = [model.checksum for model in self.models]
        return None if self.rules is None else digest([self.species, checksums, self.rules])[:12]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
