"""Measurements, David classes and explanations of sperm cells."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    head = ("area_um2", "ellipticity", "elongation", "roughness", "regularity", "acrosome_percent")
    for name in (*head, "bend", "tail_um", "tail_heads", "tail_straightness"):
        op.add_column("cells", sa.Column(name, sa.Double()))
    for name in ("defects", "assessed", "outline", "tail_path", "explanation"):
        op.add_column("cells", sa.Column(name, sa.Text()))
