"""Classify aligned crops."""

import numpy as np
import torch

from tracker.types import Array
from workers.vision.model_files import Model
from workers.vision.networks import as_batch

CROP_PX = 64


def classify(model: Model, crops: Array) -> Array:
    """Class probabilities, averaged over each crop and its mirror image about the long axis."""
    chances = [np.empty((0, len(model.manifest.classes)))]
    with torch.inference_mode():
        for start in range(0, len(crops), 64):
            batch = as_batch(crops[start : start + 64], model.device)
            both = model.network(torch.cat([batch, batch.flip(2)])).softmax(1)
            chances.append(both.unflatten(0, (2, -1)).mean(0).cpu().numpy())
    return np.concatenate(chances)
