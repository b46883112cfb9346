"""What the API's routes share: the types of fields, and the forms of requests and replies."""

from datetime import UTC, datetime
from io import BytesIO
from typing import Annotated, Any, TypeAlias, TypeVar

from flask import Response, jsonify, send_file
from flask_openapi3 import APIBlueprint, Tag
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
)
from pydantic_core import to_json
from sqlalchemy import ColumnElement, or_, true
from sqlalchemy.orm import QueryableAttribute

from workers.catalogue import ANALYSES

PREFIX = "/api/v1"
Reply: TypeAlias = Response | dict[str, Any] | tuple[Any, Any] | tuple[str, int, dict[str, str]]


def blueprint(name: str) -> APIBlueprint:
    return APIBlueprint(
        name, __name__, url_prefix=PREFIX, abp_tags=[Tag(name=name)], abp_security=[{"token": []}]
    )


def reply(model: BaseModel, status: int = 200) -> Reply:
    return jsonify(model.model_dump(mode="json")), status


def large_reply(content: object) -> Response:
    """For many marks or points, which pydantic writes far faster than Flask does."""
    return Response(to_json(content, inf_nan_mode="null"), mimetype="application/json")


def attachment(content: bytes, name: str) -> Response:
    return send_file(BytesIO(content), as_attachment=True, download_name=name)


def one_line(text: str) -> str:
    if any(character < " " for character in text):
        raise ValueError("use one line of text")
    return text


def _known_kind(kind: str) -> str:
    if kind not in ANALYSES:
        raise ValueError(f"choose one of {', '.join(ANALYSES)}")
    return kind


Id = Annotated[int, Field(ge=1, lt=10**9)]
Text = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=200), AfterValidator(one_line)
]
Name = Annotated[Text, Field(min_length=1)]
Folder = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=1000), AfterValidator(one_line)
]
Kind = Annotated[str, AfterValidator(_known_kind), Field(json_schema_extra={"enum": [*ANALYSES]})]
Value = TypeVar("Value")
Blank: TypeAlias = Annotated[Value | None, BeforeValidator(lambda given: given or None)]
"""A form sends a field that was left empty as empty text."""
Time = Annotated[datetime, AfterValidator(lambda time: time.replace(tzinfo=UTC))]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Record(BaseModel):
    model_config = ConfigDict(from_attributes=True)
    id: int


class Problem(BaseModel):
    error: str = Field(description="The cause and the remedy, in a sentence or two.")


class ById(BaseModel):
    id: int


class Page(Request):
    limit: int = Field(100, ge=1, le=1000)
    before: Id = Field(10**9 - 1, description="Only records with a lower id; newest come first.")


class Search(Page):
    q: Text = Field("", description="Only records that hold this text.")

    def matches(self, *columns: QueryableAttribute[str]) -> ColumnElement[bool]:
        return (
            or_(*(each.icontains(self.q, autoescape=True) for each in columns))
            if self.q
            else true()
        )
