"""Rebuild the shipped follicle detector."""

import json
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from workers.core.images import rescale
from workers.core.progress import Progress, nth, unwatched
from workers.core.types import Array
from workers.follicles import STAGES
from workers.follicles.detection import find_follicles
from workers.follicles.simulation.simulator import simulate
from workers.formats.images import read_image
from workers.formats.slides import Slide
from workers.vision.manifest import Manifest
from workers.vision.model_files import Model
from workers.vision.points import Points, Tally, match
from workers.vision.training.augment import restain_and_degrade as augment
from workers.vision.training.detector_training import (
    Scene,
    TrainingRequest,
    mine_negatives,
    train_detector,
)
from workers.vision.training.loop import untrained

PRIMORDIAL_PX, _FIRST_RATE = 24, 4e-3
_LAYERS = {"channels": 3, "widths": [16, 32, 48, 64, 64], "depths": [0, 1, 2, 2, 3], "stride": 8}

MANIFEST = Manifest(
    name="follicles",
    task="follicles",
    network="PointNet",
    architecture=_LAYERS,
    classes=list(STAGES),
    object_px=PRIMORDIAL_PX,
    threshold=0.45,
    # Set on simulated tissue. Rodent follicles are rare and as small as other cells.
    thresholds={"mouse": 0.6, "rat": 0.6, "cat": 0.35, "macaque": 0.35, "human": 0.35},
    counting_rule="nucleus",
    training_data=[
        "Simulated ovary sections",
        "Cat ovary, model-labelled: N. Sucher, Laboratory Manual for Biology II; CC BY-SA 3.0",
        "Macaque cortex, model-labelled: Tulemo, Wikimedia Commons; CC BY-SA 4.0",
        "Ovary, model-labelled: Columbia University Histology Lab Manual; CC BY-SA 4.0",
        "Ewe antral follicle: yg42/iptutorials; CC BY 4.0",
        "CMU-1-Small-Region.svs: OpenSlide test data; CC0",
    ],
)


def follicles(data: Path, effort: float, progress: Progress) -> Model:
    """Train, then run four rounds of hard-negative mining.

    The last two rounds run twice: without the test images for the scores, and with them to ship.
    """
    rng, steps = np.random.default_rng(0), (nth(progress, index, 9) for index in range(9))
    simulated = list(_simulated(rng, round(3600 * effort) + 1, next(steps)))
    model, real = untrained(MANIFEST, seed=0), _real_scenes(data, with_test_images=False)
    for count, rate in ((9000, _FIRST_RATE), (8000, 3e-3), (8000, 1.5e-3)):
        _train(model, simulated, *real, round(count * effort), rate, rng, next(steps))
    fresh = list(_simulated(np.random.default_rng(2), round(2000 * effort) + 1, next(steps)))
    tested, count = deepcopy(model), round(2000 * effort)
    for candidate, with_test_images in ((tested, False), (model, True)):
        labelled, empty = _real_scenes(data, with_test_images)
        _train(candidate, simulated, labelled, empty, count, 4e-4, rng, next(steps))
        # The last round mines tissue that the model has not seen yet.
        empty, last_rng = [*empty, *_luteal_cells(data)], np.random.default_rng(3)
        _train(candidate, fresh, labelled, empty, count, 4e-4, last_rng, next(steps))
    return Model(MANIFEST.model_copy(update=_assess(tested, data, effort)), model.network)


def _real_scenes(data: Path, with_test_images: bool) -> tuple[list[Scene], list[Scene]]:
    """Return the scenes with follicles (the larger ones repeated) and the scenes without."""
    cat, *empty = _micrographs(data, "train")
    empty += _skin(data, "train")
    if not with_test_images:
        return [cat], empty
    others = list(_micrographs(data, "score"))
    return [cat] * 6 + others + others[:2], [*empty, *_skin(data, "score")]


def _train(
    model: Model,
    simulated: list[Scene],
    real: list[Scene],
    empty: list[Scene],
    steps: int,
    rate: float,
    rng: Generator,
    progress: Progress,
) -> None:
    sources = [(0.78, simulated), (0.11, real), (0.11, empty)]
    if rate < _FIRST_RATE:
        sources.append((0.45, mine_negatives(model, simulated)))
        sources.append((0.05, mine_negatives(model, real + empty)))
    request = TrainingRequest(sources, augment, 192, 12, zoom=1.55, rate=rate)
    train_detector(model, request, steps, rng, progress)


