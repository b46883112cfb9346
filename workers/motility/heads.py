"""Find the sperm heads in a video, and track them."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from math import ceil

import cv2
import numpy as np
import pandas as pd

from tracker.drift import remove_drift
from tracker.linking import link
from tracker.paths import renumber
from tracker.stacks import Stack
from tracker.stitching import stitch
from tracker.video import Video
from workers.core.images import rescale
from workers.core.progress import Progress, unwatched
from workers.core.species import Species
from workers.core.threads import in_parallel
from workers.core.types import Array
from workers.vision.detector import detect_batch
from workers.vision.model_files import Model
from workers.vision.points import suppress

_CLIP_PIXELS = 2_400_000
"""Frames go through the network in batches of about this many pixels."""
_MIN_SCORE = 0.15
"""Detections this weak are linked too: the whole track decides whether it is a sperm."""
_SWIMMING_BONUS = 0.2
_SWIMMING_UM_S = 15
_SHARE_OF_SWIMMERS_SCORE = 0.7
_POLARITY_PENALTY = 0.3
_CORE = np.mgrid[-2:3:2, -2:3:2].reshape(2, -1).T


def normalise_contrast(image: Array) -> Array:
    """Put the background at mid-grey and give every camera about the same contrast."""
    sample = image[::3, ::3]
    share = cv2.calcHist([sample], [0], None, [256], (0, 256)).cumsum(dtype=float) / sample.size
    low, middle, high = np.searchsorted(share, (0.001, 0.5, 0.999))
    gain = 100 / max(high - middle, middle - low, 16)
    table = (np.arange(256) - middle) * gain + 128
    return cv2.LUT(image, table.round().clip(0, 255).astype(np.uint8))


def find_heads(model: Model, images: Sequence[Array], head_px: float) -> list[Array]:
    """Return rows of x, y, score and contrast (about -1 dark to 1 bright) for each image."""
    factor = model.manifest.object_px / head_px
    scaled = [normalise_contrast(rescale(image, factor, quickly=True)) for image in images]
    last, results = np.array(scaled[0].shape[::-1]) - 1, []
    zoom = np.divide(images[0].shape, scaled[0].shape)[::-1]
    detections = detect_batch(model, scaled, _MIN_SCORE, reduced_precision=True)
    for image, peaks in zip(scaled, detections, strict=True):
        heads = suppress(peaks, 0.6 * model.manifest.object_px)
        around = (heads.xy.round().astype(int)[:, None] + _CORE).clip(0, last)
        contrast = image[around[..., 1], around[..., 0]].mean(1) / 100 - 1.28
        results.append(np.column_stack([heads.scaled(zoom).xy, heads.score, contrast]))
    return results


def track_heads(
    model: Model, video: Video | Stack, species: Species, mpp: float, progress: Progress = unwatched
) -> tuple[pd.DataFrame, float | None]:
    """Return the points of the sperm tracks, and the speed of the drift removed from them."""
    head_px = species.head_length_um / mpp
    pixels = video.width * video.height * max(model.manifest.object_px / head_px, 1) ** 2

    def clips() -> Iterator[list[Array]]:
        frames = iter(video)
        while clip := list(islice(frames, ceil(_CLIP_PIXELS / pixels))):
            progress(clip[0].index / video.frames)
            yield [frame.image for frame in clip]

    heads = chain.from_iterable(in_parallel(partial(find_heads, model, head_px=head_px), clips()))
    points = stitch(link(heads, video.times_s, mpp, species.top_speed_um_s))
    points, drift_um_s = remove_drift(points)  # debris shows drift as well as dead cells do
    return renumber(points[is_sperm(points, model.manifest.threshold, video.fps)]), drift_um_s


def is_sperm(points: pd.DataFrame, threshold: float, fps: float) -> "pd.Series[bool]":
    """Decide for each point whether its track is a sperm and not debris.

    Debris does not swim, so the swimmers show what a real head scores on this microscope. Heads are
    all bright or all dark, so the opposite contrast is penalised. A short track must score higher.
    """
    moved = points.groupby("track")[["x_um", "y_um", "time_s"]].diff(max(round(fps / 5), 1))
    speed = (moved["x_um"] ** 2 + moved["y_um"] ** 2) ** 0.5 / moved["time_s"]
    tracks = points.assign(swims=(speed / _SWIMMING_UM_S).clip(0, 1) ** 2).groupby("track")
    mean = tracks[["score", "contrast", "swims"]].transform("mean").fillna(0)
    polarity = np.sign((points["score"] ** 4 * points["contrast"]).sum())
    mismatch = (-4 * polarity * mean["contrast"]).clip(0, 1)
    merit = mean["score"] + _SWIMMING_BONUS * mean["swims"] - _POLARITY_PENALTY * mismatch
    count = tracks["score"].transform("size")
    swimmers = mean["score"][(mean["swims"] > 0.5) & (merit > threshold + _SWIMMING_BONUS / 2)]
    weight = len(swimmers) / (len(swimmers) + fps)
    typical = swimmers.median() if len(swimmers) else 0
    cutoff = (1 - weight) * threshold + weight * _SHARE_OF_SWIMMERS_SCORE * typical
    return pd.Series(merit * count / (count + 0.03 * fps) >= cutoff)
