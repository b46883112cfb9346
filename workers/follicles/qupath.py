"""Results as GeoJSON for QuPath.

QuPath's origin is the corner of the slide's scanned area, and its whole-numbered coordinates are
the corners of pixels. Ours are the centres of pixels, counted from the corner of the whole slide.
"""

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from PIL import ImageColor

from workers.core.data import Input, Tables, Writer
from workers.core.tables import by_file
from workers.core.types import Array
from workers.follicles.picture import colour_of
from workers.formats.slide_conversion import open_slide
from workers.formats.slides import Box


def from_qupath(xy: Array, bounds: Box) -> Array:
    return np.asarray(xy + (bounds.x - 0.5, bounds.y - 0.5))


def files(tables: Tables, slides: Sequence[Input]) -> dict[str, Writer]:
    """A file for each slide. The slide is opened only if the result did not record its origin."""
    rows = by_file(tables, [slide.name for slide in slides])
    return {
        _file_name(slide.name, number if len(slides) > 1 else None): partial(
            _geojson, rows[slide.name], slide
        )
        for number, slide in enumerate(slides, 1)
        if slide.calibration or not slide.problem
    }


def _origin(source: Input) -> Box:
    if source.calibration and source.calibration.origin_px:
        return Box(*source.calibration.origin_px, 0, 0)
    with open_slide(source.path, source.cache) as slide:
        return slide.bounds


def _file_name(slide: str, number: int | None) -> str:
    if number is None:
        return "follicles.geojson"
    stem = re.sub(r"[^\w-]+", "_", PurePosixPath(slide).stem)[:60]
    return f"follicles-{number}-{stem}.geojson"


def _geojson(tables: Tables, slide: Input) -> bytes:
    """The objects are annotations, which a person can correct in QuPath and bring back as labels.

    An excluded section has the class `ignore`, so that training does not take it for empty tissue.
    """
    origin = from_qupath(np.zeros(2), _origin(slide))

    def feature(kind: str, xy: Any, name: str, **properties: Any) -> dict[str, Any]:
        classification = {"name": name, "color": ImageColor.getrgb(colour_of(name))}
        return {
            "type": "Feature",
            "geometry": {"type": kind, "coordinates": (np.array(xy) - origin).round(1).tolist()},
            "properties": {
                "objectType": "annotation",
                "classification": classification,
                **properties,
            },
        }

    features = []
    for row in tables["sections"].to_dict("records"):
        outline = json.loads(row["outline"])
        kind, title = "section", f"Section {row['section']}"
        if row["excluded"]:
            kind, title = "ignore", f"{title}, excluded"
        ring = feature("Polygon", [[*outline, outline[0]]], kind)
        ring["properties"] |= {"name": title, "isLocked": True}
        features.append(ring)
    for row in tables["follicles"].to_dict("records"):
        measured = {"Diameter µm": row["diameter_um"], "Score": row["score"]}
        measured = {name: value for name, value in measured.items() if not np.isnan(value)}
        features.append(feature("Point", (row["x"], row["y"]), row["stage"], measurements=measured))
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()
