import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

from tests.support.analysing import learn, refusal, tables
from tracker.errors import InputError
from workers.morphology.settings import MorphologyTraining
from workers.morphology.shapes_as_text import Explanation
from workers.morphology.simulation.simulator import close_up, simulate
from workers.vision import classifier_heads
from workers.vision.backbones import AlexNet
from workers.vision.training.cross_validation import HeldOut, compare

CAT = {"species": "cat", "folds": 2}


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("crops"), np.random.default_rng(5)
    for shape in ("normal", "tapered"):
        (folder / shape).mkdir()
        for n in range(16):
            Image.fromarray(close_up(rng, 130, 40, shape).image).save(folder / shape / f"{n}.png")
    return folder


def agreement_with_folders(crops, out):
    """The stored model, through an analysis, on what it learned from."""
    paths = sorted(crops.glob("*/*"))
    model = str(out / "model.safetensors")
    cells = tables("morphology", *paths, species="cat", single=True, model=model)["cells"]
    assert all(Explanation.read(text).heat.max() == 1 for text in cells["explanation"].head(3))
    return (cells["label"] == [path.parent.name for path in paths]).mean()


@pytest.mark.parametrize("recipe", ["fine-tune", "frozen", "knn", "svm", "forest"])
def test_each_recipe_makes_a_model_that_an_analysis_can_use(crops, tmp_path, recipe):
    summary = learn("morphology", "train", tmp_path, crops, **CAT, recipe=recipe, effort=0.1)
    assert summary.total["accuracy"] >= 0.8
    assert agreement_with_folders(crops, tmp_path) >= 0.9
    other = {"species": "rat", "model": str(tmp_path / "model.safetensors")}
    assert "does not know rat" in refusal("morphology", crops / "normal" / "0.png", **other)


def test_configurations_are_compared_on_the_same_folds(crops, tmp_path):
    options = {"recipe": "svm, small-cnn", "framing": "aligned,raw", "effort": 0.04}
    learn("morphology", "evaluate", tmp_path, crops, **CAT, **options)
    scores, called = (pd.read_csv(tmp_path / f"{n}.csv") for n in ("evaluation", "predictions"))
    assert (scores[["wins", "draws", "losses"]].sum(axis=1) == 3).all()
    assert (called.groupby("file")["fold"].nunique() == 1).all()
    right = (called["labelled"] == called["called"]).groupby(called["configuration"]).mean()
    assert right[scores["configuration"]].tolist() == pytest.approx(scores["accuracy"], abs=1e-3)
    assert not (tmp_path / "model.safetensors").exists()


def test_labels_that_mean_nothing_score_as_chance(crops, tmp_path):
    """Had a test cell or a varied copy of it been learned from, they would score well."""
    (tmp_path / "in").mkdir()
    for n, path in enumerate(sorted(crops.glob("*/*"))):
        (tmp_path / "in" / f"{'ag'[n % 2]}{n}.png").write_bytes(path.read_bytes())
    summary = learn(
        "morphology",
        "evaluate",
        tmp_path / "out",
        tmp_path / "in",
        **CAT,
        recipe="frozen",
        effort=0.2,
    )
    assert summary.total["accuracy"] < 0.72


def test_several_labels_on_whole_fields(tmp_path):
    rows = []
    for n in range(4):
        smear = simulate(np.random.default_rng(n), (800, 700), 42, 22, debris=0)
        Image.fromarray(smear.image).save(tmp_path / f"{n}.png")
        for cell in smear.cells:
            code = (
                "a" * bool(cell.length / cell.width > 1.75) + "f" * (cell.shape == "pyriform")
                or "NR"
            )
            rows.append((f"{n}.png", *cell.xy, code, code))
    pd.DataFrame(rows, columns=["file", "x", "y", "Expert 1", "Expert 2"]).to_excel(
        tmp_path / "labels.xlsx", index=False
    )
    summary = learn("morphology", "train", tmp_path / "out", tmp_path, **CAT, recipe="svm")
    assert summary.total["accuracy"] > 0.8
    assert summary.total["agreement_total"] == len(rows)
    model = str(tmp_path / "out" / "model.safetensors")
    cells = tables("morphology", tmp_path / "0.png", species="cat", model=model)["cells"].dropna(
        subset="label"
    )
    assert set(cells["assessed"]) == {"tapered; abnormal post-acrosomal region"}
    assert (cells["defects"].isna() == (cells["label"] == "normal")).all()
    assert cells["defects"].str.contains("; ").any()


SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
FAMILIES = {
    "vit": SMALL | {"image_size": 48},
    "deit": SMALL | {"image_size": 48},
    "beit": SMALL | {"image_size": 48},
    "swin": {
        "image_size": 32,
        "embed_dim": 8,
        "depths": [1, 2],
        "num_heads": [1, 2],
        "window_size": 4,
    },
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
    "convnext": {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2, "image_size": 64},
}


@pytest.mark.parametrize("family", [*FAMILIES, "alexnet"])
def test_each_family_of_backbone_is_trained_stored_and_explained(crops, tmp_path, family):
    """The weights are random, so the model can only learn its examples by heart."""
    import transformers

    torch.manual_seed(0)
    if family == "alexnet":
        save_file(AlexNet().state_dict(), tmp_path / "start")
    else:
        config = transformers.AutoConfig.for_model(family, **FAMILIES[family])
        transformers.AutoModel.from_config(config).save_pretrained(tmp_path / "start")
    recipe = {"backbone": str(tmp_path / "start"), "recipe": "forest"}
    learn("morphology", "train", tmp_path / "out", crops, **CAT, **recipe)
    assert agreement_with_folders(crops, tmp_path / "out") >= 0.9


def test_a_pickle_is_no_backbone(crops, tmp_path):
    torch.save(AlexNet().state_dict(), tmp_path / "alexnet.pth")
    with pytest.raises(InputError, match="is a pickle"):
        learn(
            "morphology",
            "train",
            tmp_path / "o",
            crops,
            **CAT,
            backbone=str(tmp_path / "alexnet.pth"),
        )


def test_only_the_command_line_can_name_a_folder(tmp_path):
    with pytest.raises(ValueError, match="was not found"):
        MorphologyTraining.model_validate({"species": "cat", "backbone": str(tmp_path)})


def test_a_shipped_model_is_not_scored_on_what_it_learned(data, tmp_path):
    folder = data / "morphology" / "hushem"
    options = {"species": "human", "recipe": "knn", "model": "head-shape"}
    summary = learn("morphology", "evaluate", tmp_path, folder, **options)
    assert "learned from these cells" in summary.notes[-1]
    assert len(pd.read_csv(tmp_path / "evaluation.csv")) == 1


def test_stored_classifier_heads_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    known, new = rng.normal(size=(80, 8)), rng.normal(size=(20, 8))
    truth = (known[:, :1] * known[:, 1:2] > 0.2).astype(float)
    svm, forest = (
        kind().fit(known, truth, 3)
        for kind in (classifier_heads.SupportVectors, classifier_heads.Forest)
    )
    given, labels = torch.tensor(new).float().reshape(20, 2, 2, 2), truth[:, 0]
    known, new = ((each - svm.mean.numpy()) / svm.std.numpy() for each in (known, new))
    own = SVC(C=10, gamma="auto", class_weight="balanced").fit(known, labels)
    assert svm(given)[:, 0].numpy() == pytest.approx(2 * own.decision_function(new), abs=0.01)
    own = RandomForestClassifier(100, class_weight="balanced", random_state=3).fit(known, labels)
    assert forest(given)[:, 0].sigmoid().numpy() == pytest.approx(
        own.predict_proba(new)[:, 1], abs=0.011
    )


def test_overconfident_logits_are_calibrated():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (3000, 3))
    truth = rng.multinomial(1, softmax(logits, axis=1)).astype(float)
    folds = np.array_split(np.arange(3000), 5)
    result = HeldOut(folds, 3 * logits, truth, False)
    assert result.temperature() == pytest.approx(3, rel=0.1)
    assert result.scores()["calibration_error"] < 0.03
    guessing = HeldOut(folds, rng.normal(size=(3000, 3)), truth, False)
    _, record = compare({"good": result, "same": result, "guess": guessing})
    assert record[["wins", "draws", "losses"]].to_numpy().tolist() == [
        [1, 1, 0],
        [1, 1, 0],
        [0, 0, 2],
    ]
