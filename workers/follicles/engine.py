"""Split a slide into its sections, and count the follicles in each."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from workers.core.calibration import Calibration, Quantity
from workers.core.data import Conclusion, Finished, Input, Piece, Plan, Tables
from workers.core.errors import InputError
from workers.core.progress import Progress, nth
from workers.core.species import SPECIES
from workers.follicles import FollicleParameters, SlideParameters, ovary, parse_sections
from workers.follicles.detection import scan_section
from workers.follicles.sections import Section, find_sections
from workers.formats.slide_conversion import open_slide
from workers.vision.device import reduced_precision
from workers.vision.model_files import Model, load, shipped

_FEWEST_PIXELS = 8
"""In a primordial follicle any narrower than this, the nucleus cannot be seen."""


def model_path(parameters: SlideParameters) -> Path:
    return parameters.custom_model or shipped("follicles")


def models(parameters: SlideParameters) -> list[Model]:
    return [load(model_path(parameters), "follicles").for_species(parameters.species)]


def survey(
    source: Input, parameters: SlideParameters, progress: Progress
) -> tuple[float, Calibration, list[Section]]:
    """The slide's scale in µm per pixel, its calibration record, and its sections."""
    primordial_um = SPECIES[parameters.species].primordial_diameter_um
    with open_slide(source.path, source.cache, nth(progress, 0, 2)) as slide:
        if not (scale := Quantity.choose(slide.mpp, parameters.mpp, parameters.override_mpp)):
            raise InputError(
                "The slide states no believable pixel size. Give the scale in µm per pixel (--mpp)."
            )
        mpp, origin_px = scale.used, (slide.bounds.x, slide.bounds.y)
        if primordial_um / mpp < _FEWEST_PIXELS:
            raise InputError(
                f"At {mpp:g} µm per pixel, {parameters.species} primordial follicles are too small "
                f"to see. Use a scan at {primordial_um / _FEWEST_PIXELS:g} µm per pixel or finer."
            )
        sections = find_sections(slide, mpp, (6 * primordial_um) ** 2, nth(progress, 1, 2))
    if not sections:
        raise InputError("No tissue was found on the slide. Check the scan and its scale.")
    return mpp, Calibration(mpp=scale, origin_px=origin_px), sections


def plan(source: Input, parameters: FollicleParameters, progress: Progress) -> Plan:
    mpp, calibration, sections = survey(source, parameters, progress)
    return Plan([{"mpp": mpp, "section": asdict(section)} for section in sections], calibration)


def run(source: Input, piece: Piece, parameters: FollicleParameters, progress: Progress) -> Tables:
    [model] = models(parameters)
    mpp, section = piece["mpp"], Section(**piece["section"])
    primordial_px = SPECIES[parameters.species].primordial_diameter_um / mpp
    with open_slide(source.path, source.cache) as slide:
        detections = scan_section(model, slide, section, primordial_px, progress)
    follicles = {
        "section": section.number,
        "x": detections.xy[:, 0].round(1),
        "y": detections.xy[:, 1].round(1),
        "stage": np.array(model.manifest.classes)[detections.label],
        "diameter_um": (detections.size * mpp).round(1),
        "score": detections.score,
    }
    section_row = {
        "section": section.number,
        "follicles": len(detections),
        "area_um2": section.area_um2,
        "um_per_px": mpp,
        "counting_rule": model.manifest.counting_rule,
        "excluded": False,
        "outline": json.dumps(section.outline, separators=(",", ":")),
    }
    return {"follicles": pd.DataFrame(follicles), "sections": pd.DataFrame([section_row])}


def arithmetic(_: Input) -> str:
    return reduced_precision()


def conclude(finished: Finished, parameters: FollicleParameters) -> Conclusion:
    """Mark the sections that the user excluded, unless a refusal has renumbered the slides."""
    sections = finished.tables["sections"]
    excluded = parse_sections(parameters.exclude) if finished.is_complete else []
    flags = [place in excluded for place in ovary.places_of(sections, finished.sources)]
    if flags == sections["excluded"].tolist():
        return Conclusion()
    return Conclusion({"sections": sections.assign(excluded=flags)})
