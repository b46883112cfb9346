"""Save and load models: float16 weights in safetensors, with a manifest and no code."""

import hashlib
import json
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Self, cast

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from workers.core.errors import InputError
from workers.core.summary import ModelRecord
from workers.vision.cell_net import CellNet
from workers.vision.device import best_device, has_integer_products
from workers.vision.integer_net import IntegerNet
from workers.vision.manifest import Manifest
from workers.vision.migration import migrate
from workers.vision.networks import Convolution, MaskNet, PointNet


@dataclass(frozen=True)
class Model:
    manifest: Manifest
    network: nn.Module
    sha256: str = ""
    quantised: IntegerNet | None = None
    """A faster 8-bit copy of a detector, on CPUs that support it."""

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def for_species(self, species: str) -> Self:
        threshold = self.manifest.thresholds.get(species, self.manifest.threshold)
        return replace(self, manifest=self.manifest.model_copy(update={"threshold": threshold}))

    def record(self) -> ModelRecord:
        """What a result stores about the model that made it."""
        return ModelRecord(**self.manifest.model_dump(), sha256=self.sha256)


def build(manifest: Manifest) -> nn.Module:
    kind = {"PointNet": PointNet, "MaskNet": MaskNet, "CellNet": CellNet}[manifest.network]
    network: nn.Module = kind(classes=len(manifest.classes), **manifest.architecture)
    return network


def shipped(name: str) -> Path:
    return Path(__file__).with_name("models") / f"{name}.safetensors"


def save(model: Model, path: Path) -> None:
    weights = {
        name: (value.half() if value.is_floating_point() else value).cpu().contiguous()
        for name, value in model.network.state_dict().items()
    }
    save_file(weights, path, {"manifest": model.manifest.model_dump_json()})


@lru_cache(maxsize=8)
def load(path: Path, task: str) -> Model:
    """Load a model, ready for inference on the best device."""
    return for_inference(load_to_train(path, task))


def for_inference(model: Model) -> Model:
    """Return a frozen copy with batch normalisation folded into the convolutions."""
    network = deepcopy(model.network).eval().requires_grad_(False)
    can_quantise = type(network) is PointNet and has_integer_products(model.device)
    quantised = IntegerNet(cast(PointNet, network)) if can_quantise else None
    for layer in list(network.modules()):
        if isinstance(layer, Convolution):
            layer.fold()
    return replace(model, network=place(network), quantised=quantised)


def load_to_train(path: Path, task: str) -> Model:
    try:
        with safe_open(path, "pt") as file:
            metadata = json.loads((file.metadata() or {}).get("manifest", ""))
        metadata, weights = migrate(metadata, load_file(path))
        network = build(manifest := Manifest.model_validate(metadata))
        network.load_state_dict(weights)
    except (OSError, SafetensorError, ValueError, RuntimeError, TypeError, KeyError) as error:
        raise InputError(
            f"The model {path.name} is missing or is not a Gametrics model. "
            "Name a shipped model or a file written by `gametrics train`."
        ) from error
    if manifest.task != task:
        raise InputError(f"The model {path.name} is for {manifest.task}. Choose a {task} model.")
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return Model(manifest, place(network.eval()), digest)


def place(network: nn.Module) -> nn.Module:
    """Move a network to the best device, in the memory layout that convolves fastest."""
    network.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network
