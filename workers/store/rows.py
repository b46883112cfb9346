"""Move result rows between tables in memory and in SQL."""

from typing import Any

import pandas as pd
from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from workers.analysis import Analysis, Tables
from workers.formats.tables import join
from workers.store.tables import RESULTS

Records = dict[str, list[dict[Any, Any]]]


def as_records(tables: Tables, job_id: int, part_id: int) -> Records:
    """Rows ready to insert. Make them before the transaction begins."""
    records = {}
    for name, rows in tables.items():
        owned = rows.assign(job_id=job_id, part_id=part_id).astype(object)
        records[name] = owned.where(owned.notna(), None).to_dict("records")
    return records


def add_rows(session: Session, records: Records) -> None:
    for name, rows in records.items():
        if rows:
            session.execute(insert(RESULTS[name]), rows)


def read_rows(session: Session, analysis: Analysis, job_id: int, file: str | None = None) -> Tables:
    """A job's rows in the order that they were planned, whichever part finished first."""
    tables = {}
    for name in analysis.tables:
        table = RESULTS[name]
        query = select(table).where(table.c.job_id == job_id).order_by(table.c.part_id, table.c.id)
        found = session.execute(query if file is None else query.where(table.c.file == file))
        tables[name] = pd.DataFrame(found.all(), columns=list(found.keys()))
    return join(analysis, [tables])
