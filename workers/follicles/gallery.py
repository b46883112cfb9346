"""Follicles one by one, for review in a gallery."""

import numpy as np
import pandas as pd

from workers.core.data import Setup, Tables
from workers.core.images import resize
from workers.core.interfaces import CropView, Pixels, Row
from workers.core.species import SPECIES
from workers.core.types import Array
from workers.follicles import SMALLEST, FollicleParameters
from workers.follicles.picture import describe
from workers.follicles.summary import counted_follicles
from workers.formats.slides import Box

__all__ = ["cards", "crop", "describe", "views"]


def cards(tables: Tables, _: Setup[FollicleParameters]) -> pd.DataFrame:
    rows = counted_follicles(tables)
    return rows.assign(label=rows["stage"], agreed=rows["stage"], confidence=rows["score"])


def views(_: Row) -> list[CropView]:
    return ["plain"]


def crop(
    pixels: Pixels,
    tables: Tables,
    setup: Setup[FollicleParameters],
    place: tuple[float, float, float],
    _view: CropView,
    side_px: int,
) -> Array:
    """A square around the follicle. A smaller follicle gets a wider margin of tissue."""
    x, y, size = place
    size_um = size * tables["sections"]["um_per_px"].iloc[0]
    ratio = size_um / SPECIES[setup.parameters.species].primordial_diameter_um
    margin = 1.3 if ratio >= SMALLEST["antral"] else 1.8 if ratio >= SMALLEST["secondary"] else 3
    side = max(size * margin, 8)
    region = pixels.region(Box.around(np.array([x, y]), side), max(side / side_px, 1))
    return resize(region, side_px, side_px)
