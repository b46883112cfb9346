"""Write result tables as CSV, or convert them for display."""

import json
import re
from io import BytesIO
from pathlib import Path

import pandas as pd

from workers.core.summary import Detail
from workers.core.tables import DECIMALS


def as_detail(title: str, rows: pd.DataFrame, decimals: int = DECIMALS) -> Detail:
    table = json.loads(rows.to_json(orient="split", index=False, double_precision=decimals))
    return Detail(title=title, columns=table["columns"], rows=table["data"])


def with_headings(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.rename(columns=lambda name: name.replace("_", " ").capitalize())


def csv_file(rows: pd.DataFrame, digits: int | None = None) -> bytes:
    float_format = f"%.{digits}g" if digits else None
    rows = _for_csv(rows)
    if not float_format:  # Python writes a float twice as fast as NumPy does
        rows = rows.astype(dict.fromkeys(rows.select_dtypes("float64"), object))
    rows.to_csv(content := BytesIO(), index=False, lineterminator="\n", float_format=float_format)
    return content.getvalue()


def write_csv(rows: pd.DataFrame, path: Path, digits: int | None = None) -> None:
    path.write_bytes(csv_file(rows, digits))


def as_csv(rows: pd.DataFrame) -> str:
    return _for_csv(
        rows.convert_dtypes().astype(dict.fromkeys(rows.select_dtypes("str"), "str"))
    ).to_csv(index=False, lineterminator="\n")


def _escape_formulas(texts: "pd.Series[str]") -> "pd.Series[str]":
    risky = [text for text in texts.dropna().unique() if re.match(r"\s*[=+\-@]|[\t\r]", text)]
    return texts.mask(texts.isin(risky), "'" + texts) if risky else texts


def _for_csv(rows: pd.DataFrame) -> pd.DataFrame:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    texts = {
        column: _escape_formulas(rows[column]) for column in rows.columns[rows.dtypes == "str"]
    }
    flags = {
        str(column): values.astype("string").str.lower()
        for column, values in rows.select_dtypes("boolean").items()
    }
    return rows.assign(**texts, **flags)
