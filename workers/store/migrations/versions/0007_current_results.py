"""Jobs say whether they still describe their sample, and watched files are known by content."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

from workers.catalogue import ANALYSES
from workers.formats.archives import is_zip
from workers.formats.names import folded
from workers.pipeline.inputs import standalone, suited

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    _add_columns()
    connection = op.get_bind()
    old_pickups = connection.exec_driver_sql(
        "SELECT study_id, kind, folder, name, stamp, file_id FROM pickups "
        "JOIN schedules ON schedules.id = schedule_id"
    ).all()
    _make_pickups()
    (metadata := sa.MetaData()).reflect(connection)
    tables = metadata.tables
    _describe_watched_samples(connection, tables)
    _fill_pickups(connection, tables, old_pickups)
    _set_standings(connection, tables)
    _fold_groups(connection, tables)


def _add_columns() -> None:
    op.add_column("samples", sa.Column("watched", sa.JSON(none_as_null=True)))
    op.add_column("samples", sa.Column("problem", sa.Text()))
    op.add_column("jobs", sa.Column("standing", sa.Text(), server_default="latest", nullable=False))
    op.add_column("jobs", sa.Column("change", sa.Text()))
    op.drop_index("ix_jobs_study_id_kind_series_sample_id", "jobs")
    columns = ["study_id", "kind", "standing", "series", "sample_id"]
    op.create_index(op.f(f"ix_jobs_{'_'.join(columns)}"), "jobs", columns)
    op.add_column("job_inputs", sa.Column("stamp", sa.Text()))
    op.add_column("job_inputs", sa.Column("calibration", sa.JSON(none_as_null=True)))
    op.create_index(op.f("ix_job_inputs_sha256"), "job_inputs", ["sha256"])
    op.add_column("files", sa.Column("changed_at", sa.DateTime()))
    op.execute("UPDATE files SET changed_at = created_at")
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    counter = "SELECT seq FROM sqlite_sequence WHERE name = 'files'"
    last_id = op.get_bind().exec_driver_sql(counter).scalar() if is_sqlite else None
    with op.batch_alter_table("files", table_kwargs={"sqlite_autoincrement": True}) as files:
        files.alter_column("changed_at", nullable=False)
        files.add_column(sa.Column("presence", sa.Text(), server_default="present", nullable=False))
        files.add_column(sa.Column("position", sa.Integer()))
        files.add_column(
            sa.Column("is_replacement", sa.Boolean(), server_default=sa.false(), nullable=False)
        )
        files.drop_constraint("uq_files_sample_id_folded_name")
        unique = ["sample_id", "folded_name", "complete"]
        files.create_unique_constraint(op.f(f"uq_files_{'_'.join(unique)}"), unique)
    if last_id:  # SQLite rebuilds the table, and would give out the ids of deleted files again
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'files'")
        op.execute(f"INSERT INTO sqlite_sequence VALUES ('files', {last_id})")
    op.execute(
        "UPDATE files SET position = (SELECT max(id) FROM job_inputs WHERE file_id = files.id) "
        "WHERE origin IS NOT NULL"
    )


def _make_pickups() -> None:
    op.drop_table("pickups")
    op.create_table(
        "pickups",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("stamp", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text()),
        sa.Column("file_id", sa.Integer()),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name=op.f("fk_pickups_study_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["file_id"], ["files.id"], name=op.f("fk_pickups_file_id"), ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_pickups")),
    )
    for column in ("study_id", "file_id"):
        op.create_index(op.f(f"ix_pickups_{column}"), "pickups", [column])


def _describe_watched_samples(connection: sa.Connection, tables: Mapping[str, sa.Table]) -> None:
    """A sample's first job is its schedule's, and has the schedule's kind and settings."""
    samples, files, jobs = tables["samples"], tables["files"], tables["jobs"]
    schedules = {row.id: row for row in connection.execute(sa.select(tables["schedules"]))}
    events = tables["events"]
    renamed = connection.scalars(
        sa.select(events.c.subject).where(events.c.action.startswith("set name to"))
    ).all()
    in_place = sa.select(files.c.sample_id).where(files.c.origin.is_not(None))
    watched = samples.c.id.in_(in_place) | samples.c.schedule_id.is_not(None)
    for sample in connection.execute(sa.select(samples).where(watched)).all():
        own = sa.select(jobs.c.kind, jobs.c.parameters).where(jobs.c.sample_id == sample.id)
        first = connection.execute(own.order_by(jobs.c.id).limit(1)).first()
        if source := schedules.get(sample.schedule_id, first):
            is_renamed = any(f" / sample {sample.id} " in subject for subject in renamed)
            name = "" if is_renamed else sample.name  # a name that a person gave then stays
            said = {"kind": source.kind, "name": name, "parameters": source.parameters}
            connection.execute(samples.update().filter_by(id=sample.id).values(watched=said))


