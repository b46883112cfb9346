"""Fully convolutional networks: PointNet finds centre points, and MaskNet segments parts."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from workers.core.types import Array

# PointNet's output channels.
HEAT, OFFSET, LOG_SIZE, CLASSES = 0, slice(1, 3), 3, slice(4, None)
GREY, PER_UNIT = 128, 64
"""A network's input is a pixel's distance from mid-grey, in units of this many levels."""


class Convolution(nn.Module):
    """A convolution with batch normalisation, which `fold` merges for inference."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.norm(self.conv(x))
        return result

    def fold(self) -> None:
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv, self.norm = fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(Convolution(inputs, outputs, stride), nn.ReLU(inplace=True))


class PointNet(nn.Module):
    """A fully convolutional centre-point detector.

    Stage n halves the resolution, has `widths[n]` channels and then `depths[n]` more layers. The
    coarse stages, which are cheap, give context. They are added back up to `stride`, where each
    cell holds a centre's logit, its offset in cells, the log of its size in pixels, and class
    logits.
    """

    def __init__(
        self, channels: int, widths: Sequence[int], depths: Sequence[int], stride: int, classes: int
    ) -> None:
        super().__init__()
        self.stride = stride
        self.multiple: int = 2 ** len(widths)
        self.down = nn.ModuleList(
            nn.Sequential(_layer(before, width, 2), *(_layer(width, width) for _ in range(depth)))
            for (before, width), depth in zip(pairwise([channels, *widths]), depths, strict=True)
        )
        upward = list(pairwise(reversed(widths[stride.bit_length() - 2 :])))
        self.narrow = nn.ModuleList(Convolution(coarse, fine, kernel=1) for coarse, fine in upward)
        self.merge = nn.ModuleList(_layer(fine, fine) for _, fine in upward)
        self.head = nn.Conv2d(upward[-1][1], 4 + classes, 1)
        # Start from "nothing here" and a size of 20 px, so that the first steps are not wasted.
        self.head.bias = nn.Parameter(torch.tensor([-4.0, 0, 0, 3, *[0] * classes]))

    def add_classes(self, count: int) -> None:
        weight, bias = self.head.weight.data, cast(Tensor, self.head.bias).data
        self.head.weight = nn.Parameter(
            torch.cat([weight, weight.new_zeros(count, *weight.shape[1:])])
        )
        self.head.bias = nn.Parameter(torch.cat([bias, bias.new_zeros(count)]))

    def forward(self, x: Tensor) -> Tensor:
        stages = []
        for stage in self.down:
            x = stage(x)
            stages.append(x)
        for narrow, merge, finer in zip(self.narrow, self.merge, stages[-2::-1], strict=False):
            x = merge(functional.interpolate(narrow(x), scale_factor=2) + finer)
        with torch.autocast(x.device.type, enabled=False):  # offsets need more than 8 bits
            result: Tensor = self.head(x.float())
        return result


class MaskNet(PointNet):
    """A PointNet whose output is only a logit for each class in each cell."""

    def __init__(
        self, channels: int, widths: Sequence[int], depths: Sequence[int], stride: int, classes: int
    ) -> None:
        super().__init__(channels, widths, depths, stride, classes)
        self.head = nn.Conv2d(self.head.in_channels, classes, 1)


def as_batch(images: Array, device: torch.device) -> Tensor:
    """Turn (image, row, column, channel) values of 0-255 into a network's channels-last input."""
    batch = torch.from_numpy(np.require(images, requirements=("C", "W")))
    if device.type == "cuda":  # the copy then overlaps other threads' decoding
        batch = batch.pin_memory().to(device, non_blocking=True)
    return batch.permute(0, 3, 1, 2).to(torch.float32, copy=True).sub_(GREY).div_(PER_UNIT)
