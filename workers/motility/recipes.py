"""Rebuild the shipped detector of heads in videos."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.random import Generator

from tracker.types import Array
from tracker.video import Video
from workers.motility.heads import level, track_heads
from workers.motility.simulator import Chamber
from workers.species import SPECIES
from workers.vision.augment import degrade
from workers.vision.detector_training import Lesson, Scene, train_detector
from workers.vision.model_files import Manifest, Model
from workers.vision.points import Points, Tally
from workers.vision.training import untrained

HEAD_PX = 9
VISEM = ("11", "12", "19")

MANIFEST = Manifest(
    name="video-heads",
    task="video-heads",
    network="PointNet",
    architecture={"channels": 1, "widths": [16, 16, 32, 48], "depths": [0, 1, 1, 1], "stride": 4},
    classes=["sperm"],
    object_px=HEAD_PX,
    threshold=0.45,
    training_data=[
        "Simulated videos",
        "VISEM-Tracking videos 11, 12 and 19: Thambawita et al. 2023; CC BY 4.0",
    ],
)


def video_heads(data: Path, effort: float) -> Model:
    model = train(data, VISEM, effort)
    svia = score(model, sorted((data / "motility" / "svia").glob("*.mp4")), mpp=0.33)
    tested_on = (
        "Tested on three real bright-field videos of human sperm (SVIA) from a lab that it was not "
        f"trained on: recall {svia['recall']:.2f}, precision {svia['precision']:.2f}. "
        "It has not been tested on real videos of other species."
    )
    manifest = MANIFEST.model_copy(update={"scores": {"SVIA": svia}, "tested_on": tested_on})
    return Model(manifest, model.network)


def train(data: Path, videos: Sequence[str], effort: float) -> Model:
    rng = np.random.default_rng(0)
    real = [scene for name in videos for scene in _visem(data, name)]
    simulated = list(_simulated(rng, round(2500 * effort) + 1))
    lesson = Lesson([(0.45, real), (0.55, simulated)], _vary, crop_px=128, batch=16, zoom=1.45)
    model = untrained(MANIFEST, seed=0)
    train_detector(model, lesson, round(12_000 * effort), rng)
    return model


def score(model: Model, videos: Sequence[Path], mpp: float) -> dict[str, float]:
    """Accepted heads against the table beside each video. A match lies within 8 px."""
    tally = Tally()
    for path in videos:
        truth = pd.read_csv(path.with_suffix(".csv"))
        found = track_heads(model, Video(path), SPECIES["human"], mpp, lambda _: None)
        for frame, marked in truth.groupby("frame"):
            sperm = marked[marked["kind"] == "sperm"] if "kind" in marked else marked
            here = found[found["frame"] == frame]
            tally.add(sperm[["x", "y"]].to_numpy(), here[["x", "y"]].to_numpy(), 8)
    return tally.scores()


def _heads(xy: Array) -> Points:
    return Points.known([(x, y, HEAD_PX, 0) for x, y in xy])


def _visem(data: Path, name: str) -> Iterator[Scene]:
    path = data / "motility" / "visem" / f"{name}.mp4"
    marked = dict(iter(pd.read_csv(path.with_suffix(".csv")).groupby("frame")))
    for frame in Video(path):
        if frame.index % 5 == 0 and frame.index in marked:
            xy = marked[frame.index][["x", "y"]].to_numpy() - 0.5  # box centres, from pixel corners
            yield Scene(level(frame.image), _heads(xy), exact=False)


def _simulated(rng: Generator, count: int) -> Iterator[Scene]:
    for _ in range(count):
        head_um = rng.choice([4.5, 4.5, 4.5, 8])
        cells, debris = int(rng.integers(3, 35)), rng.uniform(0.2, 4)
        chamber = Chamber(rng, (320, 320), head_um / HEAD_PX, cells, 0.6, head_um, debris)
        image = chamber.frame(0)
        if rng.random() < 0.25:  # interlaced: odd rows come from a moment later
            image[1::2] = chamber.frame(0.012)[1::2]
            yield Scene(
                level(cv2.blur(image, (1, 2))), _heads(chamber.positions(0.006)), exact=False
            )
        else:
            yield Scene(level(image), _heads(chamber.positions(0)))


def _vary(image: Array, rng: Generator) -> Array:
    gain = np.exp(rng.normal(0, 0.3)) * (-1 if rng.random() < 0.2 else 1)
    table = (np.arange(256) - 128) * gain + rng.normal(128, 8)
    return degrade(cv2.LUT(image, table.clip(0, 255).astype(np.uint8)), rng)
