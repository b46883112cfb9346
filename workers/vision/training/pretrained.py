"""The weights that a classifier starts from."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from workers.core.errors import InputError
from workers.vision import model_files
from workers.vision.backbones import HUB_FAMILIES, IMAGENET, AlexNet, optional
from workers.vision.cell_net import CellNet

RESNET = "timm/resnet18.a1_in1k"
_LAYERS = {
    "conv1": "first.conv",
    "bn1": "first.norm",
    "conv2": "second.conv",
    "bn2": "second.norm",
    "downsample.0": "shortcut.conv",
    "downsample.1": "shortcut.norm",
}


@dataclass(frozen=True, eq=False)
class Start:
    backbone: dict[str, Any]
    """What a manifest says of it."""
    weights: dict[str, Tensor]
    credits: list[str]
    trained_on: Sequence[str] = ()


@lru_cache(maxsize=1)
def start_for(backbone: str | Path) -> Start:
    """`shipped`, a hub model's name, a folder that holds such a model, or AlexNet's weights."""
    if backbone == "shipped":
        return start_from(model_files.shipped("cell-backbone"))
    if isinstance(backbone, Path) and backbone.is_file():
        return _alexnet(backbone)
    try:
        return _hub_model(backbone if isinstance(backbone, Path) else _fetch(backbone), backbone)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The backbone {backbone} could not be fetched, or has no safetensors weights. "
            "Check its name, or name a folder that holds it."
        ) from error


def start_from(path: Path) -> Start:
    """The backbone of a Gametrics classifier."""
    model = model_files.load_to_train(path, "morphology")
    weights, about = cast(CellNet, model.network).backbone.state_dict(), model.manifest
    return Start(about.architecture["backbone"], weights, about.training_data, about.trained_on)


def imagenet_resnet() -> Start:
    weights = {}
    for name, value in load_file(_fetch(RESNET) / "model.safetensors").items():
        if block := re.fullmatch(r"layer([123])\.(\d)\.(.+)\.(\w+)", name):
            stage, index, layer, kind = block.groups()
            weights[f"blocks.{2 * int(stage) - 2 + int(index)}.{_LAYERS[layer]}.{kind}"] = value
        elif stem := re.fullmatch(r"(conv|bn)1\.(\w+)", name):
            weights[f"stem.{stem[1].replace('bn', 'norm')}.{stem[2]}"] = value
    return Start({"kind": "crop"}, weights, [f"ImageNet weights: {RESNET}; Apache-2.0"])


def _fetch(name: str) -> Path:
    patterns = ["config.json", "preprocessor_config.json", "model*.safetensors*"]
    optional("huggingface_hub.utils").disable_progress_bars()
    return Path(optional("huggingface_hub").snapshot_download(name, allow_patterns=patterns))


def _hub_model(folder: Path, name: str | Path) -> Start:
    if json.loads((folder / "config.json").read_bytes()).get("model_type") not in HUB_FAMILIES:
        raise InputError(f"The backbone {name} is none of {', '.join(HUB_FAMILIES)}. Name another.")
    transformers = optional("transformers")
    transformers.logging.set_verbosity_error()  # it lists the unused weights of the old classes
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(folder, use_safetensors=True)
    config = model.config.to_dict()
    for unused in ("id2label", "label2id", "_name_or_path"):
        config.pop(unused, None)
    light = folder / "preprocessor_config.json"
    stated = json.loads(light.read_bytes()) if light.exists() else {}
    backbone = {
        "kind": "hub",
        "config": config,
        "mean": stated.get("image_mean", IMAGENET["mean"]),
        "spread": stated.get("image_std", IMAGENET["spread"]),
    }
    weights = {f"model.{key}": value for key, value in model.state_dict().items()}
    return Start(backbone, weights, [f"Backbone: {name.name if isinstance(name, Path) else name}"])


def _alexnet(path: Path) -> Start:
    try:
        weights = {k: v for k, v in load_file(path).items() if k.startswith("features.")}
        AlexNet().load_state_dict(weights)
    except (SafetensorError, RuntimeError) as error:
        raise InputError(
            f"{path.name} does not hold AlexNet's weights as safetensors. A .pth file is a pickle, "
            "which can run code: convert it as docs/training.md shows."
        ) from error
    return Start({"kind": "alexnet"}, weights, [f"AlexNet weights: {path.name}"])
