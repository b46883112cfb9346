"""Each job says which results it may be compared with, so that a study's are listed by a query.

A later migration fills the column.
"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("series", sa.Text()))
    columns = ["study_id", "kind", "series", "sample_id"]
    op.create_index(op.f("ix_jobs_study_id_kind_series_sample_id"), "jobs", columns)
