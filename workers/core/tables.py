"""Join, order and split the tables of a result."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from workers.core.analysis import Schema
from workers.core.data import Tables

_DTYPES = {int: "int64", float: "float64", str: "str", bool: "boolean"}
DECIMALS = 3


def join(schema: Schema, results: Sequence[Tables]) -> Tables:
    """Stack results into the declared tables, with the same types and rounding from any source."""
    joined = {}
    for name, columns in schema.items():
        dtypes = {column: _DTYPES[kind] for column, kind in {"file": str, **columns}.items()}
        pieces = [tables[name][list(dtypes)] for tables in results if len(tables[name])]
        rows = pd.concat(pieces, ignore_index=True) if pieces else pd.DataFrame(columns=[*dtypes])
        rows = rows.astype(dtypes).round({c: 6 if c == "time_s" else DECIMALS for c in dtypes})
        floats = rows.select_dtypes("float64").columns
        rows[floats] += 0.0  # SQLite does not keep the sign of -0.0
        joined[name] = rows
    return joined


def in_order(tables: Tables, names: Sequence[str]) -> Tables:
    rank = {name: index for index, name in enumerate(names)}
    return {
        name: rows[rows["file"].isin(rank)].sort_values(
            "file", key=lambda files: files.map(rank), kind="stable", ignore_index=True
        )
        for name, rows in tables.items()
    }


def by_file(tables: Tables, names: Sequence[str]) -> dict[str, Tables]:
    indices = {table: rows.groupby("file").indices for table, rows in tables.items()}
    return {
        name: {table: rows.iloc[indices[table].get(name, [])] for table, rows in tables.items()}
        for name in names
    }


def as_rows(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Like `to_dict("records")`, and several times as fast."""
    names = rows.columns.tolist()
    columns = [rows[name].tolist() for name in names]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
