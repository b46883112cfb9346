"""Classify sperm morphology: photograph, cells, aligned heads, measurements and classes."""

from typing import Self

from pydantic import Field, model_validator

from workers.analysis import Analysis
from workers.parameters import Parameters, Scale

SHIPPED_MODELS = ("normality", "head-shape")


class MorphologyParameters(Parameters):
    shipped_models = SHIPPED_MODELS

    mpp: Scale | None = Field(
        None,
        title="Scale (µm per pixel)",
        description="Without it, heads are classified but not measured.",
    )
    model: str = Field(
        "normality",
        title="Model",
        description="normality: normal, abnormal or non-sperm. "
        "head-shape: normal, tapered, pyriform or amorphous.",
    )
    single: bool = Field(
        False,
        title="One cell per image",
        description="Each image is a crop around one cell, and gives exactly one row.",
    )

    @model_validator(mode="after")
    def _shipped_models_are_human(self) -> Self:
        if self.model in SHIPPED_MODELS and self.species != "human":
            raise ValueError(f"The {self.model} model knows only human sperm, not {self.species}")
        return self


ANALYSIS = Analysis(
    kind="morphology",
    title="Sperm morphology",
    purpose="Measure and classify sperm heads in photographs of a stained smear.",
    input_noun="photographs",
    queue="morphology",
    suffixes=frozenset({".bmp", ".png", ".jpg", ".jpeg", ".tif", ".tiff"}),
    table_suffixes=frozenset(),
    parameters=MorphologyParameters,
    tables={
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
        }
    },
    batch=50,
)
