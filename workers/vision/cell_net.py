"""A classifier of crops: a backbone that finds features, and a decider."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from workers.vision.backbones import BACKBONES, Backbone
from workers.vision.deciders import DECIDERS


class CellNet(nn.Module):
    """Takes crops of `side` pixels."""

    def __init__(self, classes: int, side: int, backbone: dict[str, Any], decider: str) -> None:
        super().__init__()
        settings = {key: value for key, value in backbone.items() if key != "kind"}
        self.side = side
        self.backbone: Backbone = BACKBONES[backbone["kind"]](**settings)
        self.decider: nn.Module = DECIDERS[decider](self.backbone.channels, classes)

    def resized(self, crops: Tensor) -> Tensor:
        return functional.interpolate(crops, self.backbone.side, mode="bilinear")

    def forward(self, crops: Tensor) -> Tensor:
        result: Tensor = self.decider(self.backbone(self.resized(crops)))
        return result

    def explain(self, crops: Tensor, is_multi: bool) -> tuple[Tensor, Tensor]:
        """Logits, and a map of what drove the strongest: attention, or else Grad-CAM.

        Both are averaged over each crop and its mirror image.
        """
        with torch.no_grad():
            seen = self.resized(crops)
            maps, heat = self.backbone.look(torch.cat([seen, seen.flip(2)]))
        with torch.enable_grad():
            logits = self.decider(maps.requires_grad_()).unflatten(0, (2, -1)).mean(0)
            top = logits.amax(1)
            decided = top.abs() if is_multi else top - logits.mean(1)
            [slope] = torch.autograd.grad(decided.sum(), maps)
        if heat is None:
            support = (maps.detach() * slope.mean((2, 3), True)).sum(1, True)
            # Where nothing speaks for the class, what speaks least against it is shown.
            heat = (support - support.mean((2, 3), True).clamp(max=0)).relu()
        heat = (heat[: len(crops)] + heat[len(crops) :].flip(2))[:, 0]
        heat -= heat.amin((1, 2), True)
        return logits.detach(), heat / heat.amax((1, 2), True).clamp(min=1e-12)
