"""The database's tables. A change here needs a migration; a test checks that they agree."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    true,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from workers import __version__
from workers.catalogue import ANALYSES
from workers.core.analysis import Action

State = Literal["queued", "running", "done", "failed", "cancelled"]
Step = Literal["plan", "run", "finish", "learn"]
UNFINISHED: tuple[State, ...] = ("queued", "running")
Standing = Literal["latest", "outdated", "replaced"]
"""A sample's newest job of a kind is `latest`, or `outdated` once the sample's files have changed.
Its earlier jobs are `replaced`."""
Presence = Literal["present", "changing", "awaited", "missing", "archived"]
"""A watched file is `changing` while it is being copied, and `awaited` if only the sample sheet
knows of it. One that left the folder after it was analysed is `missing`, until a person says that
it is `archived` and still counts."""
LACKING: tuple[Presence, ...] = ("awaited", "missing")


def utc_now() -> datetime:
    """The time in UTC, without a zone, which SQLite and PostgreSQL store in the same way."""
    return datetime.now(UTC).replace(tzinfo=None)


def as_time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)


Id = Annotated[int, mapped_column(primary_key=True)]
Created = Annotated[datetime, mapped_column(default=utc_now)]


def _parent_id(table: str) -> Mapped[int]:
    return mapped_column(ForeignKey(f"{table}.id", ondelete="CASCADE"), index=True)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {
        str: Text,
        float: Double,
        datetime: DateTime,
        State: Text,
        Step: Text,
        Standing: Text,
        Presence: Text,
        Action: Text,
    }


# Ids name folders and addresses, so SQLite must not give a deleted row's id to a new one.
_NO_ID_REUSE = {"sqlite_autoincrement": True}


class User(Base):
    __tablename__ = "users"
    __table_args__ = _NO_ID_REUSE
    id: Mapped[Id]
    name: Mapped[str] = mapped_column(unique=True)
    password_hash: Mapped[str]
    is_admin: Mapped[bool]
    is_active: Mapped[bool] = mapped_column(default=True, server_default=true())
    created_at: Mapped[Created]


class Token(Base):
    __tablename__ = "tokens"
    __table_args__ = _NO_ID_REUSE
    id: Mapped[Id]
    user_id: Mapped[int] = _parent_id("users")
    label: Mapped[str]
    sha256: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[Created]


class Login(Base):
    """A browser that is logged in. Its cookie holds the secret, and works while the row exists."""

    __tablename__ = "logins"
    sha256: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int] = _parent_id("users")
    created_at: Mapped[Created]


class SetupLink(Base):
    """The link that creates the first administrator."""

    __tablename__ = "setup_links"
    sha256: Mapped[str] = mapped_column(primary_key=True)


class LoginAttempt(Base):
    """A login that has not succeeded. The name is hashed, since people type passwords there."""

    __tablename__ = "login_attempts"
    id: Mapped[Id]
    name_sha256: Mapped[str]
    address: Mapped[str]
    created_at: Mapped[Created]


class Event(Base):
    """A line of the audit log. It holds names, not keys, so that it outlives deleted records."""

    __tablename__ = "events"
    __table_args__ = _NO_ID_REUSE
    id: Mapped[Id]
    user: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str]
    created_at: Mapped[Created]


class Service(Base):
    """A pool of workers or a scheduler, with the time of its last heartbeat."""

    __tablename__ = "services"
    name: Mapped[str] = mapped_column(primary_key=True)
    queues: Mapped[list[str]] = mapped_column(JSON)
    """The queues that a pool serves. A scheduler has none."""
    about: Mapped[str]
    seen_at: Mapped[float]


class Root(Base):
    """A folder under which schedules may read."""

    __tablename__ = "roots"
    __table_args__ = _NO_ID_REUSE
    id: Mapped[Id]
    path: Mapped[str] = mapped_column(unique=True)


class Study(Base):
    __tablename__ = "studies"
    __table_args__ = _NO_ID_REUSE
    id: Mapped[Id]
    name: Mapped[str]
    is_open: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Whether the whole lab may look at it."""
    created_at: Mapped[Created]


class Membership(Base):
    __tablename__ = "memberships"
    study_id: Mapped[int] = mapped_column(
        ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True
    )
    user_id: Mapped[int] = mapped_column(
        ForeignKey("users.id", ondelete="CASCADE"), primary_key=True
    )


class Schedule(Base):
    """A watched folder, whose files are analysed at night."""

    __tablename__ = "schedules"
    __table_args__ = _NO_ID_REUSE
    id: Mapped[Id]
    study_id: Mapped[int] = _parent_id("studies")
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    folder: Mapped[str]
    kind: Mapped[str]
    parameters: Mapped[dict[str, Any]] = mapped_column(JSON)
    night: Mapped[str]
    email: Mapped[str]
    is_paused: Mapped[bool] = mapped_column(default=False)
    notes: Mapped[list[str]] = mapped_column(JSON, default=list)
    """Sentences on the files that were waiting or faulty at the last scan of the folder."""
    reported_at: Mapped[Created]
    study: Mapped[Study] = relationship()


