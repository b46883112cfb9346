"""Follicles and sections, drawn on the slide."""

import json

from workers.analysis import Input, Tables
from workers.follicles import STAGES
from workers.formats.overlays import (
    BLUE,
    GREEN,
    LONGEST_PX,
    ORANGE,
    SKY,
    WHITE,
    YELLOW,
    Backdrop,
    Mark,
)
from workers.formats.slide_conversion import open_slide

CAPTION = "Each ring is centred on an oocyte and is as wide as its follicle."
_COLOURS = dict(zip((*STAGES, "section"), (YELLOW, SKY, ORANGE, GREEN, WHITE), strict=True))


def colour_of(name: str) -> str:
    return _COLOURS.get(name, BLUE)


def backdrop(source: Input) -> Backdrop:
    with open_slide(source.path, source.cache) as slide:
        bounds = slide.bounds
        downsample = max(max(bounds.width, bounds.height) / LONGEST_PX, 1)
        return Backdrop(slide.read(bounds, downsample), (bounds.x, bounds.y), downsample)


def marks(tables: Tables) -> list[Mark]:
    found, mpp = [], {}
    for row in tables["sections"].to_dict("records"):
        outline, mpp[row["section"]] = json.loads(row["outline"]), row["um_per_px"]
        text = f"Section {row['section']}" + (", excluded" if row["excluded"] else "")
        x, y = min(outline, key=lambda corner: corner[1])
        found.append(Mark("section", WHITE, x, y, 0, text, [*outline, outline[0]], tag=text))
    for row in tables["follicles"].to_dict("records"):
        stage, diameter_um = row["stage"], row["diameter_um"]
        text = f"Section {row['section']}: {stage}, {diameter_um:.0f} µm, score {row['score']:.2f}"
        radius = diameter_um / mpp[row["section"]] / 2
        found.append(Mark(stage, colour_of(stage), row["x"], row["y"], radius, text))
    return found
