"""Bring the model files of earlier releases up to the current names, as they are loaded."""

from typing import Any

from torch import Tensor

_RENAMED = {
    "decider": "classifier_head",
    "spread": "std",
    "onward": "child_nodes",
    "asks": "split_features",
    "limits": "thresholds",
    "shares": "leaf_values",
    "leaning": "importances",
}
"""The names that releases up to 0.3.0 used for a classifier's settings and its head's tensors."""


def migrate(
    manifest: dict[str, Any], weights: dict[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return the manifest and weights in the current form. A current file is left as it is."""
    if manifest["network"] == "CropNet":  # 0.1.0 stored a backbone with a linear head inside it
        architecture = {"side": 64, "backbone": {"kind": "crop"}, "decider": "average"}
        manifest = manifest | {"network": "CellNet", "architecture": architecture}
        weights = {f"backbone.{k}".replace("backbone.head", "decider"): weights[k] for k in weights}
    if "decider" not in manifest.get("architecture", {}):
        return manifest, weights
    architecture = _renamed(manifest["architecture"])
    architecture["backbone"] = _renamed(architecture["backbone"])
    return manifest | {"architecture": architecture}, _renamed(weights)


def _renamed(values: Any) -> dict[str, Any]:
    return {".".join(_RENAMED.get(n, n) for n in key.split(".")): values[key] for key in values}
