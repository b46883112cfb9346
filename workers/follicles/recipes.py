"""Rebuild the shipped follicle detector."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from tracker.types import Array
from workers.follicles import STAGES
from workers.follicles.detection import find_follicles
from workers.follicles.simulator import simulate
from workers.formats.images import read_image, rescale
from workers.formats.slides import Slide
from workers.vision.augment import degrade, restain
from workers.vision.detector_training import Lesson, Scene, train_detector
from workers.vision.model_files import Manifest, Model
from workers.vision.points import Points, Tally, match
from workers.vision.training import untrained

PRIMORDIAL_PX = 24

MANIFEST = Manifest(
    name="follicles",
    task="follicles",
    network="PointNet",
    architecture={
        "channels": 3,
        "widths": [16, 32, 48, 64, 64],
        "depths": [0, 1, 2, 2, 3],
        "stride": 8,
    },
    classes=list(STAGES),
    object_px=PRIMORDIAL_PX,
    threshold=0.45,
    counting_rule="nucleus",
    training_data=[
        "Simulated ovary sections",
        "Cat ovary, model-labelled: N. Sucher, Laboratory Manual for Biology II; CC BY-SA 3.0",
        "Corpus luteum: Columbia University Histology Lab Manual; CC BY-SA 4.0",
        "Ewe antral follicle: yg42/iptutorials; CC BY 4.0",
        "CMU-1-Small-Region.svs: OpenSlide test data; CC0",
    ],
)


def follicles(data: Path, effort: float) -> Model:
    rng = np.random.default_rng(0)
    cat, *others = _micrographs(data, "train")
    lesson = Lesson(
        sources=[
            (0.80, list(_simulated(rng, round(2000 * effort) + 1))),
            (0.09, [cat]),
            (0.11, [*others, *_other_tissue(data)]),
        ],
        vary=lambda image, rng: degrade(restain(image, rng), rng),
        crop_px=192,
        batch=12,
        zoom=1.5,
    )
    model = untrained(MANIFEST, seed=0)
    train_detector(model, lesson, round(20_000 * effort), rng)

    held_out = list(_micrographs(data, "score"))
    real = _score(model, held_out)
    scores = {
        "real micrographs, colour": real,
        "real micrographs, grey": _score(model, map(_in_grey, held_out)),
        "simulated": _score(model, _simulated(np.random.default_rng(1), round(100 * effort) + 1)),
    }
    tested_on = (
        f"Tested on {len(held_out)} real micrographs left out of training, with only "
        f"{real['objects']} model-labelled follicles: recall {real['recall']:.2f}, precision "
        f"{real['precision']:.2f}. It has not been tested on mouse tissue or on a whole real slide."
    )
    return Model(
        MANIFEST.model_copy(update={"scores": scores, "tested_on": tested_on}), model.network
    )


def _simulated(rng: Generator, count: int) -> Iterator[Scene]:
    for _ in range(count):
        primordial_um = rng.choice([18, 18, 22, 34, 42]) * rng.uniform(0.9, 1.1)
        mpp, whole = primordial_um / PRIMORDIAL_PX, rng.random() < 0.15
        field = simulate(rng, (512, 512), mpp, primordial_um, whole)
        grazed = Points.known(field.grazed)
        unsure = replace(grazed, size=grazed.size.clip(max=2 * PRIMORDIAL_PX))
        yield Scene(field.image, Points.known(field.follicles), unsure)


def _micrographs(data: Path, use: str) -> Iterator[Scene]:
    labels = json.loads(Path(__file__).with_name("micrographs.json").read_text())
    for entry in labels["micrographs"]:
        if entry["use"] == use:
            factor = PRIMORDIAL_PX / entry["primordial_px"]
            certain = [(*place, STAGES.index(stage)) for *place, stage in entry["follicles"]]
            yield Scene(
                rescale(read_image(data / entry["file"]), factor),
                Points.known(certain).scaled(factor),
                Points.known([(*disc, 0) for disc in entry["unsure"]]).scaled(factor),
                exact=False,
            )


def _other_tissue(data: Path) -> Iterator[Scene]:
    """Skin, at the scales used for mouse, rat and human: nothing in it is a follicle."""
    with Slide(data / "slides" / "CMU-1-Small-Region.svs") as slide:
        for downsample in (1.5, 2, 3.3):
            yield Scene(slide.read(slide.bounds, downsample), Points.known([]))


def _in_grey(scene: Scene) -> Scene:
    grey: Array = cv2.cvtColor(scene.image, cv2.COLOR_RGB2GRAY)
    return replace(scene, image=np.dstack([grey] * 3))


def _score(model: Model, scenes: Iterable[Scene]) -> dict[str, float]:
    """A match lies within the follicle's radius. Detections on unsure follicles are left out."""
    tally = Tally()
    for scene in scenes:
        found = find_follicles(model, scene.image, PRIMORDIAL_PX).xy
        truth, unsure = scene.points, scene.unsure
        right = match(truth.xy, found, truth.size / 2)[1]
        doubtful = match(unsure.xy, found, unsure.size / 2)[1]
        tally.add(truth.xy, np.delete(found, np.setdiff1d(doubtful, right), 0), truth.size / 2)
    return tally.scores()
