"""What the API takes and gives."""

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

from workers.analysis import Action
from workers.catalogue import ANALYSES
from workers.formats.summary import Summary
from workers.parameters import SpeciesName
from workers.store.tables import State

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


def _one_line(text: str) -> str:
    if any(character < " " for character in text):
        raise ValueError("use one line of text")
    return text


def _known_kind(kind: str) -> str:
    if kind not in ANALYSES:
        raise ValueError(f"choose one of {', '.join(ANALYSES)}")
    return kind


Id = Annotated[int, Field(ge=1, lt=10**9)]
Text = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=200), AfterValidator(_one_line)
]
Name = Annotated[Text, Field(min_length=1)]
Folder = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=1000), AfterValidator(_one_line)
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


class NewStudy(Request):
    name: Name


class StudyChange(Request):
    name: Name | None = None
    is_open: bool | None = Field(None, description="Whether the whole lab may look at it.")


class NewMember(Request):
    name: Name = Field(description="A user's name.")


class Member(Record):
    name: str


class Members(BaseModel):
    members: list[Member]


class StudyRecord(Record):
    name: str
    is_open: bool
    created_at: Time


class StudyQuery(Search):
    mine: bool = Field(False, description="Only studies that you may change.")
    name: Text = Field("", description="Only studies with exactly this name.")


class Studies(BaseModel):
    studies: list[StudyRecord]


class NewSample(Request):
    name: Name
    species: SpeciesName
    subject: Text = Field("", description="The animal's or patient's id.")
    treatment_group: Text = ""


class SampleChange(Request):
    name: Name | None = None
    subject: Text | None = None
    treatment_group: Text | None = None


class SampleRecord(Record):
    study_id: int
    name: str
    species: str
    subject: str
    treatment_group: str
    simulated: bool
    created_at: Time


class Samples(BaseModel):
    samples: list[SampleRecord]


class FileRecord(Record):
    name: str
    size: int
    complete: bool
    problem: str | None = Field(None, description="What was found wrong with it on arrival.")


class Files(BaseModel):
    files: list[FileRecord]


class ChosenFile(Request):
    id: Id
    name: Annotated[str, Field(max_length=700), AfterValidator(_one_line)] | None = Field(
        None, description="What the tables call it. By default, its name in the sample."
    )


def _describe_parameters(schema: dict[str, Any]) -> None:
    models = [model for each in ANALYSES.values() for model in (each.parameters, each.training)]
    schema["anyOf"] = [model.model_json_schema() | {"required": []} for model in models if model]


class NewJob(Request):
    sample_id: Id | None = Field(None, description="The sample to analyse or to learn from.")
    study_id: Id | None = Field(None, description="To train or evaluate on all of its samples.")
    action: Action = "analyse"
    kind: Kind
    parameters: dict[str, Any] = Field(
        {}, description="The species is the sample's.", json_schema_extra=_describe_parameters
    )
    files: list[ChosenFile] | None = Field(None, description="By default, all that suit the kind.")
    microscope: Text = Field("", description="A saved profile, for what the parameters leave out.")
    tonight: bool = Field(False, description="Wait for the lab's nightly window.")


class JobRecord(Record):
    study_id: int
    sample_id: int | None
    kind: str
    action: Action
    made_model: bool = Field(description="If so, other jobs can name the model `job-ID`.")
    parameters: dict[str, Any]
    state: State
    night: str | None = Field(description="The window that it runs in, if it is batch work.")
    progress: float = Field(0, description="The share done, from 0 to 1.")
    error: str | None
    created_at: Time
    finished_at: Time | None


class InputRecord(Record):
    file_id: int | None
    name: str
    error: str | None


class JobResult(JobRecord):
    summary: Summary | None = Field(description="Null until the job has ended with a result.")
    inputs: list[InputRecord] = Field([], description="Empty until then, too.")


class JobQuery(Page):
    sample_id: Id | None = None


class Followed(Request):
    jobs: str = Field(pattern=r"^[0-9]{1,9}(,[0-9]{1,9}){0,499}$", description="Ids, with commas.")


class Jobs(BaseModel):
    jobs: list[JobRecord]


class NewToken(Request):
    label: Name


class TokenRecord(Record):
    token: str = Field(description="It is shown only this once.")
