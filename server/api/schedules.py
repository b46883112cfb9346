"""Schedules, which analyse a watched folder each night, and the morning table of results."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Any

from flask import abort
from pydantic import BaseModel, Field
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session, joinedload

from server.api import schemas
from server.api.schemas import ById, Reply, reply
from server.auth import access, audit
from server.context import lab, reader, user
from server.studies import submission
from workers.catalogue import ANALYSES
from workers.core.calibration import UNITS
from workers.core.parameters import settings_of
from workers.core.time_window import Window
from workers.jobs.overnight import folders, morning, reconciliation
from workers.store.tables import UNFINISHED, File, Job, Root, Sample, Schedule, Study, as_time

api = schemas.blueprint("schedules")

Address = Annotated[schemas.Text, Field(pattern=r"^([\w.+'-]+@[\w.-]+(, ?|$))*$")]


class NewSchedule(schemas.Request):
    folder: schemas.Folder = Field(description="A path on the server, inside an allowed folder.")
    kind: schemas.Kind
    parameters: dict[str, Any] = Field(description="The analysis's settings, including species.")
    night: Window | None = Field(None, description="Such as 22:00-06:00. Default: the lab's.")
    microscope: schemas.Text = Field("", description="The name of a saved microscope profile.")
    email: Address = Field("", description="Comma-separated recipients of the morning table.")


class ScheduleChange(schemas.Request):
    folder: schemas.Folder | None = Field(None, description="The folder's new path, if it moved.")
    parameters: dict[str, Any] | None = Field(
        None, description="The complete new settings. A change analyses the samples again."
    )
    microscope: schemas.Text = Field("", description="A saved profile. It needs `parameters` too.")
    night: Window | None = None
    email: Address | None = None
    is_paused: bool | None = None


class ScheduleRecord(schemas.Record):
    study_id: int
    folder: str
    kind: str
    parameters: dict[str, Any]
    night: str
    email: str
    is_paused: bool
    notes: list[str] = Field(description="Messages about files that are waiting or faulty.")


class Schedules(BaseModel):
    schedules: list[ScheduleRecord]


class MorningQuery(schemas.Request):
    day: Annotated[date, Field(ge=date(2000, 1, 1), le=date(2999, 1, 1))] | None = Field(
        None, description="The day on which the night ended. By default, today."
    )

    @property
    def last_day(self) -> date:
        return self.day or datetime.now(lab().settings.time_zone).date()

    def jobs(self) -> Sequence[Job]:
        """List the jobs from noon the day before until noon on the day, or until now if today."""
        zone = lab().settings.time_zone
        noon, today = datetime.combine(self.last_day, time(12), zone), datetime.now(zone).date()
        start = as_time((noon - timedelta(1)).timestamp())
        end = as_time((noon + timedelta(self.last_day >= today)).timestamp())
        reported = morning.jobs_to_report(start, end, self.last_day == today)
        query = access.visible(Job).where(reported).order_by(Job.sample_id, Job.id)
        return reader().scalars(query.options(joinedload(Job.sample))).all()


@api.get("/studies/<int:id>/schedules", responses={200: Schedules})
def list_schedules(path: ById) -> Reply:
    """List a study's schedules."""
    query = select(Schedule).filter_by(study_id=access.get(Study, path.id).id).order_by(Schedule.id)
    return reply(Schedules.model_validate({"schedules": reader().scalars(query)}))


@api.post("/studies/<int:id>/schedules", responses={201: ScheduleRecord})
def add_schedule(path: ById, body: NewSchedule) -> Reply:
    """Watch a folder. Its sub-folders, or the rows of its sample sheet, become samples."""
    study = access.get(Study, path.id)
    _check_mail(body.email)
    schedule = Schedule(
        study_id=study.id,
        user_id=user().id,
        folder=_allowed_folder(body.folder),
        kind=body.kind,
        parameters=_parameters(study.id, body.kind, body.parameters, body.microscope),
        night=body.night or lab().settings.night,
        email=body.email,
    )
    with lab().database.write() as session:
        session.add(schedule)
        _check_overlap(session, schedule)
        audit.record(session, "added", schedule)
    return reply(ScheduleRecord.model_validate(schedule), 201)


