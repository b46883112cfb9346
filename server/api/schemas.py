"""Field types, base models and response helpers that the API's routes share."""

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
    """Make a JSON response with pydantic, which writes long lists far faster than Flask does."""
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
Blank: TypeAlias = Annotated[Value | None, BeforeValidator(lambda value: value or None)]
"""An optional value. Empty text, which a form sends for a blank field, becomes None."""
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
    before: Id = Field(10**9 - 1, description="List only records with a lower id, newest first.")


class Search(Page):
    q: Text = Field("", description="List only records that contain this text.")

    def matches(self, *columns: QueryableAttribute[str]) -> ColumnElement[bool]:
        conditions = (column.icontains(self.q, autoescape=True) for column in columns)
        return or_(*conditions) if self.q else true()
