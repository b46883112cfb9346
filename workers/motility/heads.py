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
from workers.vision.detector import detect_each
from workers.vision.model_files import Model
from workers.vision.points import suppress

_CLIP_PIXELS = 2_400_000
"""Frames are looked at together, this many pixels at a time."""
_FAINTEST = 0.15
"""Detections this weak are linked too: the whole track decides whether it is a sperm."""
_SWIMMING_BONUS = 0.2
_SWIMMING_UM_S = 15
_LIKE_A_SWIMMER = 0.7
_WRONG_SHADE = 0.3
_CORE = np.mgrid[-2:3:2, -2:3:2].reshape(2, -1).T


def level(image: Array) -> Array:
    """Put the background at mid-grey and give every camera about the same contrast."""
    sample = image[::3, ::3]
    share = cv2.calcHist([sample], [0], None, [256], (0, 256)).cumsum(dtype=float) / sample.size
    low, middle, high = np.searchsorted(share, (0.001, 0.5, 0.999))
    gain = 100 / max(high - middle, middle - low, 16)
    table = (np.arange(256) - middle) * gain + 128
    return cv2.LUT(image, table.round().clip(0, 255).astype(np.uint8))


def find_heads(model: Model, images: Sequence[Array], head_px: float) -> list[Array]:
    """For each image, rows of x, y, score and contrast, from about -1 (dark) to 1 (bright)."""
    factor = model.manifest.object_px / head_px
    seen = [level(rescale(image, factor, quickly=True)) for image in images]
    last, found = np.array(seen[0].shape[::-1]) - 1, []
    zoom = np.divide(images[0].shape, seen[0].shape)[::-1]
    for image, peaks in zip(
        seen, detect_each(model, seen, _FAINTEST, reduced_precision=True), strict=True
    ):
        heads = suppress(peaks, 0.6 * model.manifest.object_px)
        around = (heads.xy.round().astype(int)[:, None] + _CORE).clip(0, last)
        contrast = image[around[..., 1], around[..., 0]].mean(1) / 100 - 1.28
        found.append(np.column_stack([heads.scaled(zoom).xy, heads.score, contrast]))
    return found


def track_heads(
    model: Model, video: Video | Stack, species: Species, mpp: float, progress: Progress = unwatched
) -> tuple[pd.DataFrame, float | None]:
    """The points of the tracks that are sperm, and the speed of the drift taken out of them."""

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
    """Judge each track as a whole.

    Debris does not swim, so the swimmers show how well a head scores on this microscope. That also
    shows all heads bright, or all dark. Something glimpsed only briefly must score the higher.
    """
    moved = points.groupby("track")[["x_um", "y_um", "time_s"]].diff(max(round(fps / 5), 1))
    speed = (moved["x_um"] ** 2 + moved["y_um"] ** 2) ** 0.5 / moved["time_s"]
    tracks = points.assign(swims=(speed / _SWIMMING_UM_S).clip(0, 1) ** 2).groupby("track")
    mean = tracks[["score", "contrast", "swims"]].transform("mean").fillna(0)
    shade = np.sign((points["score"] ** 4 * points["contrast"]).sum())
    wrong = (-4 * shade * mean["contrast"]).clip(0, 1)
    merit = mean["score"] + _SWIMMING_BONUS * mean["swims"] - _WRONG_SHADE * wrong
    count = tracks["score"].transform("size")
    swimmers = mean["score"][(mean["swims"] > 0.5) & (merit > threshold + _SWIMMING_BONUS / 2)]
    trust = len(swimmers) / (len(swimmers) + fps)
    typical = swimmers.median() if len(swimmers) else 0
    bar = (1 - trust) * threshold + trust * _LIKE_A_SWIMMER * typical
    return pd.Series(merit * count / (count + 0.03 * fps) >= bar)
