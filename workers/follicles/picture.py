"""Follicles and sections, drawn on the slide."""

import json
from collections.abc import Mapping
from math import isnan
from typing import Any

from workers.core.data import Input, Tables
from workers.core.tables import as_rows
from workers.follicles import STAGES
from workers.formats.slide_conversion import open_slide
from workers.formats.slides import Slide
from workers.reports.overlays import (
    BLUE,
    GREY,
    LONGEST_PX,
    ORANGE,
    PURPLE,
    SKY,
    SLATE,
    WHITE,
    YELLOW,
    Backdrop,
    Mark,
)

CAPTION = (
    "Each ring is centred on an oocyte and is as wide as its follicle. "
    "Rings in an excluded section are struck through, and not counted."
)
_COLOURS = dict(zip(STAGES, (YELLOW, SKY, ORANGE, PURPLE), strict=True))
_NOT_COUNTED = "not counted"
_COLOURS |= {"section": WHITE, "excluded section": GREY, "removed": GREY, _NOT_COUNTED: SLATE}


def colour_of(name: str) -> str:
    return _COLOURS.get(name, BLUE)


def open_input(source: Input) -> Slide:
    return open_slide(source.path, source.cache)


def backdrop(source: Input) -> Backdrop:
    with open_input(source) as slide:
        bounds = slide.bounds
        downsample = max(max(bounds.width, bounds.height) / LONGEST_PX, 1)
        return Backdrop(slide.read(bounds, downsample), (bounds.x, bounds.y), downsample)


def marks(tables: Tables) -> list[Mark]:
    sections = {row["section"]: row for row in as_rows(tables["sections"])}
    follicles = (_ring(row, sections[row["section"]]) for row in as_rows(tables["follicles"]))
    return [*map(_outline, sections.values()), *follicles]


def _outline(section: Mapping[str, Any]) -> Mark:
    outline = json.loads(section["outline"])
    label = "excluded section" if section["excluded"] else "section"
    text = f"Section {section['section']}" + (", excluded" if section["excluded"] else "")
    text += ", complete" if section.get("reviewed") else ""
    x, y = min(outline, key=lambda corner: corner[1])
    path, details = [*outline, outline[0]], {"excluded": bool(section["excluded"])}
    return Mark(label, colour_of(label), x, y, 0, text, path, tag=text, about=details)


def _ring(row: Mapping[str, Any], section: Mapping[str, Any]) -> Mark:
    x, y = row["x"], row["y"]
    size = row.get("size") or row["diameter_um"] / section["um_per_px"]
    label = "removed" if row.get("rejected") else row["stage"]
    text, stroke = describe(row), []
    if section["excluded"] and not row.get("rejected"):
        label, text = _NOT_COUNTED, f"{text}. Not counted, as its section is excluded."
        stroke = [[x - size / 2, y + size / 2], [x + size / 2, y - size / 2]]
    details = {"size": round(size, 1)}
    return Mark(label, colour_of(label), x, y, size / 2, text, stroke, about=details)


def describe(row: Mapping[Any, Any]) -> str:
    stage = "removed" if row.get("rejected") else row["stage"]
    measured = f"{row['diameter_um']:.0f} µm, score {row['score']:.2f}"
    text = f"Section {row['section']}: {stage}, {'added' if isnan(row['score']) else measured}"
    return text + (", reviewed" if row.get("reviewed") else "")
