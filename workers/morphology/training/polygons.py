"""Score finding and measuring against CP-Net's fields, where people outlined each part twice."""

import json
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from workers.core.types import Array
from workers.reports.drawing import turned

SETS = ("annotation_set_2", "annotation_set_3")


def read_polygons(path: Path, name: str, mpp: float = 1) -> pd.DataFrame:
    """Each outlined sperm's measurements, under the names that `cells.csv` uses."""
    parts: dict[int, dict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))
    for shape in json.loads(path.read_text())[name]:
        parts[shape["sperm"]][shape["part"]].append(np.array(shape["polygon"], np.float32))
    rows = []
    for cell in parts.values():
        for nucleus in cell["Nucleus"]:  # a few cells have two heads, or share a number
            caps = [cap for cap in cell["Acrosome"] if _gap(cap, nucleus) < 10]
            row = _measure_head(nucleus, caps) | {"tail_um": np.nan}
            if len(cell["Nucleus"]) == 1 and cell["Midpiece"]:
                row |= _measure_tail(row, cell["Midpiece"][0], cell["Tail"])
            rows.append(row)
    cells = pd.DataFrame(rows)
    cells["tail_heads"] = cells["tail_um"] / cells["length_um"].median()
    cells[["length_um", "width_um", "tail_um"]] *= mpp
    return cells.assign(area_um2=cells["area_um2"] * mpp**2)


def _gap(one: Array, other: Array) -> float:
    return -max(cv2.pointPolygonTest(other, point, True) for point in one.tolist())


def _measure_head(nucleus: Array, caps: list[Array]) -> dict[str, float]:
    corners = np.concatenate([nucleus, *caps])
    moments = cv2.moments(cv2.convexHull(corners))
    angle = 0.5 * np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"])
    length, width = np.ptp(turned(corners, -angle), axis=0)
    acrosome = sum(map(cv2.contourArea, caps))
    area = acrosome + cv2.contourArea(nucleus)
    return {
        "x": moments["m10"] / moments["m00"],
        "y": moments["m01"] / moments["m00"],
        "angle": angle,
        "length_um": length,
        "width_um": width,
        "area_um2": area,
        "ellipticity": length / width,
        "acrosome_percent": 100 * acrosome / area,
    }


def _measure_tail(head: dict[str, float], midpiece: Array, tail: list[Array]) -> dict[str, float]:
    distances = np.hypot(*(midpiece - (head["x"], head["y"])).T)
    neck = midpiece[distances < distances.min() + 6].mean(0)
    moments = cv2.moments(midpiece)
    along, across = turned(
        np.array([moments["m10"], moments["m01"]]) / moments["m00"] - neck, -head["angle"]
    )
    row = {
        "bend": np.degrees(np.arctan2(abs(across), abs(along))),
    }
    if tail:
        row["tail_um"] = _length(midpiece) + sum(map(_length, tail))
        reach = np.hypot(*(np.concatenate(tail) - neck).T).max()
        row["tail_straightness"] = min(reach / row["tail_um"], 1)
    return row


def _length(strip: Array) -> float:
    """The long side of the rectangle with the same area and perimeter."""
    half = cv2.arcLength(strip, True) / 2
    return float(half + np.sqrt(max(half**2 - 4 * cv2.contourArea(strip), 0))) / 2
