"""The base class of an analysis's parameters, from which forms, options and the API are made."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from workers.core.species import SPECIES


def _allow_decimal_comma(value: object) -> object:
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"\s*[1-9]\d{0,2},\d{3}\s*", value):
        whole, decimal = value.replace(",", ""), value.replace(",", ".")
        raise ValueError(f"{value} could mean {whole} or {decimal}; type one of those")
    return value.replace(",", ".")


def _known_species(name: str) -> str:
    if name.strip().lower() not in SPECIES:
        raise ValueError(f"choose one of {', '.join(SPECIES)}")
    return name.strip().lower()


Number = Annotated[float, BeforeValidator(_allow_decimal_comma)]
Scale = Annotated[Number, Field(ge=0.005, le=50)]
Effort = Annotated[Number, Field(ge=0, le=100, title="Effort")]
SpeciesName = Annotated[
    str, AfterValidator(_known_species), Field(json_schema_extra={"enum": [*SPECIES]})
]


class Parameters(BaseModel):
    """The settings of a job. A field called `model` names a shipped model or a user's model.

    To validate the name of a user's model, pass a function `find_model` in the context that returns
    its path. There is no default, because a server must never open a path that a client names.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True
    )
    shipped_models: ClassVar[tuple[str, ...]] = ()
    summary_only: ClassVar[tuple[str, ...]] = ()
    """The fields that matter only once all inputs have been run, so that rows can be reused."""
    _custom_model: Path | None = None

    species: SpeciesName = Field(title="Species", description="Sets the expected sizes and speeds.")

    @model_validator(mode="after")
    def _find_model(self, info: ValidationInfo) -> Self:
        if (name := getattr(self, "model", None)) and name not in self.shipped_models:
            self._custom_model = (info.context or {})["find_model"](name)
        return self

    @property
    def custom_model(self) -> Path | None:
        return self._custom_model

    @classmethod
    def row_settings(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values that can change an input's rows. Rows are reused only if these are equal."""
        settings = {}
        for setting in (s for s in settings_of(cls) if s.name not in cls.summary_only):
            value = values.get(setting.name, setting.default)
            if setting.kind == "inputs":
                value = bool(value)
            elif setting.kind == "override":
                value = value is not False and bool(values[setting.name.removeprefix("override_")])
            settings[setting.name] = value
        return settings


@dataclass(frozen=True)
class Setting:
    """One parameter, as a form or a command shows it."""

    name: str
    title: str
    help: str
    default: Any
    kind: str
    """Which control it needs: text, flag, override, choice, model or inputs."""
    choices: list[str]
    required: bool
    is_of_one_sample: bool
    """Whether it names a sample's own files or sections, so that a schedule cannot use it."""


@cache
def settings_of(parameters: type[Parameters]) -> list[Setting]:
    schema, settings = parameters.model_json_schema(), []
    for name, field in schema["properties"].items():
        choices = [*parameters.shipped_models] if name == "model" else field.get("enum", [])
        kind = "flag" if field.get("type") == "boolean" else "choice" if choices else "text"
        kind = "model" if name == "model" else field.get("x-kind", kind)
        basics = name, field["title"], field["description"], field.get("default")
        per_sample = kind == "inputs" or field.get("x-of-one-sample", False)
        settings.append(Setting(*basics, kind, choices, name in schema["required"], per_sample))
    return settings


def explain(error: ValidationError) -> str:
    """One line that names each field at fault."""
    faults = []
    for fault in error.errors():
        message = fault["msg"].removeprefix("Value error, ").rstrip(".")
        faults.append(f"{fault['loc'][-1]}: {message}." if fault["loc"] else f"{message}.")
    return " ".join(faults)
