"""Rebuild the shipped detector of heads on smears, and the two classifiers."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from tracker.types import Array
from workers.analysis import Progress, nth
from workers.formats.images import read_image, rescale
from workers.morphology.align import aligned_crop, outline_head
from workers.morphology.locate import central_head, find_heads
from workers.morphology.simulator import simulate
from workers.vision import model_files
from workers.vision.augment import restain_and_degrade
from workers.vision.classifier import CROP_PX, classify
from workers.vision.classifier_training import (
    BACKBONE,
    ROOMY_PX,
    start_from_imagenet,
    train_classifier,
)
from workers.vision.detector_training import Lesson, Scene, train_detector
from workers.vision.model_files import Manifest, Model
from workers.vision.points import Points, Tally
from workers.vision.training import untrained

HEAD_PX = 20
FOLDS = 5


@dataclass(frozen=True)
class Collection:
    name: str
    credit: str
    folders: dict[str, str]
    """The folder of each class."""
    head_px: float

    def photographs(self, data: Path) -> Iterator[tuple[Array, int, int]]:
        """Each photograph with its class index and its fold. Folds are seeded and stratified."""
        for label, folder in enumerate(self.folders.values()):
            paths = sorted((data / "morphology" / self.name.lower() / folder).iterdir())
            folds = np.random.default_rng(label).permutation(len(paths)) % FOLDS
            for path, fold in zip(paths, folds, strict=True):
                yield read_image(path), label, fold


HUSHEM = Collection(
    "HuSHeM",
    "HuSHeM: Shaker et al. 2017, doi:10.17632/tt3yj2pf38.3; CC BY 4.0",
    {
        "normal": "01_Normal",
        "tapered": "02_Tapered",
        "pyriform": "03_Pyriform",
        "amorphous": "04_Amorphous",
    },
    head_px=44,
)
SMIDS = Collection(
    "SMIDS",
    "SMIDS: Ilhan, Sigirci, Serbes and Aydin 2020, doi:10.17632/6xvdhc9fyb.1; CC BY 4.0",
    {"normal": "Normal_Sperm", "abnormal": "Abnormal_Sperm", "non-sperm": "Non-Sperm"},
    head_px=44,
)


def smear_heads(data: Path, effort: float, progress: Progress) -> Model:
    manifest = Manifest(
        name="smear-heads",
        task="smear-heads",
        network="PointNet",
        architecture={
            "channels": 3,
            "widths": [16, 32, 32, 48],
            "depths": [0, 1, 1, 2],
            "stride": 4,
        },
        classes=["sperm"],
        object_px=HEAD_PX,
        threshold=0.45,
        training_data=["Simulated smears", HUSHEM.credit, SMIDS.credit],
    )
    rng = np.random.default_rng(0)
    # The first fold of SMIDS tests the normality classifier, so its labels are not used here.
    smids = [(image, label) for image, label, fold in SMIDS.photographs(data) if fold]
    nothing = Points.known([])
    debris = [
        Scene(rescale(image, HEAD_PX / SMIDS.head_px), nothing) for image, n in smids if n == 2
    ]
    lesson = Lesson(
        sources=[
            (0.64, list(_simulated(rng, round(1000 * effort) + 1))),
            (0.08, [_around_head(image, HUSHEM) for image, _, _ in HUSHEM.photographs(data)]),
            (0.16, [_around_head(image, SMIDS) for image, label in smids if label == 0]),
            (0.12, debris),
        ],
        vary=restain_and_degrade,
        crop_px=112,
        batch=16,
        zoom=1.7,
    )
    model = untrained(manifest, seed=0)
    train_detector(model, lesson, round(8000 * effort), rng, progress)
    fields = _score_fields(model, data)
    tested_on = (
        "Heads were found on 40 real fields from a lab that it was not trained on, with no scale "
        f"given: recall {fields['recall']:.2f}, precision {fields['precision']:.2f}."
    )
    update = {"scores": {"CP-Net fields": fields}, "tested_on": tested_on}
    return Model(manifest.model_copy(update=update), model.network)


def head_shape(data: Path, effort: float, progress: Progress) -> Model:
    return _classifier("head-shape", HUSHEM, data, 36, round(500 * effort), FOLDS, progress)


def normality(data: Path, effort: float, progress: Progress) -> Model:
    return _classifier("normality", SMIDS, data, 24, round(2000 * effort), 1, progress)


def _simulated(rng: Generator, count: int) -> Iterator[Scene]:
    for _ in range(count):
        smear = simulate(rng, (448, 448), 2 * HEAD_PX, int(rng.integers(3, 16)), rng.uniform(0, 3))
        heads = Points.known([(x, y, length, 0) for x, y, length, _, _ in smear.heads])
        yield Scene(rescale(smear.image, 0.5), heads.scaled(0.5))


def _around_head(image: Array, collection: Collection) -> Scene:
    """A crop with its central head marked. Its neighbours are unlabelled, so only it is judged."""
    xy = (np.array(image.shape[1::-1]) - 1) / 2
    for _ in range(3):
        head = outline_head(image, xy, collection.head_px)
        xy = head.xy
    rows, columns = np.mgrid[: image.shape[0] : 8, : image.shape[1] : 8]
    stained = image[rows, columns, 1] < 0.75 * head.background[1]
    stained &= np.hypot(columns - xy[0], rows - xy[1]) > 0.75 * collection.head_px
    others = [(x, y, 24, 0) for x, y in zip(columns[stained], rows[stained], strict=True)]
    factor = HEAD_PX / collection.head_px
    marked = Points.known([*xy, head.length, 0]).scaled(factor)
    return Scene(rescale(image, factor), marked, Points.known(others).scaled(factor), exact=False)


def _score_fields(model: Model, data: Path) -> dict[str, float]:
    """Against the first set of polygons. A match lies within half a head's length."""
    tally = Tally()
    for path in sorted((data / "morphology" / "fields").glob("*.json")):
        corners: dict[int, list[list[float]]] = {}
        for shape in json.loads(path.read_text())["annotation_set_2"]:
            if shape["part"] in ("Acrosome", "Nucleus"):
                corners.setdefault(shape["sperm"], []).extend(shape["polygon"])
        truth = np.array([(np.min(xy, 0) + np.max(xy, 0)) / 2 for xy in corners.values()])
        tally.add(truth, find_heads(model, read_image(path.with_suffix(".jpg")), None).xy, 43)
    return tally.scores()