class Pickup(Base):
    """What a schedule knows of a watched file.

    It outlives the schedule, so that watching the folder again finds the same samples. It also
    outlives a file that a person deleted in the portal, which is then not picked up again.
    """

    __tablename__ = "pickups"
    id: Mapped[Id]
    study_id: Mapped[int] = _parent_id("studies")
    kind: Mapped[str]
    path: Mapped[str]
    stamp: Mapped[str]
    """See `workers.pipeline.inputs.stamp_of`."""
    sha256: Mapped[str | None]
    """The checksum of the content that had this stamp, once an analysis has read it."""
    file_id: Mapped[int | None] = mapped_column(
        ForeignKey("files.id", ondelete="SET NULL"), index=True
    )

    def has_stamp(self, stamp: str | None) -> bool:
        """Whether the file is unchanged. If only a stamp's first half is stored, that decides."""
        return bool(self.stamp and stamp and stamp.startswith(self.stamp))


class Sample(Base):
    __tablename__ = "samples"
    __table_args__ = _NO_ID_REUSE
    id: Mapped[Id]
    study_id: Mapped[int] = _parent_id("studies")
    name: Mapped[str]
    species: Mapped[str]
    subject: Mapped[str] = mapped_column(default="")
    """The animal's or patient's id."""
    treatment_group: Mapped[str] = mapped_column(default="")
    simulated: Mapped[bool] = mapped_column(default=False)
    schedule_id: Mapped[int | None] = mapped_column(ForeignKey("schedules.id", ondelete="SET NULL"))
    watched: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    """The values that its schedule last applied: `kind`, `folder`, `parameters`, `name`, `subject`
    and `group`. Only a value that changes is applied again, so that an edit in the portal stays."""
    problem: Mapped[str | None]
    """Why its schedule cannot tell which files it has."""
    created_at: Mapped[Created]
    study: Mapped[Study] = relationship()


class File(Base):
    __tablename__ = "files"
    # A whole file stays while the upload that will replace it is under way.
    __table_args__ = (UniqueConstraint("sample_id", "folded_name", "complete"), _NO_ID_REUSE)
    id: Mapped[Id]
    sample_id: Mapped[int] = _parent_id("samples")
    name: Mapped[str]
    """Its path in the sample's folder."""
    folded_name: Mapped[str]
    """The name with letter case and accent encoding normalised, to detect clashes."""
    size: Mapped[int] = mapped_column(BigInteger)
    complete: Mapped[bool] = mapped_column(default=False)
    problem: Mapped[str | None]
    """What was found wrong with it when it arrived."""
    origin: Mapped[str | None]
    """The path of a watched file, which is read in place and never changed. None for an upload."""
    presence: Mapped[Presence] = mapped_column(default="present", server_default="present")
    position: Mapped[int | None]
    """Its place in the order, if a sample sheet lists it."""
    is_replacement: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Whether it was uploaded to take the place of a file with other content."""
    created_at: Mapped[Created]
    changed_at: Mapped[Created]
    """When its content last changed. A job that began earlier is outdated."""
    sample: Mapped[Sample] = relationship()
    pickup: Mapped[Pickup | None] = relationship(passive_deletes="all")


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "study_id", "kind", "standing", "series", "sample_id"),
        _NO_ID_REUSE,
    )
    id: Mapped[Id]
    study_id: Mapped[int] = _parent_id("studies")
    sample_id: Mapped[int | None] = mapped_column(
        ForeignKey("samples.id", ondelete="CASCADE"), index=True
    )
    """None for training and evaluation, which belong to the whole study."""
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    kind: Mapped[str]
    action: Mapped[Action]
    parameters: Mapped[dict[str, Any]] = mapped_column(JSON)
    priority: Mapped[int] = mapped_column(default=0)
    """Jobs with a lower number run first."""
    night: Mapped[str | None]
    """The window that it waits for, if it is batch work."""
    open_until: Mapped[float | None]
    """When that window closes, once it has opened, in seconds since 1970."""
    state: Mapped[State] = mapped_column(default="queued")
    error: Mapped[str | None]
    version: Mapped[str] = mapped_column(default=__version__)
    model_sha256: Mapped[str | None]
    from_reviews: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Whether its labels are the reviews of its inputs."""
    made_model: Mapped[bool] = mapped_column(default=False)
    """Whether its results hold a model, which other jobs name as `job-ID`."""
    summary: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    results_folder: Mapped[str | None]
    provenance: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    """The `Provenance` of a sample's result."""
    series: Mapped[str | None]
    """The provenance's `series_key`. Totals with the same key may be compared."""
    standing: Mapped[Standing] = mapped_column(default="latest", server_default="latest")
    change: Mapped[str | None]
    """A sentence that says why it is outdated."""
    created_at: Mapped[Created]
    finished_at: Mapped[datetime | None]
    study: Mapped[Study] = relationship()
    sample: Mapped[Sample | None] = relationship()
    inputs: Mapped[list["JobInput"]] = relationship(order_by="JobInput.id")


