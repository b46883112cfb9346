"""Rebuild the detector of heads on smears.

It is not trained on SMIDS. There, only the class says whether a crop holds a head, so the detector
would leak labels to the classifier that is tested on SMIDS.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from workers.core.images import rescale
from workers.core.progress import Progress
from workers.core.types import Array
from workers.formats.images import read_image
from workers.morphology.locate import find_heads
from workers.morphology.outline import outline_heads, windows
from workers.morphology.simulation.simulator import simulate
from workers.morphology.training.polygons import SETS, read_polygons
from workers.morphology.training.public_sets import HUSHEM
from workers.vision import model_files
from workers.vision.manifest import Manifest
from workers.vision.model_files import Model
from workers.vision.points import Points, Tally
from workers.vision.training.augment import restain_and_degrade
from workers.vision.training.detector_training import Scene, TrainingRequest, train_detector
from workers.vision.training.loop import untrained

HEAD_PX, _HUSHEM_HEAD_PX = 20, 44
_LAYERS = {"channels": 3, "widths": [16, 32, 32, 48], "depths": [0, 1, 1, 2], "stride": 4}


def smear_heads(data: Path, effort: float, progress: Progress) -> Model:
    manifest = Manifest(
        name="smear-heads",
        task="smear-heads",
        network="PointNet",
        architecture=_LAYERS,
        classes=["sperm"],
        object_px=HEAD_PX,
        threshold=0.45,
        training_data=["Simulated smears", HUSHEM.credit],
    )
    rng = np.random.default_rng(0)
    request = TrainingRequest(
        sources=[
            (0.88, list(_simulated(rng, round(1500 * effort) + 1))),
            (0.12, [_around_head(read_image(path)) for path, _ in HUSHEM.photographs(data)]),
        ],
        augment=restain_and_degrade,
        crop_px=112,
        batch=16,
        zoom=1.7,
    )
    model = untrained(manifest, seed=0)
    train_detector(model, request, round(10000 * effort), rng, progress)
    fields = _score_fields(model, data)
    tested_on = (
        "Heads were found on 40 real fields from a lab that it was not trained on, with no scale "
        f"given: recall {fields['recall']:.2f}, precision {fields['precision']:.2f}."
    )
    update = {"scores": {"CP-Net fields": fields}, "tested_on": tested_on}
    return Model(manifest.model_copy(update=update), model.network)


def _simulated(rng: Generator, count: int) -> Iterator[Scene]:
    for _ in range(count):
        smear = simulate(rng, (448, 448), 2 * HEAD_PX, int(rng.integers(3, 16)), rng.uniform(0, 3))
        heads = Points.known([(x, y, length, 0) for x, y, length, _, _ in smear.heads])
        yield Scene(rescale(smear.image, 0.5), heads.scaled(0.5))


def _around_head(image: Array) -> Scene:
    """Label a crop's central head. Its neighbours have no labels, so they are marked unsure."""
    model = model_files.load(model_files.shipped("head-parts"), "head-parts")
    xy = (np.array(image.shape[1::-1]) - 1) / 2
    for _ in range(2):
        at = Points.known([*xy, _HUSHEM_HEAD_PX, 0])
        [head] = outline_heads(model, windows(model, image, at))
        xy = head.xy
    rows, columns = np.mgrid[: image.shape[0] : 8, : image.shape[1] : 8]
    stained = image[rows, columns, 1] < 0.75 * head.background[1]
    stained &= np.hypot(columns - xy[0], rows - xy[1]) > 0.75 * _HUSHEM_HEAD_PX
    others = [(x, y, 24, 0) for x, y in zip(columns[stained], rows[stained], strict=True)]
    factor = HEAD_PX / _HUSHEM_HEAD_PX
    marked = Points.known([*xy, head.length, 0]).scaled(factor)
    return Scene(rescale(image, factor), marked, Points.known(others).scaled(factor), exact=False)


def _score_fields(model: Model, data: Path) -> dict[str, float]:
    """Score against the first set of polygons. A match lies within half a head's length."""
    tally = Tally()
    for path in sorted((data / "morphology" / "fields").glob("*.json")):
        heads = find_heads(model, read_image(path.with_suffix(".jpg")), None)
        tally.add(read_polygons(path, SETS[0])[["x", "y"]].to_numpy(), heads.xy, 43)
    return tally.scores()
