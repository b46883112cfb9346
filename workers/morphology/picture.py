"""Classified cells, drawn on the photograph."""

from math import isnan

import numpy as np

from workers.core.data import Input, Tables
from workers.core.interfaces import CropView, Row
from workers.core.tables import as_rows
from workers.formats.images import read_image
from workers.morphology import SET_ASIDE
from workers.morphology.shapes_as_text import read_path
from workers.reports.overlays import BLUE, ORANGE, PURPLE, SKY, WHITE, YELLOW, Backdrop, Mark

CAPTION = "Heads are outlined and tails traced. Cells that overlap or are cut are set aside."
_COLOURS = {
    "normal": SKY,
    "tapered": YELLOW,
    "pyriform": PURPLE,
    "non-sperm": BLUE,
    SET_ASIDE: WHITE,
}
_MEASURES = {
    "length_um": "{:.1f} µm long",
    "width_um": "{:.1f} µm wide",
    "ellipticity": "ratio {:.2f}",
    "acrosome_percent": "acrosome {:.0f}%",
    "tail_um": "tail {:.0f} µm",
}


def backdrop(source: Input) -> Backdrop:
    return Backdrop(read_image(source.path))


def colour_of(label: str) -> str:
    return _COLOURS.get(label, ORANGE)


def marks(tables: Tables) -> list[Mark]:
    return [_mark(row) for row in as_rows(tables["cells"])]


def describe(row: Row) -> str:
    if excluded := _text(row, "excluded"):
        return f"Set aside: {excluded}."
    text = f"{row['label'].capitalize()}, "
    text += "as reviewed." if row.get("reviewed") else f"confidence {row['confidence']:.2f}."
    measured = [form.format(row[key]) for key, form in _MEASURES.items() if not isnan(row[key])]
    text += f" {', '.join(measured).capitalize()}." if measured else ""
    return text + (f" Defects: {row['defects']}." if _text(row, "defects") else "")


def views(row: Row) -> list[CropView]:
    """A cell that was set aside was not shown to the model."""
    return ["model", "explained"] if _text(row, "explanation") else ["plain"]


def _text(row: Row, column: str) -> str:
    return row[column] if isinstance(row[column], str) else ""


def _mark(row: Row) -> Mark:
    label = _text(row, "label") or SET_ASIDE
    outline, tail = (read_path(_text(row, column)) for column in ("outline", "tail_path"))
    # The path starts at the neck, goes round the head, and continues down the tail.
    if len(tail):
        outline = np.roll(outline, -np.hypot(*(outline - tail[0]).T).argmin(), axis=0)
    path = np.vstack([outline, outline[:1], tail[: 0 if label == "non-sperm" else None]]).tolist()
    radius = 0 if path else row["length_px"] * 0.75
    x, y, details = row["x"], row["y"], {"size": row["length_px"], "views": views(row)}
    return Mark(label, colour_of(label), x, y, radius, describe(row), path, about=details)
