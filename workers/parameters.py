"""What every analysis's parameters share. Forms, options and the API schema come from them."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from workers.species import SPECIES


def _typed_number(value: object) -> object:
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


Number = Annotated[float, BeforeValidator(_typed_number)]
Scale = Annotated[Number, Field(ge=0.005, le=50)]
SpeciesName = Annotated[
    str, AfterValidator(_known_species), Field(json_schema_extra={"enum": [*SPECIES]})
]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    species: SpeciesName = Field(title="Species", description="Sets the expected sizes and speeds.")


@dataclass(frozen=True)
class Setting:
    """One parameter, as a form or a command shows it."""

    name: str
    title: str
    help: str
    default: Any
    choices: list[str]
    is_flag: bool
    required: bool


def settings_of(parameters: type[Parameters]) -> list[Setting]:
    schema = parameters.model_json_schema()
    return [
        Setting(
            name,
            field["title"],
            field["description"],
            field.get("default"),
            field.get("enum", []),
            field.get("type") == "boolean",
            name in schema["required"] or field.get("x-needed", False),
        )
        for name, field in schema["properties"].items()
    ]


def explain(error: ValidationError) -> str:
    """One line that names each field at fault."""
    faults = []
    for fault in error.errors():
        message = fault["msg"].removeprefix("Value error, ").rstrip(".")
        faults.append(f"{fault['loc'][-1]}: {message}." if fault["loc"] else f"{message}.")
    return " ".join(faults)
