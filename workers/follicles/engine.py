"""Plan a slide into sections, and count the follicles of one section."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd

from tracker.errors import InputError
from workers.analysis import Input, Piece, Progress, Tables
from workers.follicles import FollicleParameters
from workers.follicles.detection import scan_section
from workers.follicles.sections import Section, find_sections
from workers.formats.slide_conversion import open_slide
from workers.species import SPECIES
from workers.vision.model_files import Model, load, shipped

_FEWEST_PIXELS = 10
"""In a primordial follicle any narrower than this, the nucleus cannot be seen."""


def models(_: FollicleParameters) -> list[Model]:
    return [load(shipped("follicles"), "follicles")]


def plan(source: Input, parameters: FollicleParameters, progress: Progress) -> list[Piece]:
    primordial_um = SPECIES[parameters.species].primordial_diameter_um
    with open_slide(source.path, source.cache, progress) as slide:
        mpp = parameters.mpp or slide.mpp
        if mpp is None:
            raise InputError(
                "The slide states no believable pixel size. Give the scale in µm per pixel (--mpp)."
            )
        if primordial_um / mpp < _FEWEST_PIXELS:
            raise InputError(
                f"At {mpp:g} µm per pixel, {parameters.species} primordial follicles are too small "
                f"to see. Use a scan at {primordial_um / _FEWEST_PIXELS:g} µm per pixel or finer."
            )
        sections = find_sections(slide, mpp, smallest_um2=(6 * primordial_um) ** 2)
    if not sections:
        raise InputError("No tissue was found on the slide. Check the scan and its scale.")
    return [{"mpp": mpp, "section": asdict(section)} for section in sections]


def run(source: Input, piece: Piece, parameters: FollicleParameters, progress: Progress) -> Tables:
    [model] = models(parameters)
    mpp, section = piece["mpp"], Section(**piece["section"])
    primordial_px = SPECIES[parameters.species].primordial_diameter_um / mpp
    with open_slide(source.path, source.cache) as slide:
        found = scan_section(model, slide, section, primordial_px, progress)
    follicles = {
        "section": section.number,
        "x": found.xy[:, 0].round(1),
        "y": found.xy[:, 1].round(1),
        "stage": np.array(model.manifest.classes)[found.label],
        "diameter_um": (found.size * mpp).round(1),
        "score": found.score,
    }
    about = {
        "section": section.number,
        "follicles": len(found),
        "area_um2": section.area_um2,
        "um_per_px": mpp,
        "outline": json.dumps(section.outline, separators=(",", ":")),
    }
    return {"follicles": pd.DataFrame(follicles), "sections": pd.DataFrame([about])}