def _fill_pickups(
    connection: sa.Connection, tables: Mapping[str, sa.Table], old_pickups: Sequence[sa.Row[Any]]
) -> None:
    """The files that a removed schedule left have no stamp, and are known by their checksum."""
    samples, files, inputs = tables["samples"], tables["files"], tables["job_inputs"]
    last = sa.select(inputs.c.sha256).where(inputs.c.file_id == files.c.id)
    checksum = last.order_by(inputs.c.id.desc()).limit(1).scalar_subquery()
    in_place = sa.select(
        files.c.id, files.c.origin, checksum, samples.c.study_id, samples.c.watched
    )
    in_place = in_place.join_from(files, samples).where(files.c.origin.is_not(None))
    stamps = {old.file_id: old.stamp for old in old_pickups}
    rows = [
        (study_id, said["kind"], origin, stamps.get(key, ""), sha256, key)
        for key, origin, sha256, study_id, said in connection.execute(in_place)
        if said
    ]
    rows += [
        (old.study_id, old.kind, f"{old.folder}/{old.name}", old.stamp, None, None)
        for old in old_pickups
        if old.file_id is None
    ]
    names = ("study_id", "kind", "path", "stamp", "sha256", "file_id")
    if rows:
        records = [dict(zip(names, row, strict=True)) for row in rows]
        connection.execute(tables["pickups"].insert(), records)


def _set_standings(connection: sa.Connection, tables: Mapping[str, sa.Table]) -> None:
    jobs, files, inputs = tables["jobs"], tables["files"], tables["job_inputs"]
    newest = sa.select(sa.func.max(jobs.c.id)).group_by(jobs.c.sample_id, jobs.c.kind)
    of_sample = jobs.c.sample_id.is_not(None)
    replaced = jobs.update().where(of_sample, jobs.c.id.not_in(newest.correlate(None)))
    connection.execute(replaced.values(standing="replaced"))
    latest = sa.select(jobs.c.id, jobs.c.sample_id, jobs.c.kind, jobs.c.created_at)
    for job in connection.execute(latest.where(of_sample, jobs.c.standing == "latest")).all():
        held = sa.select(files.c.name, files.c.created_at).filter_by(sample_id=job.sample_id)
        arrivals = dict(connection.execute(held).all())
        names = suited(ANALYSES[job.kind], standalone([n for n in arrivals if not is_zip(n)]))
        changes = [f"{name} has been added" for name in names if arrivals[name] > job.created_at]
        gone = sa.select(inputs.c.name).filter_by(job_id=job.id, file_id=None)
        if changes := changes + [f"{name} has been removed" for name in connection.scalars(gone)]:
            values = {"standing": "outdated", "change": f"{changes[0]} since this analysis began."}
            connection.execute(jobs.update().filter_by(id=job.id).values(values))


def _fold_groups(connection: sa.Connection, tables: Mapping[str, sa.Table]) -> None:
    """Groups that differ only in letter case take the first spelling. The change is logged."""
    samples, checks = tables["samples"], tables["checks"]
    spellings: dict[int, dict[str, str]] = defaultdict(dict)
    for sample in connection.execute(sa.select(samples).order_by(samples.c.id)).all():
        old = sample.treatment_group
        new = spellings[sample.study_id].setdefault(
            folded(" ".join(old.split())), " ".join(old.split())
        )
        if new != old:
            connection.execute(samples.update().filter_by(id=sample.id).values(treatment_group=new))
            alike = checks.update().filter_by(study_id=sample.study_id, treatment_group=old)
            connection.execute(alike.values(treatment_group=new))
            event = {
                "user": "(server)",
                "action": f"changed treatment_group from {old!r} to {new!r} in",
                "subject": f"study {sample.study_id} / sample {sample.id} {sample.name}",
                "created_at": datetime.now(UTC).replace(tzinfo=None),
            }
            connection.execute(tables["events"].insert().values(event))
