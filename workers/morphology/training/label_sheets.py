"""Read a spreadsheet of labels: a row for each cell, and a column for each expert or class."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workers.core.data import Input
from workers.core.errors import InputError, prefix_errors
from workers.core.reviews import group_marks
from workers.formats.names import FileFinder
from workers.formats.tables import Table, find, read_table, simplified
from workers.morphology import ANALYSIS, SET_ASIDE, david

Answer = dict[str, float] | None
"""One expert's answer for one cell: 1 for each class that it has. None is no answer."""
Opinions = dict[str, list[Answer]]

_FILE = ("(image |file )?(file|filename|image|photo|picture)( ?name| id)?", "name|cell( id)?|id")
_PATIENT = ("(patient|subject|animal|donor)( id| no| number)?",)
_EXPERT = r"(expert|label|class|rater|observer|reader|annotator|reviewer)\b.*|(expert|rater)\d+"
_REMARK = r"(|notes?|comments?|remarks?|date|no|nr|number|sample|stain)( \(\d+\))?"
_YES, _NO = ("1", "x", "yes", "y", "true", "1.0", "1,0"), ("0", "no", "false", "0.0", "0,0")
_SYNONYMS = {"non": "non-sperm", "not": "non-sperm", "debris": "non-sperm", "nr": "normal"}


@dataclass(frozen=True)
class LabelledCell:
    """The cell at `xy` in a photograph or, with no `xy`, the one that a crop was cut around."""

    source: Input
    xy: tuple[float, float] | None = None
    patient: str = ""
    split: str = ""


def class_name(text: str) -> str:
    """Normalise a class name: `01_Normal` and `Normal_Sperm` both give `normal`."""
    name = re.sub(r"^\d+ (?=\D)| sperm$", "", simplified(text))
    known = {simplified(anomaly): anomaly for anomaly in david.REGIONS} | _SYNONYMS
    return known.get(name, name)


def read_sheets(
    sheets: Sequence[Input], images: Sequence[Input]
) -> tuple[list[LabelledCell], Opinions, bool]:
    """Return the cells, each expert's answers, and whether a cell can have several classes."""
    cells: list[LabelledCell] = []
    opinions: Opinions = {}
    multi_label = False
    for sheet in sheets:
        with prefix_errors(sheet.name):
            table = read_table(sheet.path, _is_header, "a file's name and its label")
            listed = _cells(table, sheet, images)
            answers, has_several = _opinions(table)
        for expert in {**opinions, **answers}:
            earlier = opinions.setdefault(expert, [None] * len(cells))
            earlier += answers.get(expert, [None] * len(listed))
        cells, multi_label = cells + listed, multi_label or has_several
    if len({(cell.source, cell.xy) for cell in cells}) < len(cells):
        cells, opinions = _merged(cells, opinions)
    return cells, opinions, multi_label


def from_reviews(sources: Sequence[Input]) -> tuple[list[LabelledCell], Opinions, bool]:
    """Return what `read_sheets` does, from the portal's reviews. Each reviewer is an expert."""
    marked = [(source, place) for source in sources for place in group_marks(source.reviews)]
    cells = [LabelledCell(source, (place.latest.x, place.latest.y)) for source, place in marked]
    given = {value for _, place in marked for value in place.said.values()} - {SET_ASIDE}
    answers = {value: dict.fromkeys(value.split(david.SEPARATOR), 1.0) for value in given}
    users = sorted({user for _, place in marked for user in place.said})
    opinions = {u: [answers.get(place.said.get(u, "")) for _, place in marked] for u in users}
    return cells, opinions, any(david.SEPARATOR in value for value in given)


def _is_header(headings: Sequence[str]) -> bool:
    return bool(find(headings, *_FILE)) and sum(map(bool, headings)) > 1


