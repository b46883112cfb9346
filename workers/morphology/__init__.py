"""Classify sperm morphology: photograph, cells, aligned heads, measurements and classes."""

from workers.core.analysis import Analysis
from workers.morphology.settings import MorphologyParameters, MorphologyTraining

SET_ASIDE = "set aside"
"""A reviewer's verdict on a cell that cannot be judged."""

ANALYSIS = Analysis(
    kind="morphology",
    title="Sperm morphology",
    purpose="Measure and classify sperm in photographs of a stained smear.",
    input_noun="photographs",
    queue="morphology",
    suffixes=frozenset({".bmp", ".png", ".jpg", ".jpeg", ".tif", ".tiff"}),
    table_suffixes=frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods"}),
    parameters=MorphologyParameters,
    headline=("normal_percent", "normal_corrected_percent", "sperm"),
    training=MorphologyTraining,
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
    },
    most_bytes=2 * 10**9,
    batch=100,
    together=13,
)
