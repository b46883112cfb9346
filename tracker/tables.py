"""Read the tables that users supply: CSV in any dialect, and Excel workbooks."""

import csv
import gzip
import logging
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

from tracker.errors import InputError
from tracker.types import Array

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns about a file with no text

MAX_BYTES = 500 * 10**6
_MAX_HEADER_LINE = 100
_WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods")
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"
_MISSING = ("", "nan", "na", "n/a", "#n/a", "none", "null")


def simplified(heading: object) -> str:
    """Normalise a heading: `Centroid X [μm]` and `centroid_x_um` both give `centroid x um`."""
    text = unicodedata.normalize("NFKC", str(heading)).casefold().replace("μ", "u")
    return " ".join(re.findall(r"[^\W_]+", text))


def find(headings: Iterable[str], *patterns: str) -> str | None:
    """Return the heading that matches the earliest of the patterns, if any does."""
    headings = list(headings)
    return next((h for pattern in patterns for h in headings if re.fullmatch(pattern, h)), None)


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame
    """Text, under simplified headings, indexed by line number. Empty rows are left out.
    A heading that is repeated over other values gets a number, as in `expert (2)`."""
    delimiter: str

    def find(self, *patterns: str) -> str | None:
        heading = find(self.cells.columns, *patterns)
        if heading and find(self.cells.columns, rf"{re.escape(heading)} \(\d+\)"):
            raise InputError(f"Two different columns are headed {heading}. Remove or rename one.")
        return heading

    def below_headings(self, *numeric: str) -> "tuple[Table, dict[str, str]]":
        """Drop further rows of headings. Also return the units that the last of them gives."""
        words = self.cells[list(numeric)].head(3).map(str.lower)
        is_word = ~words.isin(_MISSING) & words.map(lambda text: not re.search(r"\d", text))
        count = int(is_word.all(axis=1).cummin().sum())
        units = self.cells.iloc[count - 1].map(simplified).to_dict() if count else {}
        return Table(self.cells.iloc[count:], self.delimiter), {str(k): v for k, v in units.items()}

    def numbers(self, heading: str, optional: bool = False) -> Array:
        """Parse a column in any locale's number format. If `optional`, blanks become NaN."""
        text = self.cells[heading]
        try:  # most files hold plain numbers
            if self.delimiter != ";" and np.isfinite(plain := text.to_numpy().astype(float)).all():
                return plain
        except ValueError:
            pass
        clean = text.str.replace("[\\s\u00a0\u202f']", "", regex=True).str.replace("−", "-")
        decimal = self._decimal_mark(clean, heading)
        other = "." if decimal == "," else ","
        grouped = clean.str.fullmatch(_GROUPED.format(other) + rf"(?:[{decimal}]\d*)?")
        clean = clean.mask(grouped, clean.str.replace(other, "")).str.replace(",", ".")
        values = pd.to_numeric(clean, errors="coerce").to_numpy(float)
        wrong = ~np.isfinite(values) & ~(optional & text.str.lower().isin(_MISSING)).to_numpy()
        if wrong.any():
            line, value = text.index[wrong][0], text[wrong].iloc[0]
            raise InputError(
                f"Line {line} has {value[:30]!r} for {heading}, which is not a number. Correct it."
            )
        return values

    @cached_property
    def _evident_marks(self) -> set[str]:
        """The marks (point or comma) that some number in the table clearly uses as decimal."""
        text = pd.Series(self.cells.head(2000).to_numpy().ravel(), dtype=str)
        return {mark for mark in ".," if _has_decimal_mark(text, mark)}

    def _decimal_mark(self, text: "pd.Series[str]", heading: str) -> str:
        evident = {mark for mark in ".," if _has_decimal_mark(text, mark)} or self._evident_marks
        if len(evident) == 1:
            return min(evident)
        # Spreadsheets that separate by semicolons use decimal commas.
        usual, other = ",." if self.delimiter == ";" else ".,"
        ambiguous = text[text.str.fullmatch(_GROUPED.format(other))]
        if len(ambiguous) and not (other == "." and text.str.contains(".", regex=False).all()):
            value = ambiguous.iloc[0]
            raise InputError(
                f"Line {ambiguous.index[0]} has {value} for {heading}, which could mean "
                f"{value.replace(other, '')} or {value.replace(other, '.')}. Save the numbers "
                "without thousands separators, or with another count of decimals."
            )
        return other if len(ambiguous) else usual


