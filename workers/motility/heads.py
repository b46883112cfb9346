"""Find the sperm heads in a video, and track them."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
import pandas as pd

from tracker.linking import link, renumber
from tracker.types import Array
from tracker.video import Frame, Video
from workers.formats.images import rescale
from workers.species import Species
from workers.threads import in_parallel
from workers.vision.detector import detect
from workers.vision.model_files import Model
from workers.vision.points import suppress

_FAINTEST = 0.2
"""Detections this weak are linked too: a track's mean score decides whether it is a sperm."""


def level(image: Array) -> Array:
    """Put the background at mid-grey and give every camera about the same contrast."""
    low, middle, high = np.percentile(image[::3, ::3], (0.1, 50, 99.9))
    gain = 100 / max(high - middle, middle - low, 16)
    table = (np.arange(256) - middle) * gain + 128
    return cv2.LUT(image, table.round().clip(0, 255).astype(np.uint8))


def find_heads(model: Model, image: Array, head_px: float) -> Array:
    """Rows of x, y and score."""
    seen = rescale(image, model.manifest.object_px / head_px)
    heads = detect(model, level(seen), threshold=_FAINTEST)
    heads = heads.scaled(np.divide(image.shape, seen.shape)[::-1])
    heads = suppress(heads, 0.6 * head_px)
    return np.column_stack([heads.xy, heads.score])


def track_heads(
    model: Model, video: Video, species: Species, mpp: float, progress: Callable[[float], None]
) -> pd.DataFrame:
    """Rows of track, frame, x, y and score, for the tracks that are sperm."""

    def frames() -> Iterator[Frame]:
        for frame in video:
            progress(frame.index / video.frames)
            yield frame

    head_px = species.head_length_um / mpp
    heads = in_parallel(lambda frame: find_heads(model, frame.image, head_px), frames())
    points = link(heads, video.fps, mpp, species.top_speed_um_s)
    is_sperm = points.groupby("track")["score"].transform("mean") >= model.manifest.threshold
    return renumber(points[is_sperm])
