import json
from copy import deepcopy

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy.special import expit

from tracker.errors import InputError
from workers.follicles.detection import find_follicles
from workers.follicles.simulation.simulator import simulate
from workers.motility.heads import find_heads, normalise_contrast
from workers.motility.simulation.simulator import Chamber
from workers.vision import model_files
from workers.vision.backbones import CropNet
from workers.vision.classifier import classify
from workers.vision.detector import detect
from workers.vision.inference import infer
from workers.vision.manifest import Manifest
from workers.vision.migration import migrate
from workers.vision.model_files import Model
from workers.vision.networks import HEAT, OFFSET, as_batch
from workers.vision.points import Points, Tally, match, suppress
from workers.vision.training.detector_training import Scene, TrainingRequest, train_detector
from workers.vision.training.loop import untrained

TASKS = {
    "follicles": "follicles",
    "video-heads": "video-heads",
    "smear-heads": "smear-heads",
    "head-shape": "morphology",
    "normality": "morphology",
}


@pytest.mark.parametrize(("name", "task"), TASKS.items())
def test_a_shipped_model_is_small_credited_and_scored(name, task):
    manifest = model_files.load(model_files.shipped(name), task).manifest
    assert model_files.shipped(name).stat().st_size < 12e6
    assert manifest.training_data
    assert manifest.scores


def test_a_pickle_is_not_a_model(tmp_path):
    torch.save({"weights": torch.zeros(1)}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="not a Gametrics model"):
        model_files.load(tmp_path / "model.pt", "morphology")


def test_a_classifier_stored_by_version_0_1_gives_the_same_probabilities(tmp_path):
    backbone, head = CropNet().eval(), torch.nn.Linear(256, 2)
    weights = backbone.state_dict() | {f"head.{k}": v for k, v in head.state_dict().items()}
    stated = {"name": "old", "task": "morphology", "network": "CropNet", "architecture": {}}
    stated |= {"classes": ["normal", "abnormal"], "object_px": 24, "training_data": []}
    save_file(weights, tmp_path / "old.safetensors", {"manifest": json.dumps(stated)})
    crops = np.random.default_rng(0).integers(0, 255, (3, 64, 64, 3), np.uint8)
    with torch.no_grad():
        batch = as_batch(crops, torch.device("cpu"))
        wanted = sum(head(backbone(x).mean((2, 3))).softmax(1) for x in (batch, batch.flip(2))) / 2
    model = model_files.load(tmp_path / "old.safetensors", "morphology")
    assert classify(model, crops).probabilities == pytest.approx(wanted.numpy(), abs=1e-3)


FITTED = ["mean", "spread"]
OLD_TENSORS = {
    "average": ["weight", "bias"],
    "knn": [*FITTED, "examples", "truth"],
    "svm": [*FITTED, "examples", "weight", "bias"],
    "forest": [*FITTED, "roots", "onward", "asks", "limits", "shares", "leaning"],
}


@pytest.mark.parametrize(("kind", "old_names"), OLD_TENSORS.items())
def test_a_classifier_stored_by_versions_0_2_and_0_3_gives_the_same_logits(
    kind, old_names, tmp_path
):
    rng, shape = np.random.default_rng(0), {"side": 64, "backbone": {"kind": "grey"}}
    fields = {"name": "old", "task": "morphology", "network": "CellNet", "training_data": []}
    fields |= {"classes": ["normal", "abnormal"], "object_px": 24}
    model = untrained(Manifest(**fields, architecture=shape | {"classifier_head": kind}), 0)
    backbone, head = model.network.eval().cpu().backbone, model.network.classifier_head
    if kind != "average":
        head.fit(rng.normal(0, 0.02, (20, 4 * backbone.channels)), np.eye(2)[[0, 1] * 10], 0)
    weights = {f"backbone.{name}": value for name, value in backbone.state_dict().items()}
    for name, value in zip(old_names, head.state_dict().values(), strict=True):
        weights[f"decider.{name}"] = value
    stored = {"manifest": json.dumps(fields | {"architecture": shape | {"decider": kind}})}
    save_file({k: v.contiguous() for k, v in weights.items()}, tmp_path / "old", stored)
    crops = rng.integers(0, 255, (3, 64, 64, 3), np.uint8)
    loaded = model_files.load(tmp_path / "old", "morphology")
    assert loaded.manifest == model.manifest
    assert classify(loaded, crops).logits == pytest.approx(classify(model, crops).logits, abs=1e-3)


def test_the_normalisation_of_an_old_hub_backbone_is_migrated():
    backbone = {"kind": "hub", "config": {"decider": 1}, "mean": [0.5]}
    old = {"backbone": backbone | {"spread": [0.2]}, "decider": "dense"}
    manifest, _ = migrate({"network": "CellNet", "architecture": old}, {})
    new = {"backbone": backbone | {"std": [0.2]}, "classifier_head": "dense"}
    assert manifest["architecture"] == new


def test_a_model_for_another_task():
    with pytest.raises(InputError, match="is for follicles"):
        model_files.load(model_files.shipped("follicles"), "morphology")


