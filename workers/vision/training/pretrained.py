"""Load the pretrained backbone that the training of a classifier starts from."""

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
from workers.vision.backbones import HUB_FAMILIES, IMAGENET, AlexNet, import_optional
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
class Pretrained:
    backbone: dict[str, Any]
    """The backbone's entry in a manifest's `architecture`."""
    weights: dict[str, Tensor]
    credits: list[str]
    trained_on: Sequence[str] = ()


@lru_cache(maxsize=1)
def load_pretrained(backbone: str | Path) -> Pretrained:
    """Load `shipped`, a hub model by name or folder, or a file of AlexNet's weights."""
    if backbone == "shipped":
        return backbone_of(model_files.shipped("cell-backbone"))
    if isinstance(backbone, Path) and backbone.is_file():
        return _alexnet(backbone)
    try:
        return _hub_model(backbone if isinstance(backbone, Path) else _fetch(backbone), backbone)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The backbone {backbone} could not be fetched, or has no safetensors weights. "
            "Check its name, or name a folder that holds it."
        ) from error


def backbone_of(path: Path) -> Pretrained:
    """Load the backbone of a Gametrics classifier."""
    model = model_files.load_to_train(path, "morphology")
    weights, manifest = cast(CellNet, model.network).backbone.state_dict(), model.manifest
    backbone = manifest.architecture["backbone"]
    return Pretrained(backbone, weights, manifest.training_data, manifest.trained_on)


def imagenet_resnet() -> Pretrained:
    weights = {}
    for name, value in load_file(_fetch(RESNET) / "model.safetensors").items():
        if block := re.fullmatch(r"layer([123])\.(\d)\.(.+)\.(\w+)", name):
            stage, index, layer, kind = block.groups()
            weights[f"blocks.{2 * int(stage) - 2 + int(index)}.{_LAYERS[layer]}.{kind}"] = value
        elif stem := re.fullmatch(r"(conv|bn)1\.(\w+)", name):
            weights[f"stem.{stem[1].replace('bn', 'norm')}.{stem[2]}"] = value
    return Pretrained({"kind": "crop"}, weights, [f"ImageNet weights: {RESNET}; Apache-2.0"])


def _fetch(name: str) -> Path:
    patterns = ["config.json", "preprocessor_config.json", "model*.safetensors*"]
    import_optional("huggingface_hub.utils").disable_progress_bars()
    return Path(import_optional("huggingface_hub").snapshot_download(name, allow_patterns=patterns))


def _hub_model(folder: Path, name: str | Path) -> Pretrained:
    if json.loads((folder / "config.json").read_bytes()).get("model_type") not in HUB_FAMILIES:
        raise InputError(f"The backbone {name} must be one of: {', '.join(HUB_FAMILIES)}.")
    transformers = import_optional("transformers")
    transformers.logging.set_verbosity_error()  # it lists the unused weights of the old classes
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(folder, use_safetensors=True)
    config = model.config.to_dict()
    for unused in ("id2label", "label2id", "_name_or_path"):
        config.pop(unused, None)
    preprocessor = folder / "preprocessor_config.json"
    normalisation = json.loads(preprocessor.read_bytes()) if preprocessor.exists() else {}
    backbone = {
        "kind": "hub",
        "config": config,
        "mean": normalisation.get("image_mean", IMAGENET["mean"]),
        "std": normalisation.get("image_std", IMAGENET["std"]),
    }
    weights = {f"model.{key}": value for key, value in model.state_dict().items()}
    credit = f"Backbone: {name.name if isinstance(name, Path) else name}"
    return Pretrained(backbone, weights, [credit])


def _alexnet(path: Path) -> Pretrained:
    try:
        weights = {k: v for k, v in load_file(path).items() if k.startswith("features.")}
        AlexNet().load_state_dict(weights)
    except (SafetensorError, RuntimeError) as error:
        raise InputError(
            f"{path.name} does not hold AlexNet's weights as safetensors. A .pth file is a pickle, "
            "which can run code: convert it as docs/training.md shows."
        ) from error
    return Pretrained({"kind": "alexnet"}, weights, [f"AlexNet weights: {path.name}"])
