"""Classify crops, giving calibrated probabilities and a heatmap that explains each."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.special import expit, softmax

from workers.core.types import Array
from workers.vision.cell_net import CellNet
from workers.vision.model_files import Model
from workers.vision.networks import as_batch

BACKGROUND = 215
"""The grey level to which the background of every crop is normalised."""
_BATCH_PIXELS = 32 * 64**2


@dataclass(frozen=True)
class Predictions:
    logits: Array
    probabilities: Array
    heatmaps: list[Array]
    """For each crop, a coarse map from 0 to 1 of the evidence for its top class."""


def crop_px(model: Model) -> int:
    return cast(CellNet, model.network).side


def classify(model: Model, crops: Array) -> Predictions:
    network, manifest = cast(CellNet, model.network), model.manifest
    logits = np.empty((len(crops), len(manifest.classes)))
    heatmaps: list[Array] = []
    step = max(_BATCH_PIXELS // network.backbone.side**2, 2)
    for start in range(0, len(crops), step):
        rows = slice(start, start + step)
        batch = as_batch(crops[rows], model.device)
        # An unaligned head may point anywhere, so average over the four quarter turns.
        turns = range(1 if manifest.framing == "aligned" else 4)
        outputs = [network.explain(batch.rot90(n, (2, 3)), manifest.multi_label) for n in turns]
        logits[rows] = np.mean([scores.cpu().numpy() for scores, _ in outputs], axis=0)
        heatmaps.extend(outputs[0][1].cpu().numpy())
    probabilities = to_probabilities(logits / manifest.temperature, manifest.multi_label)
    return Predictions(logits, probabilities, heatmaps)


def to_probabilities(logits: Array, multi_label: bool) -> Array:
    return np.asarray(expit(logits) if multi_label else softmax(logits, axis=1))
