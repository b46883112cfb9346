"""Each result has one record of its provenance, from which its series and its checks are keyed."""

import hashlib
import re
from typing import Any

import sqlalchemy as sa
from alembic import op

from workers.catalogue import ANALYSES
from workers.core.summary import Summary

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("provenance", sa.JSON(none_as_null=True)))
    op.add_column("job_inputs", sa.Column("arithmetic", sa.Text()))
    connection, metadata = op.get_bind(), sa.MetaData()
    jobs, checks = (
        sa.Table(name, metadata, autoload_with=connection) for name in ("jobs", "checks")
    )
    new_keys = {}
    analysed = sa.select(jobs.c.id).where(
        jobs.c.sample_id.is_not(None), jobs.c.summary.is_not(None)
    )
    for job_id in connection.scalars(analysed).all():
        job = connection.execute(sa.select(jobs).filter_by(id=job_id)).one()
        summary = _with_fit(job.summary) if job.kind == "motility" else job.summary
        provenance = ANALYSES[job.kind].provenance(Summary.model_validate(summary), [])
        values = {"provenance": provenance.model_dump(), "series": provenance.series_key}
        connection.execute(jobs.update().filter_by(id=job_id).values(summary=summary, **values))
        new_keys[_old_key(job)] = provenance.rows_key
    for check in connection.execute(sa.select(checks.c.id, checks.c.covers)).all():
        covers = {sample: new_keys.get(key, key) for sample, key in check.covers.items()}
        connection.execute(checks.update().filter_by(id=check.id).values(covers=covers))


def _old_key(job: sa.Row[Any]) -> str:
    """How a guided check named the result that it was drawn from."""
    checksums = sorted(str(file["sha256"]) for file in job.summary["files"])
    scale, species = job.parameters["mpp"], job.parameters["species"]
    return hashlib.sha256(
        str((job.model_sha256, scale, species, job.version, checksums)).encode()
    ).hexdigest()


def _with_fit(summary: dict[str, Any]) -> dict[str, Any]:
    """What only the notes said of a hyperactivation model gets fields of its own."""
    if not (summary["parameters"]["control"] or summary["parameters"]["model"]):
        return summary
    notes = [note for note in summary["notes"] if "hyperactivation" in note.lower()]
    saved = [
        {"name": "hyperactivation", "tested_on": "It was fitted earlier.", "sha256": checksum}
        for checksum in re.findall(r"model has SHA-256 (\w{12})", " ".join(notes))
    ]
    return summary | {"fit_notes": notes, "models": summary["models"] + saved}
