"""Each job says which results it may be compared with, so that a study's are listed by a query."""

import sqlalchemy as sa
from alembic import op

from workers.catalogue import ANALYSES

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("series", sa.Text()))
    columns = ["study_id", "kind", "series", "sample_id"]
    op.create_index(op.f("ix_jobs_study_id_kind_series_sample_id"), "jobs", columns)
    jobs = sa.Table("jobs", sa.MetaData(), autoload_with=(connection := op.get_bind()))
    ended = sa.select(jobs.c.id).where(jobs.c.sample_id.is_not(None), jobs.c.summary.is_not(None))
    for key in connection.scalars(ended).all():
        own = jobs.c.id == key
        kind, summary = connection.execute(sa.select(jobs.c.kind, jobs.c.summary).where(own)).one()
        connection.execute(jobs.update().where(own).values(series=ANALYSES[kind].series(summary)))