@api.patch("/schedules/<int:id>", responses={200: ScheduleRecord})
def change_schedule(path: ById, body: ScheduleChange) -> Reply:
    """Pause a schedule, or change its folder, settings, window or e-mail. It then runs as you."""
    old = access.get(Schedule, path.id)
    changes = body.model_dump(exclude_none=True, exclude={"parameters", "microscope"})
    _check_mail(body.email)
    if body.folder is not None:
        changes["folder"] = _allowed_folder(body.folder)
    if body.parameters is not None:
        given = {"species": old.parameters["species"], **body.parameters}
        new = _parameters(old.study_id, old.kind, given, body.microscope)
        if _effective(new) != _effective(old.parameters):
            changes["parameters"] = new
    with lab().database.write() as session:
        change = update(Schedule).filter_by(id=old.id).values(changes | {"user_id": user().id})
        schedule = session.scalars(change.returning(Schedule)).one()
        of_schedule = Job.sample_id.in_(select(Sample.id).filter_by(schedule_id=old.id))
        waiting = update(Job).where(of_schedule, Job.night.is_not(None), Job.state.in_(UNFINISHED))
        session.execute(waiting.values(night=schedule.night, open_until=None))
        if schedule.folder != old.folder:
            _check_overlap(session, schedule)
            reconciliation.detach_samples(session, old.id)
        audit.record(session, "changed", schedule)
    return reply(ScheduleRecord.model_validate(schedule))


@api.post("/schedules/<int:id>/archived", responses={204: None})
def keep_archived(path: ById) -> Reply:
    """Mark all files that have left the folder as archived, so that their results still count."""
    schedule = access.get(Schedule, path.id)
    lacking = select(File.sample_id).filter_by(presence="missing")
    samples = select(Sample.id).filter_by(schedule_id=schedule.id).where(Sample.id.in_(lacking))
    with lab().database.write() as session:
        for sample_id in session.scalars(samples.order_by(Sample.id)).all():
            reconciliation.resolve_missing(session, sample_id, still_count=True)
        audit.record(session, "kept the archived files of", schedule)
    return "", 204


@api.delete("/schedules/<int:id>", responses={204: None})
def remove_schedule(path: ById) -> Reply:
    """Stop watching a folder. Its samples and results stay, and a new schedule takes them over."""
    schedule = access.get(Schedule, path.id)
    with lab().database.write() as session:
        session.get_one(Schedule, schedule.id, with_for_update=True)
        audit.record(session, "deleted", schedule)
        reconciliation.detach_samples(session, schedule.id)
        session.execute(delete(Schedule).where(Schedule.id == schedule.id))
    return "", 204


@api.get("/morning.csv", responses={200: None})
def morning_table(query: MorningQuery) -> Reply:
    """Download a night's counts and failures, one row for each sample."""
    content = morning.as_csv(morning.rows(reader(), query.jobs()))
    return schemas.attachment(content.encode(), f"overnight-{query.last_day}.csv")


def _allowed_folder(folder: str) -> str:
    return str(folders.resolve_allowed(Path(folder), reader().scalars(select(Root.path))))


def _parameters(study_id: int, kind: str, given: dict[str, Any], microscope: str) -> dict[str, Any]:
    analysis = ANALYSES[kind]
    given = submission.with_defaults(study_id, analysis, "analyse", given, microscope)
    parameters = submission.validate_settings(analysis, "analyse", given).model_dump()
    for setting in settings_of(analysis.parameters_for("analyse")):
        if setting.is_of_one_sample and parameters[setting.name]:
            abort(422, f"A schedule cannot set {setting.name}, which differs between samples.")
    return parameters


def _effective(parameters: dict[str, Any]) -> dict[str, Any]:
    """Drop settings that have no effect, so that saving an unchanged form starts no analysis."""
    unused = {f"override_{name}" for name in UNITS if not parameters.get(name)}
    return {name: v for name, v in parameters.items() if name not in unused and v is not None}


def _check_overlap(session: Session, schedule: Schedule) -> None:
    session.flush()
    same_kind = select(Schedule.folder).filter_by(study_id=schedule.study_id, kind=schedule.kind)
    folder = Path(schedule.folder)
    for other in session.scalars(same_kind.where(Schedule.id != schedule.id)).all():
        if folder.is_relative_to(other) or Path(other).is_relative_to(folder):
            abort(409, f"The study already watches {other}, and would analyse files twice.")


def _check_mail(address: str | None) -> None:
    if address and not lab().settings.smtp_url:
        abort(422, "The server cannot send e-mail until an administrator sets GAMETRICS_SMTP_URL.")
