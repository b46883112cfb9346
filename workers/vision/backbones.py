"""Networks that turn a crop into a map of features."""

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
IMAGENET = {"mean": [0.485, 0.456, 0.406], "spread": [0.229, 0.224, 0.225]}


class Backbone(nn.Module):
    side: int
    channels: int

    def look(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """The features and, from a transformer, where its attention went."""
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
    """A small network for grey crops, which learns from nothing but its labels."""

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
    """Its five convolutions, under the names that torchvision gives their weights."""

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
        result: Tensor = self.features(_renormalised(x, **IMAGENET))
        return result


class HubNet(Backbone):
    """A model of the `transformers` library, built from its configuration. No code is fetched."""

    def __init__(self, config: dict[str, Any], mean: list[float], spread: list[float]) -> None:
        super().__init__()
        if config.get("model_type") not in HUB_FAMILIES:
            raise InputError(f"The backbone is none of {', '.join(HUB_FAMILIES)}. Name another.")
        transformers = optional("transformers")
        built = transformers.AutoConfig.for_model(**config)
        self.model = transformers.AutoModel.from_config(built, attn_implementation="eager").float()
        self.mean, self.spread = mean, spread
        self.side = 224 if built.model_type == "dinov2" else config.get("image_size", 224)
        self.channels = config.get("hidden_sizes", [config.get("hidden_size")])[-1]
        self.is_convolutional = built.model_type in ("resnet", "convnext")

    def forward(self, x: Tensor) -> Tensor:
        found: Tensor = self.model(_renormalised(x, self.mean, self.spread)).last_hidden_state
        return found if self.is_convolutional else _as_map(found.transpose(1, 2))

    def look(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """Attention is rolled out through the layers that see the whole crop at once."""
        if self.is_convolutional:
            return self(x), None
        found = self.model(_renormalised(x, self.mean, self.spread), output_attentions=True)
        last = found.attentions[-1]
        share = last.new_ones(len(x), 1, last.shape[-1])
        for layer in reversed(found.attentions):
            if layer.shape == last.shape and len(layer) == len(x):
                share = (share + share @ layer.mean(1)) / 2
        return _as_map(found.last_hidden_state.transpose(1, 2)), _as_map(share)


BACKBONES = {"crop": CropNet, "grey": GreyNet, "alexnet": AlexNet, "hub": HubNet}


def optional(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError("This needs the train extra: `pip install 'gametrics[train]'`.") from error


def _as_map(tokens: Tensor) -> Tensor:
    """The last axis as a square, without the class tokens that come before the patches."""
    side = int(tokens.shape[-1] ** 0.5)
    return tokens[..., -(side**2) :].reshape(*tokens.shape[:-1], side, side)


def _renormalised(x: Tensor, mean: list[float], spread: list[float]) -> Tensor:
    light = (x * 64 + 128) / 255
    return (light - x.new_tensor(mean)[:, None, None]) / x.new_tensor(spread)[:, None, None]
