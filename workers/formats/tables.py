"""The one writer of result tables."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from workers.analysis import Analysis, Tables
from workers.formats.summary import Detail

_DTYPES = {int: "int64", float: "float64", str: "str", bool: "boolean"}
_DECIMALS = 3


def join(analysis: Analysis, results: Sequence[Tables]) -> Tables:
    """Stack results into the declared tables, with the same types and rounding from any source."""
    joined = {}
    for name, columns in analysis.tables.items():
        dtypes = {column: _DTYPES[kind] for column, kind in {"file": str, **columns}.items()}
        pieces = [tables[name][list(dtypes)] for tables in results if len(tables[name])]
        rows = pd.concat(pieces, ignore_index=True) if pieces else pd.DataFrame(columns=[*dtypes])
        rows = rows.astype(dtypes).round({c: 6 if c == "time_s" else _DECIMALS for c in dtypes})
        decimals = rows.select_dtypes("float64").columns
        rows[decimals] += 0.0  # SQLite does not keep the sign of -0.0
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
    places = {table: rows.groupby("file").indices for table, rows in tables.items()}
    return {
        name: {table: rows.iloc[places[table].get(name, [])] for table, rows in tables.items()}
        for name in names
    }


def as_rows(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Like `to_dict("records")`, and several times as fast."""
    names = rows.columns.tolist()
    columns = [rows[name].tolist() for name in names]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def as_detail(title: str, rows: pd.DataFrame, decimals: int = _DECIMALS) -> Detail:
    table = json.loads(rows.to_json(orient="split", index=False, double_precision=decimals))
    return Detail(title=title, columns=table["columns"], rows=table["data"])


def as_shown(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.rename(columns=lambda name: name.replace("_", " ").capitalize())


def write_csv(rows: pd.DataFrame, path: Path, digits: int | None = None) -> None:
    form = f"%.{digits}g" if digits else None
    # Python writes a float twice as fast as NumPy does.
    rows = _for_csv(rows).astype(
        {} if form else dict.fromkeys(rows.select_dtypes("float64"), object)
    )
    rows.to_csv(path, index=False, lineterminator="\n", float_format=form)


def as_csv(rows: pd.DataFrame) -> str:
    return _for_csv(
        rows.convert_dtypes().astype(dict.fromkeys(rows.select_dtypes("str"), "str"))
    ).to_csv(index=False, lineterminator="\n")


def _defused(texts: "pd.Series[str]") -> "pd.Series[str]":
    risky = [text for text in texts.dropna().unique() if re.match(r"\s*[=+\-@]|[\t\r]", text)]
    return texts.mask(texts.isin(risky), "'" + texts) if risky else texts


def _for_csv(rows: pd.DataFrame) -> pd.DataFrame:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    texts = {column: _defused(rows[column]) for column in rows.columns[rows.dtypes == "str"]}
    flags = {
        str(column): values.astype("string").str.lower()
        for column, values in rows.select_dtypes("boolean").items()
    }
    return rows.assign(**texts, **flags)
