"""Rebuild the shipped detector of heads in videos."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from tracker.video import open_video
from workers.core.progress import Progress, nth, within
from workers.core.species import SPECIES
from workers.core.types import Array
from workers.motility.heads import normalise_contrast, track_heads
from workers.motility.simulation.simulator import Chamber
from workers.vision.detector import detect
from workers.vision.manifest import Manifest
from workers.vision.model_files import Model, for_inference
from workers.vision.points import Points, Tally, match
from workers.vision.training.augment import degrade
from workers.vision.training.detector_training import Scene, TrainingRequest, train_detector
from workers.vision.training.loop import untrained

HEAD_PX = 9
VISEM = ("11", "12", "19")

MANIFEST = Manifest(
    name="video-heads",
    task="video-heads",
    network="PointNet",
    architecture={"channels": 1, "widths": [16, 16, 32, 48], "depths": [0, 1, 1, 2], "stride": 4},
    classes=["sperm"],
    object_px=HEAD_PX,
    threshold=0.45,
    training_data=[
        "Simulated videos",
        "VISEM-Tracking videos 11, 12 and 19: Thambawita et al. 2023; CC BY 4.0",
    ],
)


def video_heads(data: Path, effort: float, progress: Progress) -> Model:
    """Train on all three VISEM videos. Each is scored by a model trained on the other two."""
    *held_out, model = train(data, effort, progress)
    return with_scores(data, dict(zip(VISEM, held_out, strict=True)), model)


def train(data: Path, effort: float, progress: Progress) -> Iterator[Model]:
    """Yield a model with each VISEM video left out, and then one trained on all of them."""
    rng = np.random.default_rng(0)
    simulated = list(_simulated(rng, round(2500 * effort) + 1))
    base = untrained(MANIFEST, seed=0)
    request = TrainingRequest([(1, simulated)], _augment, crop_px=128, batch=16, zoom=1.45)
    train_detector(base, request, round(6000 * effort), rng, within(progress, 0, 0.35))
    real = {name: list(_visem(data, name, base)) for name in VISEM}
    for index, left_out in enumerate([*VISEM, None]):
        used = [scenes for name, scenes in real.items() if name != left_out]
        sources = [(0.5, simulated), *((0.5 / len(used), scenes) for scenes in used)]
        model, step = deepcopy(base), nth(within(progress, 0.35, 1), index, 4)
        tuning = replace(request, sources=sources, rate=2e-3)
        train_detector(model, tuning, round(4000 * effort), rng, step)
        yield model


def with_scores(data: Path, held_out: Mapping[str, Model], model: Model) -> Model:
    folder = data / "motility"
    scores = {
        f"VISEM {name}, left out": score(fold, [folder / "visem" / f"{name}.mp4"], 0.5)
        for name, fold in held_out.items()
    }
    f1s = ", ".join(f"{scored['f1']:.2f}" for scored in scores.values())
    scores["SVIA"] = score(model, sorted((folder / "svia").glob("*.mp4")), 0.33)
    tested_on = (
        f"Heads were found with F1 {f1s} in three real phase-contrast videos, each left out "
        f"of training in turn, and {scores['SVIA']['f1']:.2f} in three bright-field videos from "
        "another lab. All were human; it has seen other species only in simulation."
    )
    manifest = MANIFEST.model_copy(update={"scores": scores, "tested_on": tested_on})
    return Model(manifest, model.network)


def score(model: Model, videos: Sequence[Path], mpp: float) -> dict[str, float]:
    """Score the tracked heads against the table beside each video. A match lies within 8 px."""
    tally, identity = Tally(), {}
    for path in videos:
        truth = pd.read_csv(path.with_suffix(".csv"))
        truth = truth[truth["kind"] == "sperm"] if "kind" in truth else truth
        tracked, _ = track_heads(for_inference(model), open_video(path), SPECIES["human"], mpp)
        for frame, marked in truth.groupby("frame"):
            here = tracked[tracked["frame"] == frame]
            tally.add(marked[["x", "y"]].to_numpy(), here[["x", "y"]].to_numpy(), 8)
        if "track" in truth:
            identity = {"idf1": idf1(truth, tracked, 8)}
    return tally.scores() | identity


def idf1(truth: pd.DataFrame, tracked: pd.DataFrame, radius: float) -> float:
    """F1 when each true track may be paired with only one found track (Ristani et al. 2016)."""
    pairs = truth.merge(tracked, on="frame", suffixes=("", "_found"))
    near = pairs[np.hypot(pairs["x"] - pairs["x_found"], pairs["y"] - pairs["y_found"]) <= radius]
    shared = pd.crosstab(near["track"], near["track_found"]).to_numpy()
    matched = shared[linear_sum_assignment(shared, maximize=True)].sum()
    return round(float(2 * matched / (len(truth) + len(tracked))), 3)


def _heads(xy: Array) -> Points:
    return Points.known([(x, y, HEAD_PX, 0) for x, y in xy])


def _visem(data: Path, name: str, model: Model) -> Iterator[Scene]:
    """Yield labelled frames. The labels are a few pixels off, so they snap to `model`'s centres."""
    path = data / "motility" / "visem" / f"{name}.mp4"
    marked = dict(iter(pd.read_csv(path.with_suffix(".csv")).groupby("frame")))
    for frame in open_video(path):
        if frame.index % 7 == 0 and frame.index in marked:
            xy = marked[frame.index][["x", "y"]].to_numpy() - 0.5  # box centres, from pixel corners
            image = normalise_contrast(frame.image)
            detected = detect(model, image, threshold=0.1, reduced_precision=True).xy
            marks, matched = match(xy, detected, 7)
            xy[marks] = detected[matched]
            yield Scene(image, _heads(xy), exact=False)


def _simulated(rng: Generator, count: int) -> Iterator[Scene]:
    for _ in range(count):
        head_um = rng.choice([4.5, 4.5, 4.5, 8])
        cells, debris = int(rng.integers(3, 35)), rng.uniform(0.2, 4)
        chamber = Chamber(rng, (320, 320), head_um / HEAD_PX, cells, 0.6, head_um, debris)
        image = chamber.frame(0)
        if rng.random() < 0.25:  # interlaced: odd rows come from a moment later
            image[1::2] = chamber.frame(0.012)[1::2]
            image = cv2.blur(image, (1, 2)) if rng.random() < 0.5 else image
            yield Scene(normalise_contrast(image), _heads(chamber.positions(0.006)), exact=False)
        else:
            yield Scene(normalise_contrast(image), _heads(chamber.positions(0)))


def _augment(image: Array, rng: Generator) -> Array:
    gain = np.exp(rng.normal(0, 0.3)) * (-1 if rng.random() < 0.2 else 1)
    table = (np.arange(256) - 128) * gain + rng.normal(128, 8)
    image = degrade(cv2.LUT(image, table.clip(0, 255).astype(np.uint8)), rng)
    # Video codecs wipe out faint tails and grain, but keep the heads.
    return cv2.bilateralFilter(image, 5, rng.uniform(5, 30), 3) if rng.random() < 0.15 else image
