"""Move result rows between tables in memory and in SQL."""

from itertools import repeat
from typing import Any, cast

import pandas as pd
from sqlalchemy import ColumnElement, Connection, false, func, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from workers.core.analysis import AnyAnalysis
from workers.core.data import POINTS, PointSelection, Tables
from workers.core.tables import join
from workers.store.tables import RESULTS

Records = dict[str, tuple[list[str], list[tuple[Any, ...]]]]
"""For each table, its columns and its rows."""

_BATCH_ROWS, _LAST_FRAME = 50_000, 2**31 - 1


def as_records(tables: Tables, job_id: int, part_id: int) -> Records:
    """Convert tables to rows to insert. Call it before the transaction, to keep that short."""
    records = {}
    for name, rows in tables.items():
        columns = [_values(column) for _, column in rows.items()]
        values = zip(repeat(job_id), repeat(part_id), *columns, strict=False)
        records[name] = ["job_id", "part_id", *rows.columns], list(values)
    return records


def _values(column: "pd.Series[Any]") -> list[Any]:
    values: list[Any] = column.to_numpy(object, na_value=cast(Any, None)).tolist()
    return values


def add_rows(connection: Connection, records: Records) -> None:
    """Insert through the database driver, which is several times as fast as SQLAlchemy."""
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
    analysis: AnyAnalysis,
    job_id: int,
    file: str | None = None,
    points: PointSelection | None = None,
) -> Tables:
    """A job's rows in the order that they were planned, whichever part finished first."""
    return {
        name: read_points(session, analysis, job_id, file, points)
        if name == POINTS and points
        else _read(session, analysis, name, job_id, file)
        for name in analysis.tables
    }


def read_points(
    session: Session,
    analysis: AnyAnalysis,
    job_id: int,
    file: str | None,
    selection: PointSelection,
) -> pd.DataFrame:
    table, frames = RESULTS[POINTS], selection.frames
    conditions: list[ColumnElement[bool]] = []
    if isinstance(frames, range):
        first, last = min(frames.start, _LAST_FRAME), min(frames.stop - 1, _LAST_FRAME)
        conditions += [table.c.frame.between(first, last)]
    elif frames is not None:
        conditions += [table.c.frame.in_(sorted(frames)) if frames else false()]
    if selection.until_s is not None:
        conditions += [table.c.time_s <= selection.until_s]
    if selection.track is not None:
        conditions += [table.c.track == selection.track]
    if selection.first_tracks is not None:
        other = table.alias()
        tracks = select(other.c.track).filter_by(job_id=job_id, file=file).group_by(other.c.track)
        first_tracks = tracks.order_by(func.min(other.c.id)).limit(selection.first_tracks)
        conditions += [table.c.track.in_(first_tracks)]
    return _read(session, analysis, POINTS, job_id, file, *conditions)


def _read(
    session: Session,
    analysis: AnyAnalysis,
    name: str,
    job_id: int,
    file: str | None,
    *conditions: ColumnElement[bool],
) -> pd.DataFrame:
    table, schema = RESULTS[name], {name: analysis.tables[name]}
    columns = [table.c[column] for column in ("file", *schema[name])]
    query = select(*columns).where(table.c.job_id == job_id, *conditions)
    query = query if file is None else query.where(table.c.file == file)
    batches = []
    with session.connection().execute(query.order_by(table.c.part_id, table.c.id)) as result:
        # Fetch in batches, because rows take several times the memory as Python objects.
        while rows := result.cursor.fetchmany(_BATCH_ROWS):
            batches.append(join(schema, [{name: pd.DataFrame(rows, columns=list(result.keys()))}]))
    return pd.concat([batch[name] for batch in batches or [join(schema, [])]], ignore_index=True)
