"""Teach a classifier from labelled, aligned crops."""

import re

import cv2
import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from tracker.errors import InputError
from tracker.types import Array
from workers.analysis import Progress
from workers.vision.augment import degrade, restain
from workers.vision.classifier import CROP_PX
from workers.vision.model_files import Model
from workers.vision.networks import as_batch
from workers.vision.training import fit

ROOMY_PX = 88
"""Training crops are this wide, so that they can be turned and moved before they are cut."""
BACKBONE = "timm/resnet18.a1_in1k"
_LAYERS = {
    "conv1": "first.conv",
    "bn1": "first.norm",
    "conv2": "second.conv",
    "bn2": "second.norm",
    "downsample.0": "shortcut.conv",
    "downsample.1": "shortcut.norm",
}


def start_from_imagenet(model: Model) -> None:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise InputError("Training a classifier needs `pip install huggingface_hub`.") from error
    weights = {}
    for name, value in load_file(hf_hub_download(BACKBONE, "model.safetensors")).items():
        if block := re.fullmatch(r"layer([123])\.(\d)\.(.+)\.(\w+)", name):
            stage, index, layer, kind = block.groups()
            weights[f"blocks.{2 * int(stage) - 2 + int(index)}.{_LAYERS[layer]}.{kind}"] = value
        elif stem := re.fullmatch(r"(conv|bn)1\.(\w+)", name):
            weights[f"stem.{stem[1].replace('bn', 'norm')}.{stem[2]}"] = value
    model.network.load_state_dict(model.network.state_dict() | weights)


def train_classifier(
    model: Model, crops: Array, labels: Array, steps: int, rng: Generator, progress: Progress
) -> None:
    """Draw every class equally often."""
    chance = 1 / np.bincount(labels)[labels]

    def next_loss() -> Tensor:
        chosen = rng.choice(len(crops), 32, p=chance / chance.sum())
        batch = as_batch(np.stack([_vary(crops[index], rng) for index in chosen]), model.device)
        wanted = torch.from_numpy(labels[chosen]).to(model.device)
        return functional.cross_entropy(model.network(batch), wanted, label_smoothing=0.05)

    fit(model.network, next_loss, steps, 1.5e-3, progress)


def _vary(crop: Array, rng: Generator) -> Array:
    """Small errors of alignment and wide changes of stain. The head's proportions are kept."""
    angle = rng.normal(0, 7) + 180 * (rng.random() < 0.06)
    matrix: Array = cv2.getRotationMatrix2D(
        ((ROOMY_PX - 1) / 2,) * 2, angle, np.exp(rng.normal(0, 0.06))
    )
    matrix[:, 2] += rng.normal(0, 1.5, 2) - (ROOMY_PX - CROP_PX) / 2
    crop = cv2.warpAffine(crop, matrix, (CROP_PX, CROP_PX), borderMode=cv2.BORDER_REPLICATE)
    return degrade(restain(cv2.flip(crop, 0) if rng.random() < 0.5 else crop, rng, 0.6), rng)
