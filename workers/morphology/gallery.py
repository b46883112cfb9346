"""Cells one by one, for review in a gallery."""

import numpy as np
import pandas as pd

from workers.core.data import Setup, Tables
from workers.core.errors import InputError
from workers.core.interfaces import CropView, Pixels
from workers.core.types import Array
from workers.morphology import SET_ASIDE, david
from workers.morphology.contact_sheets import portrait
from workers.morphology.picture import describe, views
from workers.morphology.settings import MorphologyParameters
from workers.morphology.shapes_as_text import Explanation

__all__ = ["cards", "crop", "describe", "views"]

_PLAIN_SIDE = 3.5
"""The side of a plain crop, in head lengths."""


def cards(tables: Tables, setup: Setup[MorphologyParameters]) -> pd.DataFrame:
    """For a multi-label model, the verdict that agrees with `abnormal` lists the cell's defects."""
    cells = tables["cells"]
    agreed = labels = cells["label"].fillna(SET_ASIDE)
    if setup.model.multi_label:
        classes, defects = set(setup.model.classes or ()), cells["defects"].fillna("")
        named = (sorted(classes.intersection(text.split(david.SEPARATOR))) for text in defects)
        agreed = labels.mask(
            labels == "abnormal", pd.Series(map(david.SEPARATOR.join, named), cells.index)
        )
    return cells.assign(label=labels, agreed=agreed)


def crop(
    pixels: Pixels,
    tables: Tables,
    _: Setup[MorphologyParameters],
    place: tuple[float, float, float],
    view: CropView,
    side_px: int,
) -> Array:
    """The cell nearest to the place, pointing right."""
    if (cells := tables["cells"]).empty:
        raise InputError("No cell was found in this photograph.")
    xy = cells[["x", "y"]].to_numpy()
    cell = cells.iloc[nearest := int(np.hypot(*(xy - place[:2]).T).argmin())]
    if view != "plain" and isinstance(cell["explanation"], str):
        square = Explanation.read(cell["explanation"])
    else:
        side = _PLAIN_SIDE * cell["length_px"]
        square = Explanation(xy[nearest], np.radians(cell["angle"]), side, np.zeros((1, 1)))
    return portrait(pixels.whole(), square, side_px, view == "explained")
