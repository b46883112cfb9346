"""Train a point detector on images with labelled points."""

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
from workers.vision.detector import detect, padding_colour
from workers.vision.model_files import Model
from workers.vision.networks import CLASSES, HEAT, LOG_SIZE, OFFSET, PointNet, as_batch
from workers.vision.points import Points
from workers.vision.training.loop import fit

# A target has the network's channels, with a class index for the logits, and then three weights.
_LABEL, _HEAT_WEIGHT, _OBJECT_WEIGHT, _OFFSET_WEIGHT = 4, 5, 6, 7


@dataclass(frozen=True)
class Scene:
    """An image at the model's scale, with its labelled points."""

    image: Array
    points: Points
    unsure: Points = field(default_factory=lambda: Points.known([]))
    """Discs in which a detection is neither right nor wrong."""
    exact: bool = True
    """Whether the positions are good to a fraction of a pixel."""
    hard_negatives: Array = field(default_factory=lambda: np.empty((0, 2)))
    """The x and y of the model's false positives. Training crops are taken around them."""

    @cached_property
    def padding_colour(self) -> list[float]:
        return padding_colour(self.image)


@dataclass(frozen=True)
class TrainingRequest:
    """The data, augmentation and settings with which to train a detector."""

    sources: Sequence[tuple[float, Sequence[Scene]]]
    """Groups of scenes, each with its share of the crops."""
    augment: Callable[[Array, Generator], Array]
    """Changes a crop's colour and sharpness."""
    crop_px: int
    batch: int
    zoom: float
    """Crops are enlarged or shrunk by up to this factor."""
    rate: float = 4e-3
    keep_statistics: bool = False


def train_detector(
    model: Model,
    request: TrainingRequest,
    steps: int,
    rng: Generator,
    progress: Progress = unwatched,
) -> None:
    network = cast(PointNet, model.network)
    sources = [(share, scenes) for share, scenes in request.sources if scenes]
    shares = np.array([share for share, _ in sources])

    def next_loss() -> Tensor:
        crops = []
        for source in rng.choice(len(shares), request.batch, p=shares / shares.sum()):
            scenes = sources[source][1]
            crops.append(random_crop(scenes[rng.integers(len(scenes))], request, rng))
        images = np.stack([np.atleast_3d(request.augment(crop.image, rng)) for crop in crops])
        targets = np.stack([target(crop, network.stride) for crop in crops])
        maps = network(as_batch(images, model.device))
        return _loss(maps, torch.from_numpy(targets).to(model.device))

    fit(network, next_loss, steps, request.rate, progress, keep_statistics=request.keep_statistics)


def mine_negatives(model: Model, scenes: Iterable[Scene]) -> list[Scene]:
    """Return the scenes with false positives, even weak ones, and record their places."""
    mined = []
    for scene in scenes:
        detected = detect(model, scene.image, threshold=0.25, reduced_precision=True).xy
        known = Points.join([scene.points, scene.unsure])
        false_xy = detected[(cdist(detected, known.xy) > known.size / 2).all(1)]
        if len(false_xy):
            mined.append(replace(scene, hard_negatives=false_xy))
    return mined


def random_crop(scene: Scene, request: TrainingRequest, rng: Generator) -> Scene:
    """Cut a randomly rotated, mirrored and slightly stretched crop from the scene."""
    side, (height, width) = request.crop_px, scene.image.shape[:2]
    if len(scene.hard_negatives):
        centre = rng.choice(scene.hard_negatives) + rng.uniform(-0.3, 0.3, 2) * side
    elif len(scene.points) and rng.random() < 0.4:
        centre = rng.choice(scene.points.xy) + rng.uniform(-0.4, 0.4, 2) * side
    else:
        centre = rng.uniform(0.1, 0.9, 2) * (width, height)
    zoom = request.zoom ** rng.triangular(-1, 0, 1)
    linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), zoom)[:, :2]
    linear *= rng.uniform(0.93, 1.07, 2) * (rng.choice([-1, 1]), 1)
    shift = side / 2 - linear @ centre
    matrix = np.column_stack([linear, shift])
    image = cv2.warpAffine(scene.image, matrix, (side, side), borderValue=scene.padding_colour)

    def moved(points: Points) -> Points:
        points = replace(points, xy=points.xy @ linear.T + shift, size=points.size * zoom)
        return points.within(side)

    return Scene(image, moved(scene.points), moved(scene.unsure), scene.exact)


def target(scene: Scene, stride: int) -> Array:
    """Return the target value and the loss weights of each output cell."""
    height, width = (length // stride for length in scene.image.shape[:2])
    maps = np.zeros((8, height, width), np.float32)
    maps[_HEAT_WEIGHT] = 1
    for xy, size in zip(scene.unsure.xy / stride, scene.unsure.size / stride, strict=True):
        radius = max(round(size / 2), 1)
        cv2.circle(maps[_HEAT_WEIGHT], xy.round().astype(int).tolist(), radius, 0, -1)
    if not len(scene.points):
        return maps

    points = scene.points
    rows, columns = np.mgrid[:height, :width].astype(np.float32)
    x, y = (points.xy / stride).astype(np.float32).T[:, :, None, None]
    squared = (x - columns) ** 2 + (y - rows) ** 2
    sigma = np.clip(points.size / stride / 8, 0.6, 1.5).astype(np.float32)[:, None, None]
    # The cell that holds a centre gets 1, wherever in that cell the centre lies.
    nearest = (x - x.round()) ** 2 + (y - y.round()) ** 2
    heats = np.exp(np.maximum((nearest - squared) / (2 * sigma**2), -20))
    owner, heat = heats.argmax(0), heats.max(0)
    maps[HEAT] = heat
    maps[OFFSET] = x[owner, 0, 0] - columns, y[owner, 0, 0] - rows
    maps[LOG_SIZE] = np.log(points.size)[owner]
    maps[_LABEL] = points.label[owner]
    maps[_HEAT_WEIGHT][heat > 0.05] = 1
    maps[_OBJECT_WEIGHT] = np.where(heat > 0.15, heat, 0)
    maps[_OFFSET_WEIGHT] = maps[_OBJECT_WEIGHT] * (1 if scene.exact else 0.2)
    return maps


def _loss(maps: Tensor, targets: Tensor) -> Tensor:
    heat, near = targets[:, HEAT], targets[:, _OBJECT_WEIGHT]
    # Quality focal loss: the many easy background cells count for almost nothing.
    focal = (maps[:, HEAT].sigmoid() - heat).square() * (
        functional.binary_cross_entropy_with_logits(maps[:, HEAT], heat, reduction="none")
    )
    offset = (maps[:, OFFSET] - targets[:, OFFSET]).abs().sum(1)
    size = (maps[:, LOG_SIZE] - targets[:, LOG_SIZE]).abs()
    label = functional.cross_entropy(maps[:, CLASSES], targets[:, _LABEL].long(), reduction="none")
    total = (
        6 * focal * targets[:, _HEAT_WEIGHT]
        + offset * targets[:, _OFFSET_WEIGHT]
        + (size + label / 2) * near
    )
    return total.sum() / near.sum().clamp(min=16)