def _classifier(
    name: str,
    collection: Collection,
    data: Path,
    head_px: float,
    steps: int,
    tested_folds: int,
    progress: Progress,
) -> Model:
    """Measure the recipe on held-out folds, then train it on everything."""
    manifest = Manifest(
        name=name,
        task="morphology",
        network="CropNet",
        classes=list(collection.folders),
        object_px=head_px,
        species=["human"],
        training_data=[collection.credit, f"ImageNet weights: {BACKBONE}; Apache-2.0"],
    )
    detector = model_files.load(model_files.shipped("smear-heads"), "smear-heads")
    rows = []
    for image, label, fold in collection.photographs(data):
        found = central_head(detector, image)
        head = outline_head(image, found.xy[0], found.size[0])
        rows.append((aligned_crop(image, head, head_px, ROOMY_PX), label, fold))
    crops, labels, folds = map(np.array, zip(*rows, strict=True))

    def trained(chosen: Array, run: int) -> Model:
        model = untrained(manifest, seed=0)
        start_from_imagenet(model)
        train_classifier(
            model,
            crops[chosen],
            labels[chosen],
            steps,
            np.random.default_rng(0),
            nth(progress, run, tested_folds + 1),
        )
        return model

    middle = slice((ROOMY_PX - CROP_PX) // 2, (ROOMY_PX + CROP_PX) // 2)
    right: list[bool] = []
    for fold in range(tested_folds):
        chances = classify(trained(folds != fold, fold), crops[folds == fold, middle, middle])
        right.extend(chances.argmax(1) == labels[folds == fold])
    accuracy = round(float(np.mean(right)), 3)
    tested_on = (
        f"Trained the same way without them, it classed {accuracy:.1%} of {len(right)} "
        f"{collection.name} cells as their labellers did. It has not been tested on other stains."
    )
    scores = {collection.name: {"cells": len(right), "accuracy": accuracy}}
    manifest = manifest.model_copy(update={"scores": scores, "tested_on": tested_on})
    return Model(manifest, trained(folds >= 0, tested_folds).network)
