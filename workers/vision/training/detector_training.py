"""Teach a detector from images with marked points."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import cv2
import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.distance import cdist
from torch import Tensor
from torch.nn import functional

from workers.core.progress import Progress, unwatched
from workers.core.types import Array
from workers.vision.detector import detect, padding
from workers.vision.model_files import Model
from workers.vision.networks import CLASSES, HEAT, LOG_SIZE, OFFSET, PointNet, as_batch
from workers.vision.points import Points
from workers.vision.training.loop import fit

# A target has the network's channels, with a class index for the logits, and then three weights.
_LABEL, _JUDGED, _NEAR, _EXACT = 4, 5, 6, 7


@dataclass(frozen=True)
class Scene:
    """An image at the model's scale, with its truth."""

    image: Array
    points: Points
    unsure: Points = field(default_factory=lambda: Points.known([]))
    """Discs in which a detection is neither right nor wrong."""
    exact: bool = True
    """Whether the positions are good to a fraction of a pixel."""
    hard: Array = field(default_factory=lambda: np.empty((0, 2)))
    """Places where the model saw something that is not there."""

    @cached_property
    def padding(self) -> list[float]:
        return padding(self.image)


@dataclass(frozen=True)
class Lesson:
    sources: Sequence[tuple[float, Sequence[Scene]]]
    """Groups of scenes, each with its share of the crops."""
    vary: Callable[[Array, Generator], Array]
    """Changes a crop's colour and sharpness."""
    crop_px: int
    batch: int
    zoom: float
    """Crops are enlarged or shrunk by up to this factor."""
    rate: float = 4e-3
    keep_statistics: bool = False


def train_detector(
    model: Model, lesson: Lesson, steps: int, rng: Generator, progress: Progress = unwatched
) -> None:
    network = cast(PointNet, model.network)
    shares = np.array([share for share, _ in lesson.sources])

    def next_loss() -> Tensor:
        crops = []
        for source in rng.choice(len(shares), lesson.batch, p=shares / shares.sum()):
            scenes = lesson.sources[source][1]
            crops.append(random_crop(scenes[rng.integers(len(scenes))], lesson, rng))
        images = np.stack([np.atleast_3d(lesson.vary(crop.image, rng)) for crop in crops])
        targets = np.stack([target(crop, network.stride) for crop in crops])
        maps = network(as_batch(images, model.device))
        return _loss(maps, torch.from_numpy(targets).to(model.device))

    fit(network, next_loss, steps, lesson.rate, progress, keep_statistics=lesson.keep_statistics)


def mine(model: Model, scenes: Iterable[Scene]) -> list[Scene]:
    """The scenes in which the model sees, even faintly, what is not there, with those places."""
    mined = []
    for scene in scenes:
        found = detect(model, scene.image, threshold=0.25, reduced_precision=True).xy
        known = Points.join([scene.points, scene.unsure])
        wrong = found[(cdist(found, known.xy) > known.size / 2).all(1)]
        if len(wrong):
            mined.append(replace(scene, hard=wrong))
    return mined


def random_crop(scene: Scene, lesson: Lesson, rng: Generator) -> Scene:
    """A turned, mirrored and slightly stretched piece of the scene."""
    side, (height, width) = lesson.crop_px, scene.image.shape[:2]
    if len(scene.hard):
        centre = rng.choice(scene.hard) + rng.uniform(-0.3, 0.3, 2) * side
    elif len(scene.points) and rng.random() < 0.4:
        centre = rng.choice(scene.points.xy) + rng.uniform(-0.4, 0.4, 2) * side
    else:
        centre = rng.uniform(0.1, 0.9, 2) * (width, height)
    zoom = lesson.zoom ** rng.triangular(-1, 0, 1)
    linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), zoom)[:, :2]
    linear *= rng.uniform(0.93, 1.07, 2) * (rng.choice([-1, 1]), 1)
    shift = side / 2 - linear @ centre
    matrix = np.column_stack([linear, shift])
    image = cv2.warpAffine(scene.image, matrix, (side, side), borderValue=scene.padding)

    def moved(points: Points) -> Points:
        points = replace(points, xy=points.xy @ linear.T + shift, size=points.size * zoom)
        return points[(np.abs(points.xy - side / 2).max(1) < (side + points.size) / 2)]

    return Scene(image, moved(scene.points), moved(scene.unsure), scene.exact)


def target(scene: Scene, stride: int) -> Array:
    """What each output cell should hold, and how much each of its errors counts."""
    height, width = (length // stride for length in scene.image.shape[:2])
    maps = np.zeros((8, height, width), np.float32)
    maps[_JUDGED] = 1
    for xy, size in zip(scene.unsure.xy / stride, scene.unsure.size / stride, strict=True):
        cv2.circle(maps[_JUDGED], xy.round().astype(int).tolist(), max(round(size / 2), 1), 0, -1)
    if not len(scene.points):
        return maps

    points = scene.points
    rows, columns = np.mgrid[:height, :width].astype(np.float32)
    x, y = (points.xy / stride).astype(np.float32).T[:, :, None, None]
    squared = (x - columns) ** 2 + (y - rows) ** 2
    spread = np.clip(points.size / stride / 8, 0.6, 1.5).astype(np.float32)[:, None, None]
    # The cell nearest a centre gets 1 wherever in it the centre lies.
    nearest = (x - x.round()) ** 2 + (y - y.round()) ** 2
    heats = np.exp(np.maximum((nearest - squared) / (2 * spread**2), -20))
    owner, heat = heats.argmax(0), heats.max(0)
    maps[HEAT] = heat
    maps[OFFSET] = x[owner, 0, 0] - columns, y[owner, 0, 0] - rows
    maps[LOG_SIZE] = np.log(points.size)[owner]
    maps[_LABEL] = points.label[owner]
    maps[_JUDGED][heat > 0.05] = 1
    maps[_NEAR] = np.where(heat > 0.15, heat, 0)
    maps[_EXACT] = maps[_NEAR] * (1 if scene.exact else 0.2)
    return maps


def _loss(maps: Tensor, targets: Tensor) -> Tensor:
    heat, near = targets[:, HEAT], targets[:, _NEAR]
    # Quality focal loss: the many easy background cells count for almost nothing.
    focal = (maps[:, HEAT].sigmoid() - heat).square() * (
        functional.binary_cross_entropy_with_logits(maps[:, HEAT], heat, reduction="none")
    )
    offset = (maps[:, OFFSET] - targets[:, OFFSET]).abs().sum(1)
    size = (maps[:, LOG_SIZE] - targets[:, LOG_SIZE]).abs()
    label = functional.cross_entropy(maps[:, CLASSES], targets[:, _LABEL].long(), reduction="none")
    total = (
        6 * focal * targets[:, _JUDGED] + offset * targets[:, _EXACT] + (size + label / 2) * near
    )
    return total.sum() / near.sum().clamp(min=16)
