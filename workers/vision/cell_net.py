"""The network that classifies cells: a backbone followed by a classifier head."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from workers.vision.backbones import BACKBONES, Backbone
from workers.vision.classifier_heads import CLASSIFIER_HEADS


class CellNet(nn.Module):
    """A classifier of square crops that are `side` pixels wide."""

    def __init__(
        self, classes: int, side: int, backbone: dict[str, Any], classifier_head: str
    ) -> None:
        super().__init__()
        settings = {key: value for key, value in backbone.items() if key != "kind"}
        self.side = side
        self.backbone: Backbone = BACKBONES[backbone["kind"]](**settings)
        head_type = CLASSIFIER_HEADS[classifier_head]
        self.classifier_head: nn.Module = head_type(self.backbone.channels, classes)

    def resized(self, crops: Tensor) -> Tensor:
        return functional.interpolate(crops, self.backbone.side, mode="bilinear")

    def forward(self, crops: Tensor) -> Tensor:
        result: Tensor = self.classifier_head(self.backbone(self.resized(crops)))
        return result

    def explain(self, crops: Tensor, multi_label: bool) -> tuple[Tensor, Tensor]:
        """Return the logits, and a heatmap for the top class: attention, or else Grad-CAM.

        Both are averaged over each crop and its mirror image.
        """
        with torch.no_grad():
            inputs = self.resized(crops)
            maps, heat = self.backbone.with_attention(torch.cat([inputs, inputs.flip(2)]))
        with torch.enable_grad():
            logits = self.classifier_head(maps.requires_grad_()).unflatten(0, (2, -1)).mean(0)
            top = logits.amax(1)
            margin = top.abs() if multi_label else top - logits.mean(1)
            [gradient] = torch.autograd.grad(margin.sum(), maps)
        if heat is None:
            support = (maps.detach() * gradient.mean((2, 3), True)).sum(1, True)
            # If all evidence is against the class, show the places where it is weakest.
            heat = (support - support.mean((2, 3), True).clamp(max=0)).relu()
        heat = (heat[: len(crops)] + heat[len(crops) :].flip(2))[:, 0]
        heat -= heat.amin((1, 2), True)
        return logits.detach(), heat / heat.amax((1, 2), True).clamp(min=1e-12)
