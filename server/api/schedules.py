"""Folders that are analysed at night, and what the night gave."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Any

from flask import abort
from pydantic import BaseModel, Field
from sqlalchemy import delete, select, update
from sqlalchemy.orm import joinedload

from server import access, audit, launch
from server.api import schemas
from server.api.schemas import ById, Reply, reply
from server.context import lab, reader, user
from workers.catalogue import ANALYSES
from workers.jobs import folders, morning
from workers.nights import Window
from workers.parameters import settings_of
from workers.store.tables import UNFINISHED, Job, Root, Sample, Schedule, Study, as_time

api = schemas.blueprint("schedules")

Address = Annotated[schemas.Text, Field(pattern=r"^([\w.+'-]+@[\w.-]+(, ?|$))*$")]


class NewSchedule(schemas.Request):
    folder: schemas.Folder = Field(description="On the server, under an allowed folder.")
    kind: schemas.Kind
    parameters: dict[str, Any] = Field(description="As for a job, with the species.")
    night: Window | None = Field(None, description="Such as 22:00-06:00. By default, the lab's.")
    microscope: schemas.Text = Field("", description="The name of a saved profile.")
    email: Address = Field("", description="Who gets the morning's table.")


class ScheduleChange(schemas.Request):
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
    notes: list[str] = Field(description="Files that wait, or that something is wrong with.")


class Schedules(BaseModel):
    schedules: list[ScheduleRecord]


class Morning(schemas.Request):
    day: Annotated[date, Field(ge=date(2000, 1, 1), le=date(2999, 1, 1))] | None = Field(
        None, description="The day on which the night ended. By default, today."
    )

    @property
    def chosen(self) -> date:
        return self.day or datetime.now(lab().settings.time_zone).date()

    def jobs(self) -> Sequence[Job]:
        """From noon the day before until noon or, for today, until now."""
        zone = lab().settings.time_zone
        start, end = (
            as_time(datetime.combine(self.chosen - timedelta(back), time(12), zone).timestamp())
            for back in (1, 0 if self.chosen < datetime.now(zone).date() else -1)
        )
        query = access.visible(Job).where(morning.of_night(start, end)).order_by(Job.id)
        return reader().scalars(query.options(joinedload(Job.sample))).all()


@api.get("/studies/<int:id>/schedules", responses={200: Schedules})
def list_schedules(path: ById) -> Reply:
    """List a study's schedules."""
    own = select(Schedule).where(Schedule.study_id == access.get(Study, path.id).id)
    return reply(
        Schedules.model_validate({"schedules": reader().scalars(own.order_by(Schedule.id))})
    )


@api.post("/studies/<int:id>/schedules", responses={201: ScheduleRecord})
def add_schedule(path: ById, body: NewSchedule) -> Reply:
    """Watch a folder. Its sub-folders, or the rows of its sample sheet, become samples."""
    study = access.get(Study, path.id)
    folder = folders.allowed(Path(body.folder), reader().scalars(select(Root.path)))
    given = launch.with_defaults(
        study.id, ANALYSES[body.kind], "analyse", body.parameters, body.microscope
    )
    parameters = launch.checked(ANALYSES[body.kind], "analyse", given).model_dump()
    for setting in settings_of(ANALYSES[body.kind].parameters):
        if setting.is_of_one_sample and parameters[setting.name]:
            abort(422, f"A schedule cannot set {setting.name}, which differs between samples.")
    _check_mail(body.email)
    schedule = Schedule(
        study_id=study.id,
        user_id=user().id,
        folder=str(folder),
        kind=body.kind,
        parameters=parameters,
        night=body.night or lab().settings.night,
        email=body.email,
    )
    alike = select(Schedule.folder).where(Schedule.study_id == study.id, Schedule.kind == body.kind)
    with lab().database.write() as session:
        for other in session.scalars(alike).all():
            if folder.is_relative_to(other) or Path(other).is_relative_to(folder):
                abort(409, f"The study already watches {other}, and would analyse files twice.")
        session.add(schedule)
        session.flush()
        audit.record(session, "added", schedule)
    return reply(ScheduleRecord.model_validate(schedule), 201)


@api.patch("/schedules/<int:id>", responses={200: ScheduleRecord})
def change_schedule(path: ById, body: ScheduleChange) -> Reply:
    """Pause a schedule, or change its window or e-mail. It then runs in your name."""
    key, changes = access.get(Schedule, path.id).id, body.model_dump(exclude_none=True)
    _check_mail(body.email)
    with lab().database.write() as session:
        change = update(Schedule).where(Schedule.id == key).values(changes | {"user_id": user().id})
        schedule = session.scalars(change.returning(Schedule)).one()
        own = Job.sample_id.in_(select(Sample.id).where(Sample.schedule_id == key))
        waiting = update(Job).where(own, Job.night.is_not(None), Job.state.in_(UNFINISHED))
        session.execute(waiting.values(night=schedule.night, open_until=None))
        audit.record(session, "changed", schedule)
    return reply(ScheduleRecord.model_validate(schedule))


@api.delete("/schedules/<int:id>", responses={204: None})
def remove_schedule(path: ById) -> Reply:
    """Stop watching a folder. Its samples and their results stay."""
    schedule = access.get(Schedule, path.id)
    with lab().database.write() as session:
        audit.record(session, "deleted", schedule)
        session.execute(delete(Schedule).where(Schedule.id == schedule.id))
    return "", 204


@api.get("/morning.csv", responses={200: None})
def morning_table(query: Morning) -> Reply:
    """Download a night's counts and failures, one row for each sample."""
    content = morning.as_csv(morning.rows(query.jobs()))
    return schemas.attachment(content.encode(), f"overnight-{query.chosen}.csv")


def _check_mail(address: str | None) -> None:
    if address and not lab().settings.smtp_url:
        abort(422, "The server cannot send e-mail until an administrator sets GAMETRICS_SMTP_URL.")
