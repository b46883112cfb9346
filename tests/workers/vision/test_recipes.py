"""Each recipe of `gametrics rebuild`, at the least effort and on a few files of each data set."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from torch.optim.optimizer import register_optimizer_step_post_hook

from tracker.video import open_video
from workers.follicles.training import recipes as follicles
from workers.morphology.training import recipes as morphology
from workers.morphology.training.public_sets import HUSHEM, SMIDS
from workers.motility.simulation.simulator import write_video
from workers.motility.training import recipes as motility
from workers.vision import model_files
from workers.vision.inference import infer
from workers.vision.training import loop

pytestmark = pytest.mark.slow

PER_CLASS, FRAMES, STEPS = 3, 8, 2


@pytest.fixture(scope="module")
def little_data(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("public")
    kept = [data / "ovary", data / "slides"]
    kept += sorted((data / "morphology" / "fields").glob("Image*"))[:2]
    for collection in (HUSHEM, SMIDS):
        photographs = collection.photographs(data)
        for label in range(len(collection.folders)):
            kept += [path for path, index in photographs if index == label][:PER_CLASS]
    for path in kept:
        (link := folder / path.relative_to(data)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
    videos = [data / "motility" / "visem" / f"{name}.mp4" for name in motility.VISEM]
    for path in [*videos, min((data / "motility" / "svia").glob("*.mp4"))]:
        (clip := folder / path.relative_to(data)).parent.mkdir(parents=True, exist_ok=True)
        write_video((frame.image for frame in islice(open_video(path), FRAMES)), clip, 50)
        truth = pd.read_csv(path.with_suffix(".csv"))
        truth[truth["frame"] < FRAMES].to_csv(clip.with_suffix(".csv"), index=False)
    return folder


@pytest.fixture
def rebuild(little_data, tmp_path, monkeypatch):
    """Run a recipe, and check that its model saves, loads and could replace the shipped one."""
    monkeypatch.setattr(loop, "MIN_STEPS", STEPS)

    def run(recipe, task):
        name, path = recipe.__name__.replace("_", "-"), tmp_path / "rebuilt.safetensors"
        steps = []
        with register_optimizer_step_post_hook(lambda *_: steps.append(1)):
            built = recipe(little_data, 0.0005, lambda _: None)
        model_files.save(built, path)
        loaded, shipped = (model_files.load(p, task) for p in (path, model_files.shipped(name)))
        alike = {"name", "network", "architecture", "classes", "object_px", "training_data"}
        manifest = loaded.manifest
        assert manifest.model_dump(include=alike) == shipped.manifest.model_dump(include=alike)

        channels = manifest.architecture.get("channels", 3)
        images = np.random.default_rng(0).integers(0, 255, (2, 64, 64, channels), np.uint8)
        output = infer(loaded, images)
        assert output.shape == infer(shipped, images).shape
        assert not np.allclose(output[0], output[1])
        assert output == pytest.approx(infer(built, images), rel=0.02, abs=0.05)
        assert len(steps) >= STEPS
        return manifest

    return run


def test_follicles(rebuild):
    manifest = rebuild(follicles.follicles, "follicles")
    real = manifest.scores["real micrographs, colour"]
    assert real["objects"] > 10
    assert f"{real['objects']:.0f} model-labelled follicles" in manifest.tested_on
    assert any("Sucher" in credit for credit in manifest.training_data)


def test_video_heads(rebuild):
    manifest = rebuild(motility.video_heads, "video-heads")
    assert [*manifest.scores] == [*(f"VISEM {n}, left out" for n in (11, 12, 19)), "SVIA"]
    assert all(scores["objects"] > 0 for scores in manifest.scores.values())
    assert any("Thambawita" in credit for credit in manifest.training_data)


def test_smear_heads(rebuild):
    manifest = rebuild(morphology.smear_heads, "smear-heads")
    assert manifest.scores["CP-Net fields"]["objects"] > 0
    assert HUSHEM.credit in manifest.training_data


def test_head_parts(rebuild):
    assert rebuild(morphology.head_parts, "head-parts").training_data == ["Simulated smears"]


def test_cell_backbone(rebuild):
    """This recipe starts from ImageNet weights, which it downloads."""
    manifest = rebuild(morphology.cell_backbone, "morphology")
    assert any("timm/resnet18" in credit for credit in manifest.training_data)


@pytest.mark.parametrize(
    ("recipe", "collection"),
    [(morphology.head_shape, HUSHEM), (morphology.normality, SMIDS)],
    ids=["head-shape", "normality"],
)
def test_a_classifier(rebuild, recipe, collection):
    manifest = rebuild(recipe, "morphology")
    cells = PER_CLASS * len(collection.folders)
    assert collection.credit in manifest.training_data
    assert len(manifest.trained_on) == cells
    assert manifest.normal_calls["normal"] == PER_CLASS
    assert f"{cells} {collection.name} cells" in manifest.tested_on
