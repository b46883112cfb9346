"""A model file: float16 weights in safetensors, with a manifest. Nothing in it is executed."""

import hashlib
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from tracker.errors import InputError
from workers.vision.device import best_device
from workers.vision.networks import Convolution, CropNet, PointNet


class Manifest(BaseModel):
    name: str
    task: Literal["follicles", "video-heads", "smear-heads", "morphology"]
    network: Literal["PointNet", "CropNet"]
    architecture: dict[str, Any] = {}
    classes: list[str]
    object_px: float
    """The size of a typical object in the pixels that the network sees."""
    threshold: float = 0.0
    thresholds: dict[str, float] = {}
    """For the species that need another than `threshold`."""
    counting_rule: Literal["nucleus", "nucleolus"] | None = None
    species: list[str] | None = None
    """The species that the model may be used on; None for any."""
    training_data: list[str]
    """Each source with its credit and licence."""
    trained_on: list[str] = []
    """The checksums of a lab's own inputs that it learned from, which must not score it."""
    scores: dict[str, dict[str, float]] = {}
    """Measured figures, by the data that they were measured on."""
    tested_on: str = "This model has not been tested."

    def build(self) -> nn.Module:
        network = PointNet if self.network == "PointNet" else CropNet
        return network(classes=len(self.classes), **self.architecture)


@dataclass(frozen=True)
class Model:
    manifest: Manifest
    network: nn.Module
    sha256: str = ""

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def for_species(self, species: str) -> Self:
        threshold = self.manifest.thresholds.get(species, self.manifest.threshold)
        return replace(self, manifest=self.manifest.model_copy(update={"threshold": threshold}))

    def record(self) -> dict[str, Any]:
        """What a result stores about the model that made it."""
        fields = {"name", "counting_rule", "tested_on"}
        return self.manifest.model_dump(include=fields, exclude_none=True) | {"sha256": self.sha256}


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
    for layer in list(network.modules()):
        if isinstance(layer, Convolution):
            layer.fold()
    return replace(model, network=place(network))


def load_to_train(path: Path, task: str) -> Model:
    try:
        with safe_open(path, "pt") as file:
            manifest = Manifest.model_validate_json((file.metadata() or {}).get("manifest", ""))
        network = manifest.build()
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, ValidationError, RuntimeError, TypeError) as error:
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