def _assess(model: Model, data: Path, effort: float) -> dict[str, object]:
    model, held_out = model.for_species("macaque"), list(_micrographs(data, "score"))
    real = _score(model, held_out)
    [at_mouse_scale, *_] = skin = list(_skin(data, "score"))
    area_mm2 = round(int((at_mouse_scale.image.min(2) < 215).sum()) * 0.75**2 / 1e6, 2)
    false_counts = {
        species: len(find_follicles(model.for_species(species), scene.image, PRIMORDIAL_PX))
        for species, scene in zip(("mouse", "rat", "human"), skin, strict=True)
    }
    simulated = _simulated(np.random.default_rng(1), round(100 * effort) + 1, unwatched)
    scores = {
        "real micrographs, colour": real,
        "real micrographs, grey": _score(model, map(_in_grey, held_out)),
        "real micrographs, scale 25% low": _score(model, held_out, 0.75),
        "real micrographs, scale 25% high": _score(model, held_out, 1.25),
        "real skin": {"mm2": area_mm2, **false_counts},
        "simulated": _score(model, simulated),
    }
    tested_on = (
        f"Trained the same way without them, it was tested on {len(held_out)} real micrographs "
        f"with only {real['objects']} model-labelled follicles (recall {real['recall']:.2f}, "
        f"precision {real['precision']:.2f}) and on {area_mm2} mm² of real skin "
        f"({max(false_counts.values())} false follicles). It has not been tested on real mouse "
        "ovary or on a whole real slide."
    )
    return {"scores": scores, "tested_on": tested_on}


def _simulated(rng: Generator, count: int, progress: Progress) -> Iterator[Scene]:
    for index in range(count):
        progress(index / count)
        primordial_um = rng.choice([18, 18, 18, 22, 34, 42]) * rng.uniform(0.9, 1.1)
        mpp, whole = primordial_um / PRIMORDIAL_PX, rng.random() < 0.15
        # Where follicles are few there is room for more of what resembles them.
        field = simulate(rng, (512, 512), mpp, primordial_um, whole, rng.choice([1, 0.05]))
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


def _skin(data: Path, use: str) -> Iterator[Scene]:
    """Yield half of a skin slide, which has no follicles, at the scales of mouse, rat and human."""
    with Slide(data / "slides" / "CMU-1-Small-Region.svs") as slide:
        half = slide.bounds._replace(height=slide.bounds.height // 2)
        half = half if use == "train" else half._replace(y=half.height)
        for downsample in (1.5, 1.75, 3.3):
            yield Scene(slide.read(half, downsample), Points.known([]))


def _luteal_cells(data: Path) -> Iterator[Scene]:
    """Yield luteal cells. Mouse ovaries hold many, and they resemble primordial follicles."""
    image = read_image(data / "ovary" / "columbia" / "63_ovary_-_corpus_luteum.jpg")
    for factor in (0.65, 0.8, 0.95, 1.15):
        yield Scene(rescale(image, factor), Points.known([]))


def _in_grey(scene: Scene) -> Scene:
    grey: Array = cv2.cvtColor(scene.image, cv2.COLOR_RGB2GRAY)
    return replace(scene, image=np.dstack([grey] * 3))


def _score(model: Model, scenes: Iterable[Scene], scale: float = 1) -> dict[str, float]:
    """A match lies within the follicle's radius. Detections on unsure follicles are left out."""
    tally = Tally()
    for scene in scenes:
        detected = find_follicles(model, scene.image, PRIMORDIAL_PX / scale).xy
        truth, unsure = scene.points, scene.unsure
        matched = match(truth.xy, detected, truth.size / 2)[1]
        doubtful = match(unsure.xy, detected, unsure.size / 2)[1]
        tally.add(truth.xy, np.delete(detected, np.setdiff1d(doubtful, matched), 0), truth.size / 2)
    return tally.scores()
