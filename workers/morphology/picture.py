"""Classified cells, drawn on the photograph."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from workers.analysis import Input, Tables
from workers.formats.images import read_image
from workers.formats.overlays import GREEN, ORANGE, PURPLE, SKY, WHITE, YELLOW, Backdrop, Mark
from workers.morphology.shapes_as_text import read_path

CAPTION = "Heads are outlined and tails traced. Cells that overlap or are cut are set aside."
_COLOURS = {"normal": SKY, "tapered": YELLOW, "pyriform": PURPLE, "non-sperm": GREEN}
_BLANK = {"excluded": "", "length_um": 0, "defects": "", "outline": "", "tail_path": ""}


def backdrop(source: Input) -> Backdrop:
    return Backdrop(read_image(source.path))


def marks(tables: Tables) -> list[Mark]:
    return [_mark(row) for row in tables["cells"].fillna(_BLANK).to_dict("records")]


def _mark(row: Mapping[Any, Any]) -> Mark:
    if row["excluded"]:
        label, colour, text = "set aside", WHITE, f"Set aside: {row['excluded']}"
    else:
        label, colour = row["label"], _COLOURS.get(row["label"], ORANGE)
        text = f"{label.capitalize()}, confidence {row['confidence']:.2f}"
    if row["length_um"]:
        text += f", {row['length_um']:.1f} by {row['width_um']:.1f} µm"
    if row["defects"]:
        text += f". Measured: {row['defects']}"
    if not row["outline"]:
        return Mark(label, colour, row["x"], row["y"], row["length_px"] * 0.75, text)
    # One line: round the head from its neck, and on down the tail.
    outline, tail = read_path(row["outline"]), read_path(row["tail_path"])
    if len(tail):
        outline = np.roll(outline, -np.hypot(*(outline - tail[0]).T).argmin(), axis=0)
    path = np.vstack([outline, outline[:1], tail[: 0 if label == "non-sperm" else None]])
    return Mark(label, colour, row["x"], row["y"], 0, text, path.tolist())
