"""Find, outline, measure and classify the cells in photographs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workers.core.data import Conclusion, Finished, Input, Piece, Plan, Tables
from workers.core.errors import InputError
from workers.core.progress import Progress
from workers.core.species import SPECIES
from workers.core.types import Array
from workers.morphology import ANALYSIS, david
from workers.morphology.framing import CropGeometry, crop_geometry
from workers.morphology.locate import FEWEST_PIXELS, locate_heads, read_smear, segment_heads
from workers.morphology.measures import exclusion_reasons, measure
from workers.morphology.outline import Head
from workers.morphology.settings import MorphologyParameters
from workers.morphology.shapes_as_text import Explanation, write_path
from workers.morphology.tails import Tail, trace_tails
from workers.vision.classifier import Predictions, classify, crop_px
from workers.vision.manifest import Manifest
from workers.vision.model_files import Model, load, shipped

BATCH = 13
_SMALL_BYTES = 10**6
_ROOM_FOR_A_TAIL = 9
"""In head lengths. No tail is traced in a smaller image."""


@dataclass(frozen=True)
class _Cell:
    row: dict[str, Any]
    measured: dict[str, float]
    views: list[tuple[CropGeometry, Array]]
    """For each classifier, the crop's geometry and pixels. A cell that is set aside has none."""


def models(parameters: MorphologyParameters) -> list[Model]:
    helpers = [load(shipped(name), name) for name in ("smear-heads", "head-parts")]
    return [*_classifiers(parameters), *helpers]


def _classifiers(parameters: MorphologyParameters) -> list[Model]:
    """The chosen classifier and, if it has no class for debris, a second one that has."""
    name = parameters.model
    chosen = load(parameters.custom_model or shipped(name), "morphology")
    if parameters.species not in (chosen.manifest.species or SPECIES):
        raise InputError(f"The model {name} does not know {parameters.species} sperm. Use another.")
    if chosen.manifest.framing == "raw" and not parameters.single:
        raise InputError(f"The model {name} knows only whole crops. Give it those, with --single.")
    if parameters.single or parameters.species != "human" or "non-sperm" in chosen.manifest.classes:
        return [chosen]
    return [chosen, load(shipped("normality"), "morphology")]


def plan(_source: Input, parameters: MorphologyParameters, _: Progress) -> Plan:
    head_px = parameters.mpp and SPECIES[parameters.species].head_length_um / parameters.mpp
    if head_px and head_px < FEWEST_PIXELS:
        raise InputError(
            f"At {parameters.mpp:g} µm per pixel a head is {head_px:.0f} pixels long, too few to "
            "show its shape. Check the scale (--mpp), or use a stronger objective."
        )
    return Plan([{"head_px": head_px}])


def run(source: Input, piece: Piece, parameters: MorphologyParameters, _: Progress) -> Tables:
    return run_batch([(source, piece)], parameters)


def run_batch(pieces: Sequence[tuple[Input, Piece]], parameters: MorphologyParameters) -> Tables:
    """Networks are much faster on the cells of several photographs at once."""
    classifiers = _classifiers(parameters)
    cells = []
    for source, image, heads in _photographs(pieces, parameters.single):
        cells += _cells(source, image, heads, classifiers, parameters)
    to_classify = [cell for cell in cells if cell.views]
    predicted, *debris_pass = (
        classify(model, np.array([cell.views[n][1] for cell in to_classify]))
        for n, model in enumerate(classifiers)
    )
    limits = parameters.david_limits
    for index, cell in enumerate(to_classify):
        if (
            debris_pass
            and _top_class(classifiers[1].manifest, debris_pass[0], index) == "non-sperm"
        ):
            cell.row["excluded"] = "debris"
            continue
        crop, side = cell.views[0][0], crop_px(classifiers[0])
        explanation = Explanation(crop.xy, crop.angle, side / crop.zoom, predicted.heatmaps[index])
        cell.row["explanation"] = explanation.write()
        cell.row.update(_verdict(classifiers[0].manifest, predicted, index, cell.measured, limits))
    columns = ["file", *ANALYSIS.tables["cells"]]
    return {"cells": pd.DataFrame([cell.row for cell in cells], columns=columns, dtype=object)}


