"""Rebuild the shipped backbone. It trains only on simulated cells, so any real set can test it."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from workers.core.progress import Progress
from workers.core.types import Array
from workers.morphology.framing import CropGeometry
from workers.morphology.simulation.drawn_sperm import SHAPES
from workers.morphology.simulation.simulator import close_up
from workers.reports.drawing import direction
from workers.vision.manifest import Manifest
from workers.vision.model_files import Model
from workers.vision.training.classifier_training import PADDED_PX, Examples, Recipe, TrainingPlan
from workers.vision.training.pretrained import imagenet_resnet

_TRAITS = ("loose", "bent", "small acrosome", "ratio over 1.5", "ratio over 2")


def cell_backbone(_data: Path, effort: float, progress: Progress) -> Model:
    manifest = Manifest(
        name="cell-backbone",
        task="morphology",
        network="CellNet",
        classes=[*SHAPES, *_TRAITS],
        multi_label=True,
        object_px=58,
        training_data=["Simulated smears"],
        tested_on="It is a starting point for training, and is scored through what learns from it.",
    )
    rng = np.random.default_rng(0)
    cells = [_cell(rng) for _ in range(round(24000 * effort) + 50)]
    crops, truth = map(np.array, zip(*cells, strict=True))
    plan = TrainingPlan(manifest, imagenet_resnet(), Examples(crops, truth))
    return plan.train(Recipe(rate=1.3e-3, effort=effort), np.arange(len(crops)), 0, progress)


def _cell(rng: Generator) -> tuple[Array, Array]:
    """Simulate a crop and its labels, at the scale of either shipped classifier."""
    smear = close_up(rng, 144, 42, SHAPES[rng.integers(len(SHAPES))])
    cell = smear.cells[0]
    ratio, size = cell.length / cell.width, np.sqrt(1.5 * cell.length * cell.width)
    zoom = (58 if rng.random() < 0.6 else 36) / size
    geometry = CropGeometry(cell.xy - direction(cell.angle) * size * 0.15, cell.angle, zoom)
    background = np.percentile(smear.image[::6, ::6], 65, axis=(0, 1))
    away = cell.tail[3] - cell.neck if len(cell.tail) else -direction(cell.angle)
    traits = [
        not len(cell.tail),
        -away @ direction(cell.angle) < np.cos(0.5) * np.hypot(*away),
        cell.acrosome_from > 0.15 * cell.length,
        ratio > 1.5,
        ratio > 2,
    ]
    truth = np.array([*(cell.shape == shape for shape in SHAPES), *traits], float)
    return geometry.crop(smear.image, background, PADDED_PX), truth
