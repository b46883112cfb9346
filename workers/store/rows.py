"""Move result rows between tables in memory and in SQL."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import repeat
from typing import Any, cast

import pandas as pd
from sqlalchemy import ColumnElement, Connection, select, true
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from workers.core.analysis import Analysis, Tables
from workers.core.tables import join
from workers.store.tables import RESULTS

Records = dict[str, tuple[list[str], list[tuple[Any, ...]]]]
"""For each table, its columns and its rows."""
Condition = ColumnElement[bool]

_BATCH_ROWS = 50_000


def as_records(tables: Tables, job_id: int, part_id: int) -> Records:
    """Rows ready to insert. Make them before the transaction begins."""
    records = {}
    for name, rows in tables.items():
        columns = [_values(column) for _, column in rows.items()]
        owned = zip(repeat(job_id), repeat(part_id), *columns, strict=False)
        records[name] = ["job_id", "part_id", *rows.columns], list(owned)
    return records


def _values(column: "pd.Series[Any]") -> list[Any]:
    values: list[Any] = column.to_numpy(object, na_value=cast(Any, None)).tolist()
    return values


def add_rows(connection: Connection, records: Records) -> None:
    """Straight through the driver, which is several times as fast for a video's points."""
    for name, (columns, rows) in records.items():
        target = f"{name} ({', '.join(map(connection.dialect.identifier_preparer.quote, columns))})"
        if rows and connection.dialect.name == "sqlite":
            connection.exec_driver_sql(
                f"INSERT INTO {target} VALUES ({', '.join('?' * len(columns))})", rows
            )
        elif rows:
            cursor: Any = connection.connection.cursor()
            try:
                with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                    for row in rows:
                        copy.write_row(row)
            except connection.dialect.loaded_dbapi.OperationalError as error:
                connection.invalidate()
                raise OperationalError(None, None, error) from error


def read_rows(
    session: Session,
    analysis: Analysis,
    job_id: int,
    file: str | None = None,
    only: Mapping[str, Condition] | None = None,
) -> Tables:
    """A job's rows in the order that they were planned, whichever part finished first.

    `only` gives, by table, a condition that its rows must meet.
    """
    return {
        name: read_table(session, analysis, name, job_id, file, (only or {}).get(name, true()))
        for name in analysis.tables
    }


def read_table(
    session: Session, analysis: Analysis, name: str, job_id: int, file: str | None, only: Condition
) -> pd.DataFrame:
    table, alone = RESULTS[name], replace(analysis, tables={name: analysis.tables[name]})
    columns = [table.c[column] for column in ("file", *analysis.tables[name])]
    query = select(*columns).where(table.c.job_id == job_id, only)
    query = query if file is None else query.where(table.c.file == file)
    batches = []
    with session.connection().execute(query.order_by(table.c.part_id, table.c.id)) as found:
        # In batches, as rows take several times the memory while they are Python objects.
        while rows := found.cursor.fetchmany(_BATCH_ROWS):
            batches.append(join(alone, [{name: pd.DataFrame(rows, columns=list(found.keys()))}]))
    typed = batches or [join(alone, [])]
    return pd.concat([batch[name] for batch in typed], ignore_index=True)
