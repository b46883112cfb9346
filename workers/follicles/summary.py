"""Follicle counts."""

from workers.analysis import Figure, Tables
from workers.follicles import STAGES, FollicleParameters


def summarise(tables: Tables, _: FollicleParameters) -> list[Figure]:
    stages = tables["follicles"]["stage"]
    area_mm2 = float(tables["sections"]["area_um2"].sum()) / 1e6
    density = round(len(stages) / area_mm2, 1) if area_mm2 else None
    return [
        Figure("follicles", "Follicles", len(stages)),
        *(Figure(stage, stage.capitalize(), int((stages == stage).sum())) for stage in STAGES),
        Figure("sections", "Sections", len(tables["sections"])),
        Figure("area_mm2", "Tissue area", round(area_mm2, 3), "mm²"),
        Figure("follicles_per_mm2", "Density", density, "per mm²"),
    ]


def notes(_tables: Tables, _: FollicleParameters) -> list[str]:
    return [
        "A follicle counts only in a section that shows its oocyte's nucleus.",
        "These are raw counts on the sections analysed, not an estimate for the whole ovary.",
    ]
