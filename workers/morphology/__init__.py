"""Classify sperm morphology: photograph, cells, aligned heads, measurements and classes."""

from collections.abc import Mapping
from pathlib import Path

from workers.core import interfaces
from workers.core.analysis import Analysis, Schema, Training
from workers.morphology.settings import MorphologyParameters, MorphologyTraining

SET_ASIDE = "set aside"
"""A reviewer's verdict on a cell that cannot be judged."""

TABLES: Schema = {
    "cells": {
        "x": float,
        "y": float,
        "label": str,
        "confidence": float,
        "length_um": float,
        "width_um": float,
        "excluded": str,
        "length_px": float,
        "width_px": float,
        "angle": float,
        "area_um2": float,
        "ellipticity": float,
        "elongation": float,
        "roughness": float,
        "regularity": float,
        "acrosome_percent": float,
        "bend": float,
        "tail_um": float,
        "tail_heads": float,
        "tail_straightness": float,
        "defects": str,
        "assessed": str,
        "outline": str,
        "tail_path": str,
        "explanation": str,
    }
}


def _learner() -> interfaces.Learner[MorphologyTraining]:
    from workers.morphology.training import learning

    return learning


class Morphology(Analysis[MorphologyParameters]):
    kind = "morphology"
    title = "Sperm morphology"
    purpose = "Measure and classify sperm in photographs of a stained smear."
    input_noun = "photographs"
    queue = "morphology"
    suffixes = frozenset({".bmp", ".png", ".jpg", ".jpeg", ".tif", ".tiff"})
    table_suffixes = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods"})
    parameters = MorphologyParameters
    headline = ("normal_percent", "normal_corrected_percent", "sperm")
    tables = TABLES
    shipped = {"smear-heads": "smear-heads", "head-parts": "head-parts"} | dict.fromkeys(
        ("cell-backbone", "head-shape", "normality"), "morphology"
    )
    training = Training(MorphologyTraining, _learner, lambda _: {"backbone": "model"})
    pieces_per_part = 100
    max_bytes = 2 * 10**9

    @property
    def engine(self) -> interfaces.Engine[MorphologyParameters]:
        from workers.morphology import engine

        return engine

    @property
    def summariser(self) -> interfaces.Summariser[MorphologyParameters]:
        from workers.morphology import summary

        return summary

    @property
    def reviewing(self) -> interfaces.Reviewing[MorphologyParameters]:
        from workers.morphology import reviewing

        return reviewing

    @property
    def picture(self) -> interfaces.Picture:
        from workers.morphology import picture

        return picture

    @property
    def batch_engine(self) -> interfaces.BatchEngine[MorphologyParameters]:
        from workers.morphology import engine

        return engine

    @property
    def gallery(self) -> interfaces.Gallery[MorphologyParameters]:
        from workers.morphology import gallery

        return gallery

    @property
    def recipes(self) -> Mapping[str, interfaces.Recipe]:
        from workers.morphology.training import recipes

        return {
            "smear-heads": recipes.smear_heads,
            "head-parts": recipes.head_parts,
            "cell-backbone": recipes.cell_backbone,
            "head-shape": recipes.head_shape,
            "normality": recipes.normality,
        }

    def write_example(self, folder: Path) -> tuple[list[Path], dict[str, object]]:
        from workers.morphology.simulation.simulator import write_example

        return write_example(folder)


ANALYSIS = Morphology()