def _cells(table: Table, sheet: Input, images: Sequence[Input]) -> list[LabelledCell]:
    by_name, finder = {image.name: image for image in images}, FileFinder(i.name for i in images)
    beside = sheet.name.rpartition("/")[0]

    def find_image(line: object, text: str) -> Input:
        exact = [text] if text in by_name else []
        matches = exact or finder.find(f"{beside}/{text}") or finder.find(text)
        if len(matches) != 1:
            cause = "could be several images. Give its folder too"
            cause = cause if matches else "is not among the images. Add it, or remove the line"
            raise InputError(f"Line {line} names {text[:60]!r}, which {cause}.")
        return by_name[matches[0]]

    def column(*patterns: str) -> list[str]:
        heading = table.find(*patterns)
        return [simplified(text) for text in table.cells[heading]] if heading else [""] * count

    count = len(table.cells)
    sources = [find_image(*row) for row in table.cells[str(table.find(*_FILE))].items()]
    positions: list[tuple[float, float] | None] = [None] * count
    if table.find("x") and table.find("y"):
        xy = zip(table.numbers("x", optional=True), table.numbers("y", optional=True), strict=True)
        positions = [None if np.isnan(x + y) else (float(x), float(y)) for x, y in xy]
    return list(map(LabelledCell, sources, positions, column(*_PATIENT), column("split|set")))


def _opinions(table: Table) -> tuple[Opinions, bool]:
    taken = {table.find(*_FILE), table.find(*_PATIENT), table.find("split|set"), "x", "y"}
    columns = {
        heading: [text.casefold() for text in table.cells[heading]]
        for heading in table.cells.columns
        if heading not in taken and not re.fullmatch(_REMARK, heading)
    }
    experts = {name: texts for name, texts in columns.items() if re.fullmatch(_EXPERT, name)}
    ticked = {
        class_name(name): texts
        for name, texts in columns.items()
        if any(texts) and set(texts) <= {"", *_YES, *_NO}
    }
    if ticked and not experts:
        # In a column that never has a 0, an empty cell means 0.
        blank = {name: np.nan if set(_NO) & set(texts) else 0.0 for name, texts in ticked.items()}
        answers: list[Answer] = [
            {n: float(t in _YES) if t else blank[n] for n, t in zip(ticked, row, strict=True)}
            for row in zip(*ticked.values(), strict=True)
        ]
        return {"label": answers}, True
    experts = experts or {n: t for n, t in columns.items() if n not in ANALYSIS.tables["cells"]}
    if not any(map(any, experts.values())):
        raise InputError("It holds no labels. Add a column for each expert, or for each class.")
    texts = {text for column in experts.values() for text in column if text}
    letters = {
        text: frozenset() if text == "normal" else david.from_letters(text) for text in texts
    }
    coded = {text for text, names in letters.items() if names is not None and text != "normal"}
    is_coded = 2 * len(coded) > len(texts - {"normal"})
    if is_coded and (unknown := sorted(text for text in texts if letters[text] is None)):
        raise InputError(f"The label {unknown[0][:30]!r} is no David code. Correct it.")
    classes = {
        text: (letters[text] or frozenset())
        if is_coded
        else frozenset(filter(None, map(class_name, re.split(r"[,;+/|]", text))))
        for text in texts
    }
    opinions: Opinions = {
        expert: [dict.fromkeys(classes[text], 1.0) if text else None for text in column]
        for expert, column in experts.items()
    }
    return opinions, is_coded or any(len(names) > 1 for names in classes.values())


def _merged(
    cells: Sequence[LabelledCell], opinions: Opinions
) -> tuple[list[LabelledCell], Opinions]:
    """Merge the rows that label the same cell, as when each expert has a sheet."""
    rows = defaultdict(list)
    for row, cell in enumerate(cells):
        rows[cell.source, cell.xy].append(row)
    merged: Opinions = {expert: [] for expert in opinions}
    for (source, _), same in rows.items():
        for expert, column in opinions.items():
            given = [column[row] for row in same if column[row] is not None]
            if any(answer != given[0] for answer in given):
                raise InputError(
                    f"{source.name} is labelled twice under {expert!r}, in different ways. Give "
                    "each expert a heading of their own."
                )
            merged[expert].append(given[0] if given else None)
    return [cells[same[0]] for same in rows.values()], merged
