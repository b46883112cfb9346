"""Read a person's clicks: tables, QuPath's GeoJSON and point tables, and ASAP's XML."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from workers.core.errors import InputError
from workers.core.reviews import Review, group_marks
from workers.core.types import Array
from workers.follicles import outlines
from workers.formats.tables import Table, find, read_bytes, read_table, read_text, simplified
from workers.reports.drawing import TURN, direction

SPOT = "reviewed spot"

_COORDINATE = (
    "(?:(?:centroid|cent(?:er|re)|position|pos|coord(?:inate)?) )?{}m?(?: coord(?:inate)?)?"
)
_UNIT = r"(?: (?:px|pix|pixels?|um|microns?))?"
_X, _Y = (_COORDINATE.format(axis) + _UNIT for axis in "xy")


@dataclass(frozen=True)
class Label:
    """A click, or an outline."""

    name: str
    """The simplified name of the class, or empty if there is none."""
    xy: Array
    """One point, or the corners of an outline."""
    slide: str = ""
    """The name of the slide, if the file gives one."""
    in_um: bool = False
    from_qupath: bool = False


def read_labels(path: Path) -> list[Label]:
    suffix = path.suffix.lower()
    if suffix not in (".geojson", ".json", ".xml"):
        return list(_from_table(read_table(path, _is_header, "x and y")))
    try:
        if suffix == ".xml":
            labels = list(_from_asap(ElementTree.fromstring(read_bytes(path))))
        else:
            labels = list(_from_geojson(json.loads(read_text(path))))
    except (ElementTree.ParseError, ValueError, LookupError, TypeError, AttributeError) as error:
        kind = "ASAP's XML" if suffix == ".xml" else "GeoJSON"
        raise InputError(f"The file is damaged, or is not {kind}. Export it again.") from error
    if not all(np.isfinite(label.xy).all() for label in labels):
        raise InputError("An annotation has a coordinate that is not a number. Export it again.")
    return labels


def from_reviews(reviews: Sequence[Review]) -> list[Label]:
    """Convert reviews to labels. Reviewing one follicle says nothing about the tissue around it."""
    labels = [Label("region", np.array(r.path)) for r in reviews if r.what == "region"]
    for mark in (place.latest for place in group_marks(reviews)):
        xy = np.array([[mark.x, mark.y]])
        labels += [Label(mark.value, xy + direction(TURN) * mark.size / 2), Label(SPOT, xy)]
    return labels


def renamed(labels: Sequence[Label], renames: str) -> list[Label]:
    """Apply `old=new, old=new`. `Primordial follicles` and `primordial` are one class."""

    def plain(name: str) -> str:
        return simplified(re.sub(r"(?<!not a )\bfollicles?\b", "", simplified(name)))

    pairs = [pair.split("=") for pair in re.split("[,;]", renames) if pair.strip()]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError("Classes are renamed as old=new, with commas between the pairs.")
    new = {plain(old): plain(name) for old, name in pairs}
    return [replace(label, name=new.get(plain(label.name), plain(label.name))) for label in labels]


def centre_and_size(xy: Array) -> tuple[float, float, float]:
    """Return x, y and the diameter of a circle with the outline's area, which is 0 for a click."""
    x, y = (xy.min(0) + xy.max(0)) / 2
    return x, y, 2 * (outlines.area(xy) / np.pi) ** 0.5


def _is_header(headings: Sequence[str]) -> bool:
    return bool(find(headings, _X) and find(headings, _Y))


def _from_table(table: Table) -> Iterator[Label]:
    x, y = str(table.find(_X)), str(table.find(_Y))
    table, units = table.below_headings(x, y)
    if table.find("roi"):  # QuPath also lists shapes that are empty, and so have no centre
        table = replace(table, cells=table.cells[np.isfinite(table.numbers(x, optional=True))])
    xy = np.column_stack([table.numbers(x), table.numbers(y)])
    points = table.find("num points")
    # A row for several points gives only their middle, so nothing there can be judged.
    several = table.numbers(points, optional=True) > 1 if points else np.zeros(len(xy), bool)
    if several.sum() > len(xy) / 20:
        raise InputError(
            "Its rows stand for several points, and give only their middle. Save the points from "
            "QuPath's counting tool, or export them as GeoJSON."
        )
    is_qupath = bool(table.find("roi") and x.startswith("centroid")) or (
        {"class", "name", "color"} <= set(table.cells.columns)
    )
    names, slides = (
        table.cells[heading] if heading else [""] * len(xy)
        for heading in (
            table.find("stage", "class(?:ification)?", "(?:follicle )?(?:type|stage)", "category"),
            table.find("file(?: ?name)?", "slide", "image"),
        )
    )
    in_um = bool(re.search(r"\b(um|microns?)$", f"{x} {units.get(x, '')}".strip()))
    for point, name, slide in zip(xy, np.where(several, "unsure", names), slides, strict=True):
        yield Label(simplified(name), point[None], slide, in_um, is_qupath)


def _from_geojson(content: Any) -> Iterator[Label]:
    for feature in content if isinstance(content, list) else content.get("features", [content]):
        properties, geometry = feature.get("properties") or {}, feature["geometry"]
        classification = properties.get("classification") or {}
        name = classification.get("name") or " ".join(classification.get("names", []))
        parts = geometry["coordinates"]
        for part in parts if geometry["type"].startswith("Multi") else [parts]:
            xy = np.atleast_2d(np.array(part[0] if "Polygon" in geometry["type"] else part, float))
            yield Label(simplified(name), xy[:, [0, 1]], from_qupath=True)


def _from_asap(root: ElementTree.Element) -> Iterator[Label]:
    if root.tag != "ASAP_Annotations":
        raise ValueError(root.tag)
    for annotation in root.iter("Annotation"):
        group = annotation.get("PartOfGroup", "None")
        corners = [
            [float(corner.attrib[axis].replace(",", ".")) for axis in "XY"]
            for corner in annotation.iter("Coordinate")
        ]
        for part in [[xy] for xy in corners] if annotation.get("Type") == "PointSet" else [corners]:
            if part:
                yield Label("" if group == "None" else simplified(group), np.array(part))
