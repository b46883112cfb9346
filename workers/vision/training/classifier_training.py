"""Teach a classifier from labelled crops, by any of the recipes."""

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
from workers.vision.deciders import Fitted, quarters
from workers.vision.manifest import Manifest
from workers.vision.model_files import Model, for_inference, place
from workers.vision.networks import as_batch
from workers.vision.training.augment import degrade, restain
from workers.vision.training.loop import fit, untrained
from workers.vision.training.pretrained import Start

CROP_PX, ROOMY_PX = 104, 128
"""Training crops are roomy, so that they can be turned and moved before they are cut."""
_BATCH, _EPOCHS, _MOST_STEPS, _MIXING_FROM_STEPS = 32, 45, 3300, 1000
_MIDDLE = slice((ROOMY_PX - CROP_PX) // 2, (ROOMY_PX + CROP_PX) // 2)
_DECIDERS = {"fine-tune": "average", "small-cnn": "dense", "frozen": "dense"}
_RATES = {"adamw": 1.0, "adamax": 2.0, "rmsprop": 0.3, "sgd": 15.0}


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
class Course:
    """Examples and a starting point. Models of any recipe learn from chosen rows of it."""

    about: Manifest
    start: Start
    examples: Examples
    alive: Progress = unwatched
    """Called while features are worked out, which all folds then share."""

    def train(self, recipe: Recipe, rows: Array, seed: int, progress: Progress) -> Model:
        is_small = recipe.method == "small-cnn"
        architecture = {
            "side": CROP_PX,
            "backbone": {"kind": "grey"} if is_small else self.start.backbone,
            "decider": _DECIDERS.get(recipe.method, recipe.method),
        }
        credits = self.about.training_data + ([] if is_small else self.start.credits)
        update = {
            "architecture": architecture,
            "training_data": credits,
            "trained_on": [*self.start.trained_on],
        }
        model = untrained(self.about.model_copy(update=update), seed)
        network, rng = cast(CellNet, model.network), np.random.default_rng(seed)
        if not is_small:
            network.backbone.load_state_dict(self.start.weights)
        teach = self._teach_decider if _is_frozen(recipe) else self._teach_whole
        teach(network, recipe, rows, rng, progress)
        place(network.eval())
        return model

    def logits(self, model: Model, recipe: Recipe, rows: Array) -> Array:
        """What the model makes of rows that it did not learn from."""
        if _is_frozen(recipe):
            network = cast(CellNet, model.network)
            with torch.no_grad():
                votes = [
                    network.decider(copy[rows].to(model.device)) for copy in self._features[:2]
                ]
            return np.asarray(torch.stack(votes).mean(0).cpu(), float)
        crops = self.examples.crops[rows, _MIDDLE, _MIDDLE]
        return classify(for_inference(model), crops).logits

    def _teach_whole(
        self, network: CellNet, recipe: Recipe, rows: Array, rng: Generator, progress: Progress
    ) -> None:
        crops, chance = self.examples.crops, self._balance(rows)
        device = next(network.parameters()).device

        def next_loss() -> Tensor:
            chosen = rng.choice(rows, _BATCH, p=chance)
            varied = np.stack([self._vary(crops[row], rng) for row in chosen])
            batch = as_batch(varied, device)
            if steps < _MIXING_FROM_STEPS or self.about.multi_label:
                return self._loss(network(batch), chosen)
            # Mixup: blends of two cells keep a long run from learning doubtful labels by heart.
            own = float(rng.beta(0.3, 0.3))
            logits = network(own * batch + (1 - own) * batch.roll(1, 0))
            losses = self._loss(logits, chosen), self._loss(logits, np.roll(chosen, 1))
            return own * losses[0] + (1 - own) * losses[1]

        is_small = recipe.method == "small-cnn"
        steps = np.clip(_EPOCHS * len(rows) / _BATCH - 50, 150, _MOST_STEPS) * (
            3 if is_small else 1
        )
        # A few examples must not pull the shipped backbone far from what it has learned.
        usual = 3e-4 * (steps / 150) ** 0.5
        usual = 2e-3 if is_small else usual if self.start.backbone["kind"] == "crop" else 1e-4
        rate = recipe.rate or usual * _RATES[recipe.optimiser]
        fit(network, next_loss, round(steps * recipe.effort), rate, progress, recipe.optimiser)

    def _teach_decider(
        self, network: CellNet, recipe: Recipe, rows: Array, rng: Generator, progress: Progress
    ) -> None:
        features, decider = self._features, network.decider
        if isinstance(decider, Fitted):
            plain = quarters(features[:2, rows].flatten(0, 1)).numpy()
            decider.fit(plain, np.tile(self.examples.truth[rows], (2, 1)), int(rng.integers(2**31)))
            return
        chance, device = self._balance(rows), next(decider.parameters()).device

        def next_loss() -> Tensor:
            chosen = rng.choice(rows, 2 * _BATCH, p=chance)
            copies = rng.integers(len(features), size=len(chosen))
            return self._loss(decider(features[copies, chosen].to(device)), chosen)

        rate = recipe.rate or 1e-3 * _RATES[recipe.optimiser]
        steps = round(np.clip(len(rows) / 2, 300, _MOST_STEPS) * recipe.effort)
        fit(decider, next_loss, steps, rate, progress, recipe.optimiser)

    @cached_property
    def _features(self) -> Tensor:
        """Of each crop, its mirror image, and two varied copies, which only training draws on."""
        network = CellNet(1, CROP_PX, self.start.backbone, "average")
        network.backbone.load_state_dict(self.start.weights)
        device = next(place(network.eval()).parameters()).device

        def copies(rows: Any) -> Tensor:
            self.alive(0)
            crops, rng = self.examples.crops[rows], np.random.default_rng(rows[0])
            plain = crops[:, _MIDDLE, _MIDDLE]
            varied = [self._vary(crop, rng) for _ in range(2) for crop in crops]
            batch = as_batch(np.concatenate([plain, plain[:, ::-1], varied]), device)
            with torch.no_grad():
                maps = functional.adaptive_avg_pool2d(network.backbone(network.resized(batch)), 2)
            return maps.reshape(4, len(rows), *maps.shape[1:]).cpu()

        groups = batches(list(range(len(self.examples.crops))), 4)
        return torch.cat(list(in_parallel(copies, groups)), dim=1)

    def _balance(self, rows: Array) -> Array:
        """Single classes are drawn equally often. Rare ones among several are drawn more often."""
        truth = np.nan_to_num(self.examples.truth[rows])
        rarest = (truth / truth.mean(0).clip(1e-9)).max(1).clip(1)
        weight = np.sqrt(rarest) if self.about.multi_label else rarest
        return np.asarray(weight / weight.sum())

    def _loss(self, logits: Tensor, rows: Array) -> Tensor:
        wanted = torch.tensor(self.examples.truth[rows], dtype=torch.float32, device=logits.device)
        if not self.about.multi_label:
            return functional.cross_entropy(logits.float(), wanted, label_smoothing=0.05)
        is_known = (~wanted.isnan()).float()
        return functional.binary_cross_entropy_with_logits(
            logits.float(), 0.01 + 0.98 * wanted.nan_to_num(), is_known
        )

    def _vary(self, crop: Array, rng: Generator) -> Array:
        """Errors of alignment, another stain and another edge. The head's proportions are kept."""
        angle = rng.normal(0, 7) + 180 * (rng.random() < 0.06)
        if self.about.framing != "aligned":
            angle = rng.uniform(0, 360)
        middle = ((ROOMY_PX - 1) / 2,) * 2
        matrix: Array = cv2.getRotationMatrix2D(middle, angle, np.exp(rng.normal(0, 0.06)))
        matrix[:, 2] += rng.normal(0, 1.5, 2) - (ROOMY_PX - CROP_PX) / 2
        crop = cv2.warpAffine(crop, matrix, (CROP_PX, CROP_PX), borderValue=(BACKGROUND,) * 3)
        for _ in range(rng.choice(4, p=(0.55, 0.2, 0.15, 0.1))):  # the photograph ends here
            reach = self.about.object_px * rng.uniform(0.8, 1.6)
            beyond = np.array([[reach, -99], [reach, 99], [199, 99], [199, -99]])
            fill(crop, CROP_PX / 2 + turned(beyond, rng.uniform(0, 2 * np.pi)), (BACKGROUND,) * 3)
        return degrade(restain(cv2.flip(crop, 0) if rng.random() < 0.5 else crop, rng, 0.6), rng)


def _is_frozen(recipe: Recipe) -> bool:
    return recipe.method not in ("fine-tune", "small-cnn")
