"""Measure the cells in CP-Net's fields, where people outlined each part of a sperm twice."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from shapely import Polygon

from workers.morphology.outline import long_axis
from workers.reports.drawing import turned

SETS = ("annotation_set_2", "annotation_set_3")


def read_polygons(path: Path, name: str, mpp: float = 1) -> pd.DataFrame:
    """Measure each sperm of one annotation set, under the names that `cells.csv` uses."""
    parts: dict[int, dict[str, list[Polygon]]] = defaultdict(lambda: defaultdict(list))
    for shape in json.loads(path.read_text())[name]:
        parts[shape["sperm"]][shape["part"]].append(Polygon(shape["polygon"]))
    rows = []
    for cell in parts.values():
        for nucleus in cell["Nucleus"]:  # a few cells have two heads, or share a number
            caps = [cap for cap in cell["Acrosome"] if cap.distance(nucleus) < 10]
            row = _measure_head(nucleus, caps) | {"tail_um": np.nan}
            if len(cell["Nucleus"]) == 1 and cell["Midpiece"]:
                row |= _measure_tail(row, cell["Midpiece"][0], cell["Tail"])
            rows.append(row)
    cells = pd.DataFrame(rows)
    cells["tail_heads"] = cells["tail_um"] / cells["length_um"].median()
    cells[["length_um", "width_um", "tail_um"]] *= mpp
    return cells.assign(area_um2=cells["area_um2"] * mpp**2)


def _measure_head(nucleus: Polygon, caps: list[Polygon]) -> dict[str, float]:
    hull = shapely.GeometryCollection([nucleus, *caps]).convex_hull
    corners = shapely.get_coordinates(hull)
    angle = long_axis(corners)
    length, width = np.ptp(turned(corners, -angle), axis=0)
    acrosome = sum(cap.area for cap in caps)
    area = acrosome + nucleus.area
    return {
        "x": hull.centroid.x,
        "y": hull.centroid.y,
        "angle": angle,
        "length_um": length,
        "width_um": width,
        "area_um2": area,
        "ellipticity": length / width,
        "acrosome_percent": 100 * acrosome / area,
    }


def _measure_tail(head: dict[str, float], mid: Polygon, tail: list[Polygon]) -> dict[str, float]:
    corners = shapely.get_coordinates(mid)[:-1]
    distances = np.hypot(*(corners - (head["x"], head["y"])).T)
    neck = corners[distances < distances.min() + 6].mean(0)
    along, across = turned(mid.centroid.coords[0] - neck, -head["angle"])
    row = {"bend": np.degrees(np.arctan2(abs(across), abs(along)))}
    if tail:
        row["tail_um"] = sum(map(_length, [mid, *tail]))
        reach = np.hypot(*(shapely.get_coordinates(tail) - neck).T).max()
        row["tail_straightness"] = min(reach / row["tail_um"], 1)
    return row


def _length(strip: Polygon) -> float:
    """Return the long side of the rectangle with the same area and perimeter."""
    half = strip.length / 2
    return float(half + np.sqrt(max(half**2 - 4 * strip.area, 0))) / 2
