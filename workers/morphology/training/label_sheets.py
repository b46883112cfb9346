"""Read a spreadsheet of labels: a row for each cell, and a column for each expert or class."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workers.core.data import Input
from workers.core.errors import InputError, prefix_errors
from workers.core.reviews import places
from workers.formats.names import FileFinder
from workers.formats.tables import Table, find, read_table, simplified
from workers.morphology import ANALYSIS, SET_ASIDE, david

Said = dict[str, float] | None
"""What one expert says of one cell: 1 for each class that it has, or None for no answer."""
Opinions = dict[str, list[Said]]

_FILE = ("(image |file )?(file|filename|image|photo|picture)( ?name| id)?", "name|cell( id)?|id")
_PATIENT = ("(patient|subject|animal|donor)( id| no| number)?",)
_EXPERT = r"(expert|label|class|rater|observer|reader|annotator|reviewer)\b.*|(expert|rater)\d+"
_REMARK = r"(|notes?|comments?|remarks?|date|no|nr|number|sample|stain)( \(\d+\))?"
_YES, _NO = ("1", "x", "yes", "y", "true", "1.0", "1,0"), ("0", "no", "false", "0.0", "0,0")
_SAME = {"non": "non-sperm", "not": "non-sperm", "debris": "non-sperm", "nr": "normal"}


@dataclass(frozen=True)
class Spot:
    """A labelled cell: the one that a crop was cut around, or the one at `xy`."""

    source: Input
    xy: tuple[float, float] | None = None
    patient: str = ""
    split: str = ""


def class_name(text: str) -> str:
    """`01_Normal` and `Normal_Sperm` both give `normal`."""
    name = re.sub(r"^\d+ (?=\D)| sperm$", "", simplified(text))
    known = {simplified(each): each for each in david.REGIONS} | _SAME
    return known.get(name, name)


def read_sheets(
    sheets: Sequence[Input], images: Sequence[Input]
) -> tuple[list[Spot], Opinions, bool]:
    """The cells, what each expert said of them, and whether a cell can have several classes."""
    spots: list[Spot] = []
    opinions: Opinions = {}
    is_multi = False
    for sheet in sheets:
        with prefix_errors(sheet.name):
            table = read_table(sheet.path, _is_header, "a file's name and its label")
            own = _spots(table, sheet, images)
            said, has_several = _opinions(table)
        for expert in {**opinions, **said}:
            earlier = opinions.setdefault(expert, [None] * len(spots))
            earlier += said.get(expert, [None] * len(own))
        spots, is_multi = spots + own, is_multi or has_several
    if len({(spot.source, spot.xy) for spot in spots}) < len(spots):
        spots, opinions = _merged(spots, opinions)
    return spots, opinions, is_multi


def from_reviews(sources: Sequence[Input]) -> tuple[list[Spot], Opinions, bool]:
    """The same, from the portal. Each reviewer is an expert."""
    marked = [(source, place) for source in sources for place in places(source.reviews)]
    spots = [Spot(source, (place.latest.x, place.latest.y)) for source, place in marked]
    given = {value for _, place in marked for value in place.said.values()} - {SET_ASIDE}
    said: dict[str | None, Said] = {v: dict.fromkeys(v.split(david.SEPARATOR), 1.0) for v in given}
    users = sorted({user for _, place in marked for user in place.said})
    opinions = {user: [said.get(place.said.get(user)) for _, place in marked] for user in users}
    return spots, opinions, any(david.SEPARATOR in value for value in given)


def _is_header(headings: Sequence[str]) -> bool:
    return bool(find(headings, *_FILE)) and sum(map(bool, headings)) > 1


def _spots(table: Table, sheet: Input, images: Sequence[Input]) -> list[Spot]:
    by_name, finder = {image.name: image for image in images}, FileFinder(i.name for i in images)
    beside = sheet.name.rpartition("/")[0]

    def named(line: object, text: str) -> Input:
        found = [text] if text in by_name else finder.find(f"{beside}/{text}") or finder.find(text)
        if len(found) != 1:
            cause = (
                "could be several images. Give its folder too"
                if found
                else "is not among the images. Add it, or remove the line"
            )
            raise InputError(f"Line {line} names {text[:60]!r}, which {cause}.")
        return by_name[found[0]]

    def column(*patterns: str) -> list[str]:
        heading = table.find(*patterns)
        return [simplified(text) for text in table.cells[heading]] if heading else [""] * count

    count = len(table.cells)
    sources = [named(*row) for row in table.cells[str(table.find(*_FILE))].items()]
    where: list[tuple[float, float] | None] = [None] * count
    if table.find("x") and table.find("y"):
        xy = zip(table.numbers("x", optional=True), table.numbers("y", optional=True), strict=True)
        where = [None if np.isnan(x + y) else (float(x), float(y)) for x, y in xy]
    return list(map(Spot, sources, where, column(*_PATIENT), column("split|set")))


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
        # Where no 0 is ever written, an empty cell is one.
        blank = {name: np.nan if set(_NO) & set(texts) else 0.0 for name, texts in ticked.items()}
        said: list[Said] = [
            {n: float(t in _YES) if t else blank[n] for n, t in zip(ticked, row, strict=True)}
            for row in zip(*ticked.values(), strict=True)
        ]
        return {"label": said}, True
    experts = experts or {n: t for n, t in columns.items() if n not in ANALYSIS.tables["cells"]}
    if not any(map(any, experts.values())):
        raise InputError("It holds no labels. Add a column for each expert, or for each class.")
    texts = {text for column in experts.values() for text in column if text}
    letters = {
        text: frozenset() if text == "normal" else david.from_letters(text) for text in texts
    }
    coded = {text for text, names in letters.items() if names is not None and text != "normal"}
    is_coded = 2 * len(coded) > len(texts - {"normal"})
    if is_coded and (strange := sorted(text for text in texts if letters[text] is None)):
        raise InputError(f"The label {strange[0][:30]!r} is no David code. Correct it.")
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


def _merged(spots: Sequence[Spot], opinions: Opinions) -> tuple[list[Spot], Opinions]:
    """A cell in several rows, as when each expert has a sheet, becomes one."""
    rows = defaultdict(list)
    for row, spot in enumerate(spots):
        rows[spot.source, spot.xy].append(row)
    merged: Opinions = {expert: [] for expert in opinions}
    for (source, _), own in rows.items():
        for expert, column in opinions.items():
            given = [column[row] for row in own if column[row] is not None]
            if any(said != given[0] for said in given):
                raise InputError(
                    f"{source.name} is labelled twice under {expert!r}, in different ways. Give "
                    "each expert a heading of their own."
                )
            merged[expert].append(given[0] if given else None)
    return [spots[own[0]] for own in rows.values()], merged
