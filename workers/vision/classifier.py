"""Classify crops, with calibrated confidence and a picture of what drove each decision."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.special import expit, softmax

from workers.core.types import Array
from workers.vision.cell_net import CellNet
from workers.vision.model_files import Model
from workers.vision.networks import as_batch

BACKGROUND = 215
"""The grey that a crop's background is brought to."""
_BATCH_PIXELS = 32 * 64**2


@dataclass(frozen=True)
class Predictions:
    logits: Array
    probabilities: Array
    heatmaps: list[Array]
    """For each crop, a coarse map from 0 to 1."""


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
        # A head that is not aligned may point anywhere, so each quarter turn gets a vote.
        turns = range(1 if manifest.framing == "aligned" else 4)
        found = [network.explain(batch.rot90(n, (2, 3)), manifest.multi_label) for n in turns]
        logits[rows] = np.mean([votes.cpu().numpy() for votes, _ in found], axis=0)
        heatmaps.extend(found[0][1].cpu().numpy())
    return Predictions(
        logits, to_probabilities(logits / manifest.temperature, manifest.multi_label), heatmaps
    )


def to_probabilities(logits: Array, is_multi: bool) -> Array:
    return np.asarray(expit(logits) if is_multi else softmax(logits, axis=1))
