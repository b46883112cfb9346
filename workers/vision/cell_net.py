"""A classifier of crops: networks that each see one view, and a vote from measured shape."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from workers.vision.backbones import BACKBONES, Backbone
from workers.vision.deciders import DECIDERS, Logistic

HEAT_CELLS = 12


class Member(nn.Module):
    """Sees the middle `span` pixels of a crop."""

    def __init__(self, classes: int, span: int, backbone: dict[str, Any], decider: str) -> None:
        super().__init__()
        settings = {key: value for key, value in backbone.items() if key != "kind"}
        self.span = span
        self.backbone: Backbone = BACKBONES[backbone["kind"]](**settings)
        self.decider: nn.Module = DECIDERS[decider](self.backbone.channels, classes)

    def view(self, crops: Tensor) -> Tensor:
        margin = (crops.shape[-1] - self.span) // 2
        seen = crops[..., margin : margin + self.span, margin : margin + self.span]
        if self.span == self.backbone.side:
            return seen
        return functional.interpolate(seen, self.backbone.side, mode="bilinear")

    def forward(self, crops: Tensor) -> Tensor:
        result: Tensor = self.decider(self.backbone(self.view(crops)))
        return result


class CellNet(nn.Module):
    """Takes crops of `side` pixels. Each is judged together with its mirror image."""

    def __init__(
        self, classes: int, side: int, members: Sequence[dict[str, Any]], shape_weight: float = 0
    ) -> None:
        super().__init__()
        self.side, self.shape_weight = side, shape_weight
        self.networks = nn.ModuleList(Member(classes, **member) for member in members)
        self.by_shape = Logistic() if shape_weight else None

    @property
    def members(self) -> list[Member]:
        return cast(list[Member], list(self.networks))

    def explain(self, crops: Tensor, shapes: Tensor, is_multi: bool) -> tuple[Tensor, Tensor]:
        """Logits, and a map of what drove the strongest: attention, or else Grad-CAM."""
        both = torch.cat([crops, crops.flip(2)])
        with torch.no_grad():
            looks = [member.backbone.look(member.view(both)) for member in self.members]
        with torch.enable_grad():
            maps = [features.float().requires_grad_() for features, _ in looks]
            votes = [member.decider(seen) for member, seen in zip(self.members, maps, strict=True)]
            logits = torch.stack(votes).reshape(-1, len(crops), votes[0].shape[1]).mean(0)
            if self.by_shape is not None:
                logits = logits + self.shape_weight * self.by_shape(shapes)
            top = logits.amax(1)
            decided = top.abs() if is_multi else top - logits.mean(1)
            slopes = torch.autograd.grad(decided.sum(), maps)
        heat = crops.new_zeros(len(both), 1, HEAT_CELLS, HEAT_CELLS)
        for member, seen, slope, (_, attention) in zip(
            self.members, maps, slopes, looks, strict=True
        ):
            if attention is None:
                support = (seen.detach() * slope.mean((2, 3), True)).sum(1, True)
                # Where nothing speaks for the class, what speaks least against it is shown.
                attention = (support - support.mean((2, 3), True).clamp(max=0)).relu()
            margin = round(HEAT_CELLS * (1 - member.span / self.side) / 2)
            inner = functional.interpolate(attention, HEAT_CELLS - 2 * margin, mode="bilinear")
            heat += functional.pad(inner, (margin,) * 4)
        heat = (heat[: len(crops)] + heat[len(crops) :].flip(2))[:, 0]
        heat -= heat.amin((1, 2), True)
        return logits.detach(), heat / heat.amax((1, 2), True).clamp(min=1e-12)
