"""Rebuild the network that outlines a head. It learns from simulated cells only."""

from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from workers.core.progress import Progress
from workers.core.types import Array
from workers.morphology.outline import WINDOW_PX
from workers.morphology.simulation.simulator import close_up
from workers.vision.manifest import Manifest
from workers.vision.model_files import Model
from workers.vision.networks import as_batch
from workers.vision.training.augment import restain_and_degrade
from workers.vision.training.loop import fit, untrained

_HEAD_PX, _DRAWN_PX, _SCENE_PX = 36, 46, 128
_LAYERS = {"channels": 3, "widths": [16, 32, 48, 48], "depths": [0, 1, 1, 1], "stride": 2}


def head_parts(_data: Path, effort: float, progress: Progress) -> Model:
    manifest = Manifest(
        name="head-parts",
        task="head-parts",
        network="MaskNet",
        architecture=_LAYERS,
        classes=["head", "acrosome", "neck"],
        object_px=_HEAD_PX,
        training_data=["Simulated smears"],
    )
    rng, model = np.random.default_rng(0), untrained(manifest, seed=0)
    scenes = [_scene(rng) for _ in range(round(14000 * effort) + 1)]

    def next_loss() -> Tensor:
        chosen = (scenes[index] for index in rng.integers(len(scenes), size=32))
        pairs = [_window(image, masks, length, rng) for image, masks, length in chosen]
        images, masks = map(np.stack, zip(*pairs, strict=True))
        targets = torch.from_numpy(masks).to(model.device).permute(0, 3, 1, 2) / 255
        errors = functional.binary_cross_entropy_with_logits(
            model.network(as_batch(images, model.device)), targets, reduction="none"
        )
        return 10 * errors[:, 0].mean() + 4 * errors[:, 1:].mean()

    fit(model.network, next_loss, round(7000 * effort), 5e-3, progress)
    return model


def _scene(rng: Generator) -> tuple[Array, Array, float]:
    """Simulate a close-up. Return it with the masks and the length of its middle cell."""
    smear = close_up(rng, _SCENE_PX, _DRAWN_PX)
    cell = smear.cells[0]
    cover, forward = cell.masks(np.zeros(2), _SCENE_PX)
    rows, columns = np.mgrid[:_SCENE_PX, :_SCENE_PX]
    from_neck = np.hypot(columns - cell.neck[0], rows - cell.neck[1])
    masks = np.dstack([cover, cover * (forward > 0), from_neck < 0.17 * _DRAWN_PX])
    return smear.image, (masks * 255).astype(np.uint8), cell.length


def _window(image: Array, masks: Array, length: float, rng: Generator) -> tuple[Array, Array]:
    """Crop the scene as an imperfect detector would: a little off centre and off scale."""
    zoom = _HEAD_PX / length * np.exp(rng.normal(0, 0.14))
    matrix: Array = cv2.getRotationMatrix2D(((_SCENE_PX - 1) / 2,) * 2, rng.uniform(0, 360), zoom)
    matrix[:, 2] += rng.normal(0, 2.5, 2) - (_SCENE_PX - WINDOW_PX) / 2
    size = WINDOW_PX, WINDOW_PX
    window = cv2.warpAffine(image, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    halved = cv2.resize(cv2.warpAffine(masks, matrix, size), None, None, 0.5, 0.5, cv2.INTER_AREA)
    return restain_and_degrade(window, rng), halved
