"""Train a classifier on labelled crops."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from workers.core.progress import Progress, unwatched
from workers.core.threads import batches, in_parallel
from workers.core.types import Array
from workers.reports.drawing import fill, turned
from workers.vision.cell_net import CellNet
from workers.vision.classifier import BACKGROUND, classify
from workers.vision.classifier_heads import FittedHead, quadrant_features
from workers.vision.manifest import Manifest
from workers.vision.model_files import Model, for_inference, place
from workers.vision.networks import as_batch
from workers.vision.training.augment import degrade, restain
from workers.vision.training.loop import fit, untrained
from workers.vision.training.pretrained import Pretrained

CROP_PX, PADDED_PX = 104, 128
"""Training crops are padded, so that they can be rotated and shifted before the final crop."""
_BATCH, _EPOCHS, _MAX_STEPS, _MIXUP_MIN_STEPS = 32, 45, 3300, 1000
_MIDDLE = slice((PADDED_PX - CROP_PX) // 2, (PADDED_PX + CROP_PX) // 2)
_HEAD_OF_METHOD = {"fine-tune": "average", "small-cnn": "dense", "frozen": "dense"}
_RATE_FACTORS = {"adamw": 1.0, "adamax": 2.0, "rmsprop": 0.3, "sgd": 15.0}


@dataclass(frozen=True)
class Examples:
    crops: Array
    truth: Array
    """A column of 0 and 1 for each class, with NaN where it is not known."""


@dataclass(frozen=True)
class Recipe:
    method: str = "fine-tune"
    optimiser: str = "adamw"
    rate: float | None = None
    effort: float = 1.0


@dataclass(frozen=True)
class TrainingPlan:
    """Labelled examples and a pretrained backbone, shared by all recipes and folds."""

    manifest: Manifest
    pretrained: Pretrained
    examples: Examples
    heartbeat: Progress = unwatched
    """Called while the backbone's features are computed, to show that training has not stalled."""

    def train(self, recipe: Recipe, rows: Array, seed: int, progress: Progress) -> Model:
        is_small = recipe.method == "small-cnn"
        architecture = {
            "side": CROP_PX,
            "backbone": {"kind": "grey"} if is_small else self.pretrained.backbone,
            "classifier_head": _HEAD_OF_METHOD.get(recipe.method, recipe.method),
        }
        credits = self.manifest.training_data + ([] if is_small else self.pretrained.credits)
        update = {"architecture": architecture, "training_data": credits}
        update["trained_on"] = [*self.pretrained.trained_on]
        model = untrained(self.manifest.model_copy(update=update), seed)
        network, rng = cast(CellNet, model.network), np.random.default_rng(seed)
        if not is_small:
            network.backbone.load_state_dict(self.pretrained.weights)
        train = self._train_head if _is_frozen(recipe) else self._train_network
        train(network, recipe, rows, rng, progress)
        place(network.eval())
        return model

    def logits(self, model: Model, recipe: Recipe, rows: Array) -> Array:
        """Return the model's logits for the given rows of the examples."""
        if _is_frozen(recipe):
            network = cast(CellNet, model.network)
            with torch.no_grad():
                head = network.classifier_head
                votes = [head(copy[rows].to(model.device)) for copy in self._features[:2]]
            return np.asarray(torch.stack(votes).mean(0).cpu(), float)
        crops = self.examples.crops[rows, _MIDDLE, _MIDDLE]
        return classify(for_inference(model), crops).logits

    def _train_network(
        self, network: CellNet, recipe: Recipe, rows: Array, rng: Generator, progress: Progress
    ) -> None:
        crops, weights = self.examples.crops, self._sampling_weights(rows)
        device = next(network.parameters()).device

        def next_loss() -> Tensor:
            drawn = rng.choice(rows, _BATCH, p=weights)
            augmented = np.stack([self._augment(crops[row], rng) for row in drawn])
            batch = as_batch(augmented, device)
            if steps < _MIXUP_MIN_STEPS or self.manifest.multi_label:
                return self._loss(network(batch), drawn)
            # Mixup: blending pairs of cells keeps a long run from memorising doubtful labels.
            mix = float(rng.beta(0.3, 0.3))
            logits = network(mix * batch + (1 - mix) * batch.roll(1, 0))
            losses = self._loss(logits, drawn), self._loss(logits, np.roll(drawn, 1))
            return mix * losses[0] + (1 - mix) * losses[1]

        is_small = recipe.method == "small-cnn"
        steps = np.clip(_EPOCHS * len(rows) / _BATCH - 50, 150, _MAX_STEPS)
        steps *= 3 if is_small else 1
        # A few examples must not pull the shipped backbone far from what it has learned.
        gentle = 3e-4 * (steps / 150) ** 0.5 if self.pretrained.backbone["kind"] == "crop" else 1e-4
        base_rate = 2e-3 if is_small else gentle
        rate = recipe.rate or base_rate * _RATE_FACTORS[recipe.optimiser]
        fit(network, next_loss, round(steps * recipe.effort), rate, progress, recipe.optimiser)

    def _train_head(
        self, network: CellNet, recipe: Recipe, rows: Array, rng: Generator, progress: Progress
    ) -> None:
        features, head = self._features, network.classifier_head
        if isinstance(head, FittedHead):
            plain = quadrant_features(features[:2, rows].flatten(0, 1)).numpy()
            head.fit(plain, np.tile(self.examples.truth[rows], (2, 1)), int(rng.integers(2**31)))
            return
        weights, device = self._sampling_weights(rows), next(head.parameters()).device

        def next_loss() -> Tensor:
            drawn = rng.choice(rows, 2 * _BATCH, p=weights)
            copies = rng.integers(len(features), size=len(drawn))
            return self._loss(head(features[copies, drawn].to(device)), drawn)

        rate = recipe.rate or 1e-3 * _RATE_FACTORS[recipe.optimiser]
        steps = round(np.clip(len(rows) / 2, 300, _MAX_STEPS) * recipe.effort)
        fit(head, next_loss, steps, rate, progress, recipe.optimiser)

    @cached_property
    def _features(self) -> Tensor:
        """The backbone's features of each crop, its mirror image and two augmented copies."""
        network = CellNet(1, CROP_PX, self.pretrained.backbone, "average")
        network.backbone.load_state_dict(self.pretrained.weights)
        device = next(place(network.eval()).parameters()).device

        def copies(rows: Any) -> Tensor:
            self.heartbeat(0)
            crops, rng = self.examples.crops[rows], np.random.default_rng(rows[0])
            plain = crops[:, _MIDDLE, _MIDDLE]
            augmented = [self._augment(crop, rng) for _ in range(2) for crop in crops]
            batch = as_batch(np.concatenate([plain, plain[:, ::-1], augmented]), device)
            with torch.no_grad():
                maps = functional.adaptive_avg_pool2d(network.backbone(network.resized(batch)), 2)
            return maps.reshape(4, len(rows), *maps.shape[1:]).cpu()

        groups = batches(list(range(len(self.examples.crops))), 4)
        return torch.cat(list(in_parallel(copies, groups)), dim=1)

    def _sampling_weights(self, rows: Array) -> Array:
        """Draw classes equally often. With several labels a cell, only favour the rare ones."""
        truth = np.nan_to_num(self.examples.truth[rows])
        rarest = (truth / truth.mean(0).clip(1e-9)).max(1).clip(1)
        weight = np.sqrt(rarest) if self.manifest.multi_label else rarest
        return np.asarray(weight / weight.sum())

    def _loss(self, logits: Tensor, rows: Array) -> Tensor:
        targets = torch.tensor(self.examples.truth[rows], dtype=torch.float32, device=logits.device)
        if not self.manifest.multi_label:
            return functional.cross_entropy(logits.float(), targets, label_smoothing=0.05)
        is_known = (~targets.isnan()).float()
        return functional.binary_cross_entropy_with_logits(
            logits.float(), 0.01 + 0.98 * targets.nan_to_num(), is_known
        )

    def _augment(self, crop: Array, rng: Generator) -> Array:
        """Vary the alignment, stain and image border, but keep the head's proportions."""
        angle = rng.normal(0, 7) + 180 * (rng.random() < 0.06)
        if self.manifest.framing != "aligned":
            angle = rng.uniform(0, 360)
        middle = ((PADDED_PX - 1) / 2,) * 2
        matrix: Array = cv2.getRotationMatrix2D(middle, angle, np.exp(rng.normal(0, 0.06)))
        matrix[:, 2] += rng.normal(0, 1.5, 2) - (PADDED_PX - CROP_PX) / 2
        crop = cv2.warpAffine(crop, matrix, (CROP_PX, CROP_PX), borderValue=(BACKGROUND,) * 3)
        for _ in range(rng.choice(4, p=(0.55, 0.2, 0.15, 0.1))):  # imitate the image's edge
            edge_px = self.manifest.object_px * rng.uniform(0.8, 1.6)
            beyond = np.array([[edge_px, -99], [edge_px, 99], [199, 99], [199, -99]])
            fill(crop, CROP_PX / 2 + turned(beyond, rng.uniform(0, 2 * np.pi)), (BACKGROUND,) * 3)
        return degrade(restain(cv2.flip(crop, 0) if rng.random() < 0.5 else crop, rng, 0.6), rng)


def _is_frozen(recipe: Recipe) -> bool:
    return recipe.method not in ("fine-tune", "small-cnn")