def _has_decimal_mark(text: "pd.Series[str]", mark: str) -> bool:
    decimal = text.str.fullmatch(rf"[+-]?[\d.,]*[{mark}]\d+(?:[eE][+-]?\d+)?")
    return bool((decimal & ~text.str.fullmatch(_GROUPED.format(mark))).any())


def read_bytes(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError("The compressed file is damaged or cut short. Copy it again.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"The file holds over {MAX_BYTES // 10**6} MB. Split it.")
    return content


def read_text(path: Path) -> str:
    """Decode by the byte-order mark, else as UTF-8, else as Excel writes on Windows."""
    encodings = ["utf-8", "windows-1252", "latin-1"]
    return UnicodeDammit(read_bytes(path), user_encodings=encodings).unicode_markup or ""


def read_table(path: Path, is_header: Callable[[Sequence[str]], object], wanted: str) -> Table:
    """Read the rows below the first one whose simplified headings satisfy `is_header`."""
    tables = []
    for delimiter, rows in _candidate_rows(path):
        try:
            for line, row in enumerate(islice(rows, _MAX_HEADER_LINE), 1):
                if is_header(headings := [simplified(cell) for cell in row]):
                    tables.append(_table(headings, rows, line, delimiter))
                    break
        except csv.Error as error:
            raise InputError(f"The table is damaged ({error}). Save it again.") from error
        if tables and delimiter:
            break
    if not tables:
        raise InputError(f"No row of headings with {wanted} was found. Add one above the values.")
    if len(tables) > 1:
        raise InputError("Several sheets hold such a table. Save each as a file of its own.")
    return tables[0]


def _candidate_rows(path: Path) -> Iterable[tuple[str, Iterable[Sequence[str]]]]:
    """Yield the rows of each sheet of a workbook, or of a text file under each delimiter."""
    if path.suffix.lower() not in _WORKBOOKS:
        text = read_text(path).replace("\0", "")  # fixed-width exports pad with it
        for delimiter in ",;\t|":
            lines = StringIO(text, newline=None)
            yield delimiter, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return
    try:
        with CalamineWorkbook.from_path(path) as book:
            for name in book.sheet_names:
                rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                yield "", ([_as_text(cell) for cell in row] for row in rows)
    except CalamineError as error:
        raise InputError("The workbook cannot be read. Save it again, as .xlsx or .csv.") from error


def _as_text(cell: object) -> str:
    """Format a cell so that a decimal point cannot be mistaken for a thousands separator."""
    if not isinstance(cell, float):
        return str(cell)
    return str(cell).removesuffix(".0") + "0" * bool(re.fullmatch(_GROUPED.format("."), str(cell)))


def _table(headings: list[str], rows: Iterable[Sequence[str]], line: int, delimiter: str) -> Table:
    # The garbage collector stops tracking tuples of strings, so they are faster than lists.
    stripped = (tuple(map(str.strip, row)) for row in rows)
    kept = {number: row for number, row in enumerate(stripped, line + 1) if any(row)}
    cells = pd.DataFrame(list(kept.values()), list(kept), dtype=object)
    if len({*map(len, kept.values())}) > 1:
        cells = cells.fillna("")
    if (extra := (cells.iloc[:, len(headings) :] != "").any(axis=1)).any():
        raise InputError(
            f"Line {extra.idxmax()} has more values than there are headings. If it has decimal "
            "commas, save the table with semicolons between the values."
        )
    cells = cells.reindex(columns=range(len(headings)), fill_value="")
    columns: dict[str, pd.Series[str]] = {}
    for index, heading in enumerate(headings):
        if heading and heading in columns and not columns[heading].equals(cells[index]):
            heading = f"{heading} ({headings[: index + 1].count(heading)})"
        columns.setdefault(heading, cells[index])
    return Table(pd.DataFrame(columns, dtype=object), delimiter)
