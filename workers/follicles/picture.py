"""Follicles and sections, drawn on the slide."""

import json
from collections.abc import Mapping
from math import isnan
from typing import Any

from workers.analysis import Input, Tables
from workers.follicles import STAGES
from workers.formats.overlays import (
    BLUE,
    GREY,
    LONGEST_PX,
    ORANGE,
    PURPLE,
    SKY,
    WHITE,
    YELLOW,
    Backdrop,
    Mark,
)
from workers.formats.slide_conversion import open_slide
from workers.formats.tables import as_rows

CAPTION = "Each ring is centred on an oocyte and is as wide as its follicle."
_COLOURS = dict(zip(STAGES, (YELLOW, SKY, ORANGE, PURPLE), strict=True))
_COLOURS |= {"section": WHITE, "removed": GREY}


def colour_of(name: str) -> str:
    return _COLOURS.get(name, BLUE)


def backdrop(source: Input) -> Backdrop:
    with open_slide(source.path, source.cache) as slide:
        bounds = slide.bounds
        downsample = max(max(bounds.width, bounds.height) / LONGEST_PX, 1)
        return Backdrop(slide.read(bounds, downsample), (bounds.x, bounds.y), downsample)


def marks(tables: Tables) -> list[Mark]:
    found, mpp = [], {}
    for row in as_rows(tables["sections"]):
        outline, mpp[row["section"]] = json.loads(row["outline"]), row["um_per_px"]
        text = f"Section {row['section']}" + (", excluded" if row["excluded"] else "")
        text += ", complete" if row.get("reviewed") else ""
        x, y = min(outline, key=lambda corner: corner[1])
        found.append(Mark("section", WHITE, x, y, 0, text, [*outline, outline[0]], tag=text))
    for row in as_rows(tables["follicles"]):
        size = row.get("size") or row["diameter_um"] / mpp[row["section"]]
        label = "removed" if row.get("rejected") else row["stage"]
        place, about = (row["x"], row["y"], size / 2), {"size": round(size, 1)}
        found.append(Mark(label, colour_of(label), *place, describe(row), about=about))
    return found


def describe(row: Mapping[Any, Any]) -> str:
    stage = "removed" if row.get("rejected") else row["stage"]
    found = (
        "added" if isnan(row["score"]) else f"{row['diameter_um']:.0f} µm, score {row['score']:.2f}"
    )
    return (
        f"Section {row['section']}: {stage}, {found}{', reviewed' if row.get('reviewed') else ''}"
    )


def crop_query(row: Mapping[Any, Any], _: bool) -> str:
    side = row["size"] * {"secondary": 1.8, "antral": 1.3}.get(row["stage"], 3)
    return f"x={row['x']:.1f}&y={row['y']:.1f}&side={max(side, 8):.0f}"