def _photographs(
    pieces: Sequence[tuple[Input, Piece]], single: bool
) -> Iterator[tuple[Input, Array, list[Head]]]:
    """Yield each photograph with its heads. Small photographs are segmented in one batch."""
    sources, located = [], []
    for count, (source, piece) in enumerate(pieces, 1):
        image = read_smear(source.path)
        sources.append(source)
        located.append((image, locate_heads(image, piece["head_px"], single)))
        if count == len(pieces) or image.nbytes > _SMALL_BYTES:
            images = [image for image, _ in located]
            yield from zip(sources, images, segment_heads(located), strict=True)
            sources, located = [], []


def _cells(
    source: Input,
    image: Array,
    heads: Sequence[Head],
    classifiers: Sequence[Model],
    parameters: MorphologyParameters,
) -> list[_Cell]:
    if not heads:
        return []
    typical = float(np.median([head.size for head in heads]))
    tails: Sequence[Tail | None] = [None] * len(heads)
    if max(image.shape) > _ROOM_FOR_A_TAIL * typical:
        tails = trace_tails(image, heads, typical)
    reasons = [None] if parameters.single else exclusion_reasons(heads, image)

    def cell(head: Head, tail: Tail | None, reason: str | None) -> _Cell:
        row = {
            "file": source.name,
            "x": round(head.xy[0], 1),
            "y": round(head.xy[1], 1),
            "excluded": reason,
            "length_px": head.length,
            "width_px": head.width,
            "angle": np.degrees(head.angle),
            "outline": write_path(head.outline[:: max(len(head.outline) // 20, 1)]),
            "tail_path": write_path(tail.path[::2]) if tail and len(tail.path) > 4 else None,
        }
        views = []
        for model in [] if reason else classifiers:
            geometry = crop_geometry(head, image, model.manifest, crop_px(model))
            views.append((geometry, geometry.crop(image, head.background, crop_px(model))))
        return _Cell(row, measure(head, tail, typical, parameters.mpp), views)

    return list(map(cell, heads, tails, reasons))


def _top_class(manifest: Manifest, predicted: Predictions, index: int) -> str:
    return manifest.classes[int(predicted.probabilities[index].argmax())]


def _verdict(
    manifest: Manifest,
    predicted: Predictions,
    index: int,
    measured: dict[str, float],
    limits: david.Limits,
) -> dict[str, Any]:
    """A cell's label and defects. Where the model knows a defect, it overrides the measurement."""
    probabilities = predicted.probabilities[index]
    defects = david.by_rules(measured, limits)
    label, confidence = _top_class(manifest, predicted, index), probabilities.max()
    if manifest.multi_label:
        by_class = dict(zip(manifest.classes, probabilities.tolist(), strict=True))
        threshold = 0.5
        if by_class.pop(david.SEVERAL, 0) >= 0.5:  # then it has at least the likeliest two
            threshold = min([threshold, *sorted(by_class.values())[-2:]])
        is_debris = by_class.pop("non-sperm", 0) >= 0.5
        defects |= {name: p >= threshold for name, p in by_class.items()}
        label = "non-sperm" if is_debris else "abnormal" if confidence >= 0.5 else "normal"
        confidence = max(confidence, 1 - confidence)
    if label == "non-sperm":
        return {"label": label, "confidence": confidence}
    return measured | {
        "label": label,
        "confidence": confidence,
        "defects": david.SEPARATOR.join(name for name in defects if defects[name]) or None,
        "assessed": david.SEPARATOR.join(defects) or None,
    }


def arithmetic(_: Input) -> str:
    return "float32"


def conclude(_finished: Finished, _parameters: MorphologyParameters) -> Conclusion:
    return Conclusion()
