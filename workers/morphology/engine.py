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
from workers.morphology.locate import (
    FEWEST_PIXELS,
    locate_heads,
    read_smear,
    segment_heads,
)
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
    """For each classifier, where it looks and what it sees. A cell that is set aside has none."""


def models(parameters: MorphologyParameters) -> list[Model]:
    helpers = [load(shipped(name), name) for name in ("smear-heads", "head-parts")]
    return [*_classifiers(parameters), *helpers]


def _classifiers(parameters: MorphologyParameters) -> list[Model]:
    """The chosen one and, if that cannot tell debris in a field, one that can."""
    name = parameters.model
    chosen = load(parameters.own_model or shipped(name), "morphology")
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
    found = _photographs(pieces, parameters.single)
    cells = [cell for each in found for cell in _cells(*each, classifiers, parameters)]
    judged = [cell for cell in cells if cell.views]
    decided, *on_debris = (
        classify(model, np.array([cell.views[n][1] for cell in judged]))
        for n, model in enumerate(classifiers)
    )
    limits = parameters.david_limits
    for index, cell in enumerate(judged):
        if on_debris and _top(classifiers[1].manifest, on_debris[0], index) == "non-sperm":
            cell.row["excluded"] = "debris"
            continue
        seen, side = cell.views[0][0], crop_px(classifiers[0])
        explained = Explanation(seen.xy, seen.angle, side / seen.zoom, decided.heatmaps[index])
        cell.row["explanation"] = explained.write()
        cell.row.update(_verdict(classifiers[0].manifest, decided, index, cell.measured, limits))
    columns = ["file", *ANALYSIS.tables["cells"]]
    return {"cells": pd.DataFrame([cell.row for cell in cells], columns=columns, dtype=object)}


def _photographs(
    pieces: Sequence[tuple[Input, Piece]], single: bool
) -> Iterator[tuple[Input, Array, list[Head]]]:
    """Each with its heads. Small ones are held until they can be outlined together."""
    sources, found = [], []
    for count, (source, piece) in enumerate(pieces, 1):
        sources.append(source)
        found.append(
            (image := read_smear(source.path), locate_heads(image, piece["head_px"], single))
        )
        if count == len(pieces) or image.nbytes > _SMALL_BYTES:
            yield from zip(
                sources, (image for image, _ in found), segment_heads(found), strict=True
            )
            sources, found = [], []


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
            seen = crop_geometry(head, image, model.manifest, crop_px(model))
            views.append((seen, seen.crop(image, head.background, crop_px(model))))
        return _Cell(row, measure(head, tail, typical, parameters.mpp), views)

    return list(map(cell, heads, tails, reasons))


def _top(manifest: Manifest, decided: Predictions, index: int) -> str:
    return manifest.classes[int(decided.probabilities[index].argmax())]


def _verdict(
    manifest: Manifest,
    decided: Predictions,
    index: int,
    measured: dict[str, float],
    limits: david.Limits,
) -> dict[str, Any]:
    """A class that the model was taught takes the place of its rule."""
    probabilities, found = decided.probabilities[index], david.by_rules(measured, limits)
    label, confidence = _top(manifest, decided, index), probabilities.max()
    if manifest.multi_label:
        taught = dict(zip(manifest.classes, probabilities.tolist(), strict=True))
        least = 0.5
        if taught.pop(david.SEVERAL, 0) >= 0.5:  # then it has at least the likeliest two
            least = min([least, *sorted(taught.values())[-2:]])
        is_debris = taught.pop("non-sperm", 0) >= 0.5
        found |= {name: chance >= least for name, chance in taught.items()}
        label = "non-sperm" if is_debris else "abnormal" if confidence >= 0.5 else "normal"
        confidence = max(confidence, 1 - confidence)
    if label == "non-sperm":
        return {"label": label, "confidence": confidence}
    return measured | {
        "label": label,
        "confidence": confidence,
        "defects": david.SEPARATOR.join(name for name in found if found[name]) or None,
        "assessed": david.SEPARATOR.join(found) or None,
    }


def arithmetic(_: Input) -> str:
    return "float32"


def conclude(_finished: Finished, _parameters: MorphologyParameters) -> Conclusion:
    return Conclusion()
