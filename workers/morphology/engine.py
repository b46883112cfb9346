"""Find, align, measure and classify the heads in one photograph."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from tracker.errors import InputError
from tracker.types import Array
from workers.analysis import Findings, Finished, Input, Piece, Progress, Tables
from workers.formats.images import read_image
from workers.morphology import ANALYSIS, MorphologyParameters
from workers.morphology.align import Head, aligned_crop, outline_head
from workers.morphology.locate import central_head, find_heads
from workers.morphology.summary import notes
from workers.species import SPECIES
from workers.vision.classifier import CROP_PX, classify
from workers.vision.model_files import Model, load, shipped

_FEWEST_PIXELS = 12


def models(parameters: MorphologyParameters) -> list[Model]:
    name = parameters.model
    classifier = load(parameters.own_model or shipped(name), "morphology")
    if parameters.species not in (classifier.manifest.species or SPECIES):
        raise InputError(f"The model {name} does not know {parameters.species} sperm. Use another.")
    return [classifier, load(shipped("smear-heads"), "smear-heads")]


def plan(_source: Input, parameters: MorphologyParameters, _: Progress) -> list[Piece]:
    head_px = parameters.mpp and SPECIES[parameters.species].head_length_um / parameters.mpp
    if head_px and head_px < _FEWEST_PIXELS:
        raise InputError(
            f"At {parameters.mpp:g} µm per pixel a head is {head_px:.0f} pixels long, too few to "
            "show its shape. Check the scale (--mpp), or use a stronger objective."
        )
    return [{"head_px": head_px}]


def run(source: Input, piece: Piece, parameters: MorphologyParameters, _: Progress) -> Tables:
    classifier, detector = models(parameters)
    image = read_image(source.path)
    if min(image.shape[:2]) < _FEWEST_PIXELS or not np.ptp(image, axis=(0, 1)).any():
        raise InputError("The image is blank or too small to show a cell. Export it again.")
    if parameters.single:
        found = central_head(detector, image)
    else:
        found = find_heads(detector, image, piece["head_px"])
    heads = [outline_head(image, xy, size) for xy, size in zip(found.xy, found.size, strict=True)]
    crops = [aligned_crop(image, head, classifier.manifest.object_px, CROP_PX) for head in heads]

    rows = []
    for head, chances in zip(heads, classify(classifier, np.array(crops)), strict=True):
        row: dict[str, object] = {"x": round(head.xy[0], 1), "y": round(head.xy[1], 1)}
        row |= {"length_px": head.length, "width_px": head.width}
        row["angle"] = np.degrees(head.angle) % 360
        row["excluded"] = None if parameters.single else _set_aside(head, heads, image)
        if not row["excluded"]:
            row["label"] = classifier.manifest.classes[chances.argmax()]
            row["confidence"] = chances.max()
            if parameters.mpp and row["label"] != "non-sperm":
                row["length_um"] = head.length * parameters.mpp
                row["width_um"] = head.width * parameters.mpp
        rows.append(row)
    return {"cells": pd.DataFrame(rows, columns=list(ANALYSIS.tables["cells"]))}


def _set_aside(head: Head, heads: list[Head], image: Array) -> str | None:
    """Why the head's shape cannot be judged, if it cannot."""
    if (head.outline < 1).any() or (head.outline > np.array(image.shape[1::-1]) - 2).any():
        return "edge"
    for other in heads:
        if other is not head and np.hypot(*(other.xy - head.xy)) < head.length + other.length:
            outlines = head.outline.astype(np.float32), other.outline.astype(np.float32)
            if cv2.intersectConvexConvex(*outlines)[0] > 0:
                return "overlap"
    return None


def conclude(finished: Finished, parameters: MorphologyParameters, folder: Path) -> Findings:
    return Findings(notes=notes(finished.tables, parameters))
