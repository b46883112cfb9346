"""The figures and notes of a follicle count. Raw counts leave out the excluded sections."""

from collections.abc import Sequence

import pandas as pd

from workers.core.data import Figure, Findings, Finished, Setup, Tables
from workers.core.provenance import Rules
from workers.core.summary import ModelRecord, Summary
from workers.follicles import STAGES, FollicleParameters, ovary, qupath


def counted_sections(tables: Tables) -> pd.DataFrame:
    return tables["sections"][~tables["sections"]["excluded"]]


def counted_follicles(tables: Tables) -> pd.DataFrame:
    return tables["follicles"].merge(counted_sections(tables)[["file", "section"]])


def classes(model: ModelRecord) -> Sequence[str]:
    return model.classes or STAGES


def figures(tables: Tables, _: Setup[FollicleParameters]) -> list[Figure]:
    sections, stages = counted_sections(tables), counted_follicles(tables)["stage"]
    area_mm2 = float(sections["area_um2"].sum()) / 1e6
    density = round(len(stages) / area_mm2, 1) if area_mm2 else None
    keys = {stage: stage for stage in STAGES}
    keys |= {name: f"class {name}" for name in sorted(set(stages) - set(STAGES))}
    return [
        Figure("follicles", "Follicles", len(stages)),
        *(Figure(keys[name], name.capitalize(), int((stages == name).sum())) for name in keys),
        Figure("sections", "Sections", len(sections)),
        Figure("area_mm2", "Tissue area", round(area_mm2, 3), "mm²"),
        Figure("follicles_per_mm2", "Density", density, "per mm²"),
    ]


def findings(finished: Finished, setup: Setup[FollicleParameters]) -> Findings:
    annotations = Findings(files=qupath.files(exported(finished.tables), finished.sources))
    return ovary.findings(finished, setup.parameters, classes(setup.model)) + annotations


def exported(tables: Tables) -> Tables:
    """The follicles of excluded sections stay in the database, so that they can be put back."""
    return tables | {"follicles": counted_follicles(tables)}


def rules(summary: Summary) -> Rules:
    return {"counting_rule": summary.model.counting_rule}


def preparation(summary: Summary, figure: str) -> Rules:
    """The settings that a figure depends on: a raw count grows with more and thicker sections."""
    if "abercrombie" in figure or figure == "volume_mm3":
        return {}
    allows_for_interval = "fractionator" in figure or figure == "follicles_per_mm2"
    names = ["thickness"] if allows_for_interval else ["interval", "thickness"]
    return {name: summary.parameters[name] for name in names}


def describe_rules(rules: Rules) -> list[str]:
    forms = {
        "counting_rule": "{} rule",
        "interval": "one section in {}",
        "thickness": "{:g} µm thick",
    }
    return [
        forms[name].format(value) if value else f"no {name} given" for name, value in rules.items()
    ]


def methods(summaries: Sequence[Summary]) -> str:
    text = (
        "A convolutional network found and staged the follicles in each section, counting one only "
        f"where its oocyte's {rules(summaries[0])['counting_rule']} showed."
    )
    cuts = {(s.parameters["thickness"], s.parameters["interval"]) for s in summaries}
    if known := sorted((thickness, interval) for thickness, interval in cuts if interval):
        listed = "; ".join(f"{thickness:g} µm thick, one in {n} kept" for thickness, n in known)
        text += (
            f" Sections were {listed}. Whole-ovary figures are the count divided by the sampled "
            "fraction, with Abercrombie's correction where they say so."
        )
    return text
