"""Backbones: networks that turn a square crop of `side` pixels into feature maps."""

from importlib import import_module
from itertools import pairwise
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from workers.core.errors import InputError
from workers.vision.networks import Convolution

HUB_FAMILIES = ("vit", "deit", "beit", "dinov2", "swin", "resnet", "convnext")
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


class Backbone(nn.Module):
    side: int
    channels: int

    def with_attention(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the feature maps and, for a transformer, its attention map."""
        return self(x), None


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.first = Convolution(inputs, outputs, stride)
        self.second = Convolution(outputs, outputs)
        self.shortcut = nn.Identity() if stride == 1 else Convolution(inputs, outputs, stride, 1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.second(torch.relu(self.first(x))) + self.shortcut(x))


class CropNet(Backbone):
    """ResNet-18 without its last stage, which a 64 px crop is too small to use."""

    side, channels = 64, 256

    def __init__(self) -> None:
        super().__init__()
        self.stem = Convolution(3, 64, 2, 7)
        widths = pairwise([64, 64, 64, 128, 128, 256, 256])
        self.blocks = nn.Sequential(*(_Residual(before, width) for before, width in widths))

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.blocks(functional.max_pool2d(torch.relu(self.stem(x)), 3, 2, 1))
        return result


class GreyNet(Backbone):
    """A small network for grey crops, trained from scratch."""

    side, channels = 80, 96

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, width in pairwise([1, 16, 32, 64, 96]):
            layers += [Convolution(before, width), nn.MaxPool2d(2), nn.ReLU()]
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.layers(x.mean(1, keepdim=True))
        return result


class AlexNet(Backbone):
    """AlexNet's five convolutions, with the weight names that torchvision uses."""

    side, channels = 224, 256

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        shapes = [(64, 11, 4, 2), (192, 5, 1, 2), (384, 3, 1, 1), (256, 3, 1, 1), (256, 3, 1, 1)]
        for index, (before, shape) in enumerate(zip((3, 64, 192, 384, 256), shapes, strict=True)):
            layers += [nn.Conv2d(before, *shape), nn.ReLU()]
            layers += [nn.MaxPool2d(3, 2)] if index in (0, 1, 4) else []
        self.features = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.features(_renormalise(x, **IMAGENET))
        return result


class HubNet(Backbone):
    """A model of the `transformers` library, built from its configuration. No code is fetched."""

    def __init__(self, config: dict[str, Any], mean: list[float], std: list[float]) -> None:
        super().__init__()
        if config.get("model_type") not in HUB_FAMILIES:
            raise InputError(f"The backbone must be one of these kinds: {', '.join(HUB_FAMILIES)}.")
        transformers = import_optional("transformers")
        hub_config = transformers.AutoConfig.for_model(**config)
        model = transformers.AutoModel.from_config(hub_config, attn_implementation="eager")
        self.model = model.float()
        self.mean, self.std = mean, std
        self.side = 224 if hub_config.model_type == "dinov2" else config.get("image_size", 224)
        self.channels = config.get("hidden_sizes", [config.get("hidden_size")])[-1]
        self.is_convolutional = hub_config.model_type in ("resnet", "convnext")

    def forward(self, x: Tensor) -> Tensor:
        hidden: Tensor = self.model(_renormalise(x, self.mean, self.std)).last_hidden_state
        return hidden if self.is_convolutional else _token_grid(hidden.transpose(1, 2))

    def with_attention(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """Use attention rollout, over the layers that attend to the whole crop."""
        if self.is_convolutional:
            return self(x), None
        output = self.model(_renormalise(x, self.mean, self.std), output_attentions=True)
        last = output.attentions[-1]
        rollout = last.new_ones(len(x), 1, last.shape[-1])
        for layer in reversed(output.attentions):
            if layer.shape == last.shape and len(layer) == len(x):
                rollout = (rollout + rollout @ layer.mean(1)) / 2
        return _token_grid(output.last_hidden_state.transpose(1, 2)), _token_grid(rollout)


BACKBONES = {"crop": CropNet, "grey": GreyNet, "alexnet": AlexNet, "hub": HubNet}


def import_optional(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError("This needs the train extra: `pip install 'gametrics[train]'`.") from error


def _token_grid(tokens: Tensor) -> Tensor:
    """Reshape the last axis to a square of patches, dropping the leading class tokens."""
    side = int(tokens.shape[-1] ** 0.5)
    return tokens[..., -(side**2) :].reshape(*tokens.shape[:-1], side, side)


def _renormalise(x: Tensor, mean: list[float], std: list[float]) -> Tensor:
    rgb = (x * 64 + 128) / 255
    return (rgb - x.new_tensor(mean)[:, None, None]) / x.new_tensor(std)[:, None, None]
