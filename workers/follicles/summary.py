"""Raw follicle counts, over the sections that are not excluded."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from workers.core.analysis import Figure, Records, Tables
from workers.core.summary import Summary
from workers.follicles import STAGES, FollicleParameters


def counted_sections(tables: Tables) -> pd.DataFrame:
    return tables["sections"][~tables["sections"]["excluded"]]


def counted_follicles(tables: Tables) -> pd.DataFrame:
    return tables["follicles"].merge(counted_sections(tables)[["file", "section"]])


def summarise(tables: Tables, _: FollicleParameters, __: Records) -> list[Figure]:
    sections, stages = counted_sections(tables), counted_follicles(tables)["stage"]
    area_mm2 = float(sections["area_um2"].sum()) / 1e6
    density = round(len(stages) / area_mm2, 1) if area_mm2 else None
    further = sorted(set(stages) - set(STAGES))
    return [
        Figure("follicles", "Follicles", len(stages)),
        *(Figure(stage, stage.capitalize(), int((stages == stage).sum())) for stage in STAGES),
        *(
            Figure(f"class {name}", name.capitalize(), int((stages == name).sum()))
            for name in further
        ),
        Figure("sections", "Sections", len(sections)),
        Figure("area_mm2", "Tissue area", round(area_mm2, 3), "mm²"),
        Figure("follicles_per_mm2", "Density", density, "per mm²"),
    ]


def exported(tables: Tables) -> Tables:
    """The follicles of excluded sections stay in the database, so that they can be put back."""
    return tables | {"follicles": counted_follicles(tables)}


def conditions(summary: Summary, figure: str) -> str:
    """A raw count grows with the share of sections kept, and with their thickness."""
    interval, thickness = summary.parameters["interval"], summary.parameters["thickness"]
    if "abercrombie" in figure or figure == "volume_mm3":
        return ""
    if not interval:
        return "no section interval or thickness given"
    if "fractionator" in figure or figure == "follicles_per_mm2":
        return f"sections of {thickness:g} µm"
    return f"one section in {interval}, of {thickness:g} µm"


def rules(summary: Mapping[str, Any]) -> list[str]:
    return [f"{summary['models'][0]['counting_rule']} rule"]


def methods(summaries: Sequence[Summary]) -> str:
    text = (
        "A convolutional network found and staged the follicles in each section, counting one only "
        f"where its oocyte's {summaries[0].models[0]['counting_rule']} showed."
    )
    cut = {
        (s.parameters["thickness"], s.parameters["interval"])
        for s in summaries
        if s.parameters["interval"]
    }
    if cut:
        listed = "; ".join(
            f"{thickness:g} µm thick, one in {n} kept" for thickness, n in sorted(cut)
        )
        text += (
            f" Sections were {listed}. Whole-ovary figures are the count divided by the sampled "
            "fraction, with Abercrombie's correction where they say so."
        )
    return text
