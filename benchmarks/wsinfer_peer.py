"""Time WSInfer with a ResNet-18 sliding window. It runs in WSInfer's own environment."""

import sys
import time
from pathlib import Path

import torch
import torchvision
from wsinfer.modellib.models import LocalModelTorchScript
from wsinfer.modellib.run_inference import run_inference
from wsinfer.patchlib import segment_and_patch_directory_of_slides
from wsinfer_zoo.client import ModelConfiguration

folder = Path(sys.argv[1])
torch.set_num_threads(int(sys.argv[2]))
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
model = LocalModelTorchScript(ModelConfiguration.from_dict(config), str(folder / "peer.pt"))
start = time.perf_counter()
segment_and_patch_directory_of_slides(folder / "one", folder / "peer", 64, 0.75, overlap=0.5)
run_inference(folder / "one", folder / "peer", model, batch_size=64)
[scores] = (folder / "peer").glob("model-outputs-csv/*.csv")
print(len(scores.read_text().splitlines()) - 1, time.perf_counter() - start)