def test_matching_is_one_to_one_and_as_large_as_possible():
    truth, found = np.array([[0, 0], [4, 0]]), np.array([[1, 0], [-2, 0], [50, 0]])
    assert [index.tolist() for index in match(truth, found, 3)] == [[0, 1], [1, 0]]


def test_suppression_keeps_the_best():
    points = Points(np.array([[0, 0], [1, 0], [9, 0]]), *np.ones((2, 3)), np.array([0.5, 0.9, 0.1]))
    assert suppress(points, 2).xy.tolist() == [[1, 0], [9, 0]]


def spots(rng):
    xy = np.mgrid[16:96:32, 16:96:32].reshape(2, -1).T + rng.uniform(-8, 8, (9, 2))
    rows, columns = np.mgrid[:96, :96]
    light = sum(np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 12) for x, y in xy)
    return Scene((60 + 150 * light).astype(np.uint8), Points.known([(*p, 8, 0) for p in xy]))


def test_a_detector_learns_and_survives_saving(tmp_path):
    shape = {"channels": 1, "widths": [8, 16, 16], "depths": [0, 1, 1], "stride": 4}
    about = {"name": "spots", "task": "video-heads", "network": "PointNet", "training_data": []}
    manifest = Manifest(**about, architecture=shape, classes=["spot"], object_px=8, threshold=0.4)
    model, rng = untrained(manifest, 0), np.random.default_rng(0)
    sources = [(1.0, [spots(rng) for _ in range(10)])]
    train_detector(model, TrainingRequest(sources, lambda image, _: image, 64, 8, 1.2), 250, rng)
    model_files.save(model, tmp_path / "spots.safetensors")
    scene, tally = spots(rng), Tally()
    found = detect(model_files.load(tmp_path / "spots.safetensors", "video-heads"), scene.image)
    tally.add(scene.points.xy, found.xy, 1.5)
    assert tally.scores()["f1"] == 1


CPU = torch.cpu.get_capabilities()
WITH_VNNI = pytest.mark.skipif(
    not (CPU.get("avx512_vnni") or CPU.get("avx_vnni")), reason="8-bit sums overflow without VNNI"
)
WITH_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("name", ["follicles", "video-heads"])
@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=WITH_VNNI), pytest.param("cuda", marks=WITH_GPU)]
)
def test_reduced_precision_agrees_with_full_precision(name, device, monkeypatch):
    monkeypatch.setattr(model_files, "best_device", lambda: torch.device(device))
    model = model_files.for_inference(model_files.load_to_train(model_files.shipped(name), name))
    rng = np.random.default_rng(4)
    if name == "follicles":
        images = np.stack([simulate(rng, (384, 256), 0.75, 18).image for _ in range(2)])
    else:
        images = np.stack(
            [normalise_contrast(Chamber(rng, (384, 256), 0.5, 30).frame(0)) for _ in range(2)]
        )
    images = images.reshape(2, 256, 384, -1)
    exact, reduced = infer(model, images), infer(model, images, reduced_precision=True)
    assert not np.allclose(reduced, exact, atol=1e-4), "both ran in full precision"
    if device == "cpu":
        assert np.array_equal(reduced, model.quantised(images))
    at_objects = exact[:, HEAT] > 0
    errors = np.moveaxis(reduced - exact, 1, 0)[:, at_objects]
    assert at_objects.sum() > 10
    assert np.abs(expit(reduced[:, HEAT]) - expit(exact[:, HEAT])).max() < 0.08
    assert errors[OFFSET].std() * model.network.stride < 0.01 * model.manifest.object_px


def test_frames_give_the_same_heads_alone_and_together():
    model = model_files.load(model_files.shipped("video-heads"), "video-heads")
    frames = [*map(Chamber(np.random.default_rng(4), (203, 150), 0.5, 9).frame, (0, 1, 2))]
    for frame, together in zip(frames, find_heads(model, frames, 9), strict=True):
        assert len(together) > 4
        assert find_heads(model, [frame], 9)[0] == pytest.approx(together, abs=0.05)


@WITH_GPU
def test_the_gpu_agrees_with_the_cpu():
    on_gpu = model_files.load(model_files.shipped("follicles"), "follicles")
    on_cpu = Model(on_gpu.manifest, deepcopy(on_gpu.network).cpu())
    image = simulate(np.random.default_rng(9), (768, 768), 0.75, 18).image
    assert on_gpu.device.type == "cuda"
    gpu, cpu = (find_follicles(model, image, 24).xy for model in (on_gpu, on_cpu))
    assert len(gpu) == len(cpu) == len(match(cpu, gpu, 1)[0]) > 0


def test_a_batch_that_does_not_fit_is_halved():
    class Small(torch.nn.Conv2d):
        def forward(self, batch):
            if len(batch) > self.room:
                raise torch.OutOfMemoryError
            return super().forward(batch)

    model = Model(None, network := Small(3, 1, 1))
    images = np.random.default_rng(0).integers(0, 255, (7, 4, 4, 3), np.uint8)
    network.room = 7
    whole = infer(model, images)
    network.room = 2
    assert infer(model, images) == pytest.approx(whole, abs=1e-5)
    network.room = 0
    with pytest.raises(InputError, match="out of memory"):
        infer(model, images)
