"""Time WSInfer with a ResNet-18 sliding window. It runs in WSInfer's own environment."""

import json
import subprocess
import sys
import time
from pathlib import Path

import torch
import torchvision

folder = Path(sys.argv[1])
network = torchvision.models.resnet18(num_classes=2).eval()
torch.jit.save(torch.jit.script(network), folder / "peer.pt")
config = {
    "spec_version": "1.0",
    "architecture": "resnet18",
    "num_classes": 2,
    "class_names": ["other", "follicle"],
    "patch_size_pixels": 64,
    "spacing_um_px": 0.75,
    "transform": [{"name": "Resize", "arguments": {"size": 64}}, {"name": "ToTensor"}],
}
(folder / "peer.json").write_text(json.dumps(config))
options = {
    "wsi-dir": folder / "one",
    "results-dir": folder / "peer",
    "model-path": folder / "peer.pt",
    "config": folder / "peer.json",
    "patch-overlap-ratio": 0.5,
    "batch-size": 64,
    "num-workers": 2,
}
start = time.perf_counter()
arguments = [f"--{name}={value}" for name, value in options.items()]
subprocess.run([Path(sys.executable).with_name("wsinfer"), "run", *arguments], check=True)
[scores] = (folder / "peer").glob("model-outputs-csv/*.csv")
print(len(scores.read_text().splitlines()) - 1, time.perf_counter() - start)