class JobInput(Base):
    __tablename__ = "job_inputs"
    __table_args__ = (UniqueConstraint("job_id", "name"), _NO_ID_REUSE)
    id: Mapped[Id]
    job_id: Mapped[int] = _parent_id("jobs")
    file_id: Mapped[int | None] = mapped_column(
        ForeignKey("files.id", ondelete="SET NULL"), index=True
    )
    name: Mapped[str]
    """What the `file` column of the results calls it."""
    subject: Mapped[str] = mapped_column(default="")
    """Inputs with the same subject are never split between training and testing."""
    sha256: Mapped[str | None] = mapped_column(index=True)
    stamp: Mapped[str | None]
    """The file's stamp when it was read. An input whose rows were reused has none."""
    arithmetic: Mapped[str | None]
    """The precision that its rows were made in."""
    calibration: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    error: Mapped[str | None]
    file: Mapped[File | None] = relationship(lazy="joined")


class Part(Base):
    """A unit of a job's work, which one worker claims and runs."""

    __tablename__ = "parts"
    __table_args__ = (Index(None, "state", "queue"), Index(None, "job_id", "state"), _NO_ID_REUSE)
    id: Mapped[Id]
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    step: Mapped[Step]
    queue: Mapped[str]
    pieces: Mapped[list[tuple[str, dict[str, Any]]]] = mapped_column(JSON)
    """Pairs of an input's name and, once planned, which piece of it to run."""
    weight: Mapped[float]
    """Its share of the job's progress bar."""
    state: Mapped[State] = mapped_column(default="queued")
    progress: Mapped[float] = mapped_column(default=0)
    attempts: Mapped[int] = mapped_column(default=0)
    """How many times a worker has died while running it."""
    token: Mapped[str | None]
    worker: Mapped[str | None]
    renewed_at: Mapped[float | None]
    lease_until: Mapped[float | None]
    """Both in seconds since 1970, by the database's clock."""


class StoredReview(Base):
    """A `Review` of the file with this checksum. Undoing one sets `undone_at` and keeps the row."""

    __tablename__ = "reviews"
    __table_args__ = (Index(None, "sample_id", "kind"), Index(None, "key"), _NO_ID_REUSE)
    id: Mapped[Id]
    sample_id: Mapped[int] = mapped_column(ForeignKey("samples.id", ondelete="CASCADE"))
    file_id: Mapped[int | None] = mapped_column(
        ForeignKey("files.id", ondelete="SET NULL"), index=True
    )
    sha256: Mapped[str]
    kind: Mapped[str]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    key: Mapped[str]
    """Shared by the rows of one decision, which are undone together."""
    what: Mapped[str]
    value: Mapped[str]
    x: Mapped[float]
    y: Mapped[float]
    size: Mapped[float]
    frame: Mapped[int | None]
    path: Mapped[list[list[float]]] = mapped_column(JSON)
    created_at: Mapped[Created]
    undone_at: Mapped[datetime | None]


class GroupCheck(Base):
    """The detections and fields that a guided check sampled. Its answers are stored as reviews."""

    __tablename__ = "checks"
    __table_args__ = _NO_ID_REUSE
    id: Mapped[Id]
    study_id: Mapped[int] = _parent_id("studies")
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    treatment_group: Mapped[str]
    covers: Mapped[dict[str, str]] = mapped_column(JSON)
    """For each sample's id, the `rows_key` of the result that it was drawn from."""
    drawn: Mapped[dict[str, Any]] = mapped_column(JSON)
    created_at: Mapped[Created]
    study: Mapped[Study] = relationship()


class Promotion(Base):
    """A study's choice of model. New analyses use the latest one for their kind and species."""

    __tablename__ = "promotions"
    __table_args__ = _NO_ID_REUSE
    id: Mapped[Id]
    study_id: Mapped[int] = _parent_id("studies")
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    kind: Mapped[str]
    species: Mapped[str]
    model: Mapped[str]
    created_at: Mapped[Created]


class Microscope(Base):
    __tablename__ = "microscopes"
    __table_args__ = _NO_ID_REUSE
    id: Mapped[Id]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    name: Mapped[str] = mapped_column(unique=True)
    mpp: Mapped[float]
    fps: Mapped[float | None]
    depth: Mapped[float | None]


_SQL_TYPES = {int: Integer, float: Double, str: Text, bool: Boolean}

RESULTS = {
    name: Table(
        name,
        Base.metadata,
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False),
        Column("part_id", Integer, nullable=False),
        Column("file", Text, nullable=False),
        *(Column(column, _SQL_TYPES[kind]) for column, kind in columns.items()),
        Index(None, "job_id", "file"),
    )
    for analysis in ANALYSES.values()
    for name, columns in analysis.tables.items()
}
"""One table for each CSV file, with the same columns."""
