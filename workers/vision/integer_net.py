"""A point detector quantised to 8-bit integers, for CPUs with VNNI instructions.

No calibration is needed: batch normalisation has recorded each channel's mean and deviation, and
the 256 steps cover `_RANGE_SDS` deviations. Each channel's step size is folded into the weights.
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

_RANGE_SDS = 18
_ZERO_POINT = 128
"""The byte that stands for zero in a value that can be negative."""
_Layer = Callable[[Tensor], Tensor]


class IntegerNet:
    """Approximates `network` on uint8 images of shape (image, row, column, channel)."""

    @torch.no_grad()
    def __init__(self, network: PointNet) -> None:
        stages = [_convolutions(stage) for stage in network.down]
        steps = {layer: _step(layer) for stage in stages for layer in stage}
        narrow, merge = _convolutions(network.narrow), _convolutions(network.merge)
        finer = [stage[-1] for stage in stages[-2::-1]]
        for coarse, fine in zip(narrow, finer, strict=False):  # tensors to be added share a step
            steps[coarse] = steps[fine] = torch.maximum(2 * steps[fine], _step(coarse, signed=True))

        step, zero = torch.full([stages[0][0].conv.in_channels], 1 / PER_UNIT), GREY
        self._down: list[list[_Layer]] = []
        for stage in stages:
            self._down.append([])
            for layer in stage:
                self._down[-1].append(_quantise(_folded(layer), step, zero, steps[layer]))
                step, zero = steps[layer], 0
        self._up: list[tuple[_Layer, _Layer]] = []
        for coarse, merged in zip(narrow, merge, strict=True):
            narrowing = _quantise(_folded(coarse), step, 0, steps[coarse], signed=True)
            step = _step(merged)
            merging = _quantise(_folded(merged), steps[coarse], _ZERO_POINT, step)
            self._up.append((narrowing, merging))
        self._head = _quantise(network.head, step, 0, None)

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
    return [layer for layer in module.modules() if isinstance(layer, Convolution)]


def _folded(layer: Convolution) -> nn.Conv2d:
    return fuse_conv_bn_eval(layer.conv, cast(nn.BatchNorm2d, layer.norm))


def _step(layer: Convolution, signed: bool = False) -> Tensor:
    """Return the quantisation step of each channel of the layer's output."""
    norm = cast(nn.BatchNorm2d, layer.norm)
    highest = (norm.bias.abs() if signed else norm.bias) + _RANGE_SDS * norm.weight.abs()
    return highest.clamp(min=1e-3) / (127 if signed else 255)


def _quantise(
    conv: nn.Conv2d, input_step: Tensor, zero: int, step: Tensor | None, signed: bool = False
) -> _Layer:
    """Quantise a convolution. Its output is in units of `step`, or float if that is None.

    An unsigned output is clipped at zero, which applies the layer's ReLU.
    """
    out = torch.ones(len(conv.weight)) if step is None else step
    weight = conv.weight * input_step[:, None, None] / out[:, None, None, None]
    scale = weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / 127
    quantised = (weight / scale[:, None, None, None]).round().to(torch.int8).contiguous()
    shape = list(conv.stride), list(conv.padding), [1, 1], 1
    shape_hint = [1, conv.in_channels, 64, 64]  # without it, some weights are repacked each call
    packed = torch.ops.onednn.qconv_prepack(quantised, scale, 1.0, zero, *shape, shape_hint)
    bias = cast(Tensor, conv.bias) / out + _ZERO_POINT * signed
    weights = packed, scale, torch.zeros(len(scale), dtype=torch.int32), bias
    result = 1.0, 0, torch.float32 if step is None else None, "none", list[float](), ""
    return lambda x: torch.ops.onednn.qconv_pointwise.default(
        x, 1.0, zero, *weights, *shape, *result
    )


def _add_enlarged(coarse: Tensor, fine: Tensor) -> Tensor:
    """Upsample `coarse` and add it to `fine` in place. OpenCV saturates where torch would wrap."""
    for small, large in zip(*(x.permute(0, 2, 3, 1).numpy() for x in (coarse, fine)), strict=True):
        cv2.add(
            large, cv2.resize(small, large.shape[1::-1], interpolation=cv2.INTER_NEAREST), large
        )
    return fine
