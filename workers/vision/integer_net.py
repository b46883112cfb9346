"""A point detector in 8-bit integers, for CPUs that multiply those four at a time.

No calibration is needed. Batch normalisation has recorded each channel's mean and spread, and the
256 steps cover `_REACH` standard deviations. Each channel's step is folded into the weights.
"""

from collections.abc import Callable
from typing import cast

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from workers.core.types import Array
from workers.vision.networks import GREY, PER_UNIT, Convolution, PointNet

_REACH = 18
_SIGNED = 128
"""What stands for zero in a value that can be negative."""
_Layer = Callable[[Tensor], Tensor]


class IntegerNet:
    """Gives what `network` gives, from (image, row, column, channel) bytes."""

    @torch.no_grad()
    def __init__(self, network: PointNet) -> None:
        stages = [_convolutions(stage) for stage in network.down]
        steps = {layer: _step(layer) for stage in stages for layer in stage}
        narrow, merge = _convolutions(network.narrow), _convolutions(network.merge)
        finer = [stage[-1] for stage in stages[-2::-1]]
        for coarse, fine in zip(narrow, finer, strict=False):  # what is added must share its step
            steps[coarse] = steps[fine] = torch.maximum(2 * steps[fine], _step(coarse, signed=True))

        step, zero = torch.full([stages[0][0].conv.in_channels], 1 / PER_UNIT), GREY
        self._down: list[list[_Layer]] = []
        for stage in stages:
            self._down.append([])
            for layer in stage:
                self._down[-1].append(_integer(_folded(layer), step, zero, steps[layer]))
                step, zero = steps[layer], 0
        self._up: list[tuple[_Layer, _Layer]] = []
        for coarse, merged in zip(narrow, merge, strict=True):
            narrowing = _integer(_folded(coarse), step, 0, steps[coarse], signed=True)
            step = _step(merged)
            self._up.append((narrowing, _integer(_folded(merged), steps[coarse], _SIGNED, step)))
        self._head = _integer(network.head, step, 0, None)

    def __call__(self, images: Array) -> Array:
        x = torch.from_numpy(np.require(images, requirements=("C", "W"))).permute(0, 3, 1, 2)
        stages = []
        for stage in self._down:
            for layer in stage:
                x = layer(x)
            stages.append(x)
        for (narrow, merge), finer in zip(self._up, stages[-2::-1], strict=False):
            x = merge(_add_enlarged(narrow(x), finer))
        return self._head(x).numpy()


def _convolutions(module: nn.Module) -> list[Convolution]:
    return [each for each in module.modules() if isinstance(each, Convolution)]


def _folded(layer: Convolution) -> nn.Conv2d:
    return fuse_conv_bn_eval(layer.conv, cast(nn.BatchNorm2d, layer.norm))


def _step(layer: Convolution, signed: bool = False) -> Tensor:
    """What one step is worth in each channel of the layer's output."""
    norm = cast(nn.BatchNorm2d, layer.norm)
    highest = (norm.bias.abs() if signed else norm.bias) + _REACH * norm.weight.abs()
    return highest.clamp(min=1e-3) / (127 if signed else 255)


def _integer(
    conv: nn.Conv2d, given: Tensor, zero: int, step: Tensor | None, signed: bool = False
) -> _Layer:
    """The convolution from steps of `given` to steps of `step`, or to floats.

    An output that is not signed ends at zero, which is the layer's ReLU.
    """
    out = torch.ones(len(conv.weight)) if step is None else step
    weight = conv.weight * given[:, None, None] / out[:, None, None, None]
    scale = weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / 127
    whole = (weight / scale[:, None, None, None]).round().to(torch.int8).contiguous()
    shape = list(conv.stride), list(conv.padding), [1, 1], 1
    usual = [1, conv.in_channels, 64, 64]  # with no size, some weights are laid out again each call
    packed = torch.ops.onednn.qconv_prepack(whole, scale, 1.0, zero, *shape, usual)
    bias = cast(Tensor, conv.bias) / out + _SIGNED * signed
    weights = packed, scale, torch.zeros(len(scale), dtype=torch.int32), bias
    result = 1.0, 0, torch.float32 if step is None else None, "none", list[float](), ""
    return lambda x: torch.ops.onednn.qconv_pointwise.default(
        x, 1.0, zero, *weights, *shape, *result
    )


def _add_enlarged(coarse: Tensor, fine: Tensor) -> Tensor:
    """Add to `fine` in place. OpenCV stops at 255, where torch would wrap round."""
    for small, large in zip(*(x.permute(0, 2, 3, 1).numpy() for x in (coarse, fine)), strict=True):
        cv2.add(
            large, cv2.resize(small, large.shape[1::-1], interpolation=cv2.INTER_NEAREST), large
        )
    return fine
