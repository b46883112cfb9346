"""A model file: float16 weights in safetensors, with a manifest. Nothing in it is executed."""

import hashlib
import json
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, cast

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from workers.core.errors import InputError
from workers.core.summary import ModelRecord
from workers.vision.cell_net import CellNet
from workers.vision.device import best_device, has_integer_products
from workers.vision.integer_net import IntegerNet
from workers.vision.manifest import Manifest
from workers.vision.networks import Convolution, MaskNet, PointNet


@dataclass(frozen=True)
class Model:
    manifest: Manifest
    network: nn.Module
    sha256: str = ""
    in_integers: IntegerNet | None = None
    """A detector's quicker, rougher twin, on hardware that suits it."""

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
    """The model in `path`, ready for inference on the best device."""
    return for_inference(load_to_train(path, task))


def for_inference(model: Model) -> Model:
    network = deepcopy(model.network).eval().requires_grad_(False)
    is_quicker = type(network) is PointNet and has_integer_products(model.device)
    twin = IntegerNet(cast(PointNet, network)) if is_quicker else None
    for layer in list(network.modules()):
        if isinstance(layer, Convolution):
            layer.fold()
    return replace(model, network=place(network), in_integers=twin)


def load_to_train(path: Path, task: str) -> Model:
    try:
        with safe_open(path, "pt") as file:
            stated = json.loads((file.metadata() or {}).get("manifest", ""))
        stated, weights = _migrated(stated, load_file(path))
        network = build(manifest := Manifest.model_validate(stated))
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


def _migrated(
    manifest: dict[str, Any], weights: dict[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Version 0.1 stored a classifier as one bare network."""
    if manifest["network"] != "CropNet":
        return manifest, weights
    architecture = {"side": 64, "backbone": {"kind": "crop"}, "decider": "average"}
    return manifest | {"network": "CellNet", "architecture": architecture}, {
        f"backbone.{name}".replace("backbone.head", "decider"): value
        for name, value in weights.items()
    }


def place(network: nn.Module) -> nn.Module:
    """Move a network to the best device, in the memory layout that convolves fastest."""
    network.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network
