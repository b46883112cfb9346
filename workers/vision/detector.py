"""Find centre points in an image: follicles in a tile, heads in a frame or on a smear."""

from typing import cast

import cv2
import numpy as np
import torch
from scipy.special import expit

from tracker.types import Array
from workers.formats.images import rescale
from workers.vision.model_files import Model
from workers.vision.networks import CLASSES, HEAT, LOG_SIZE, OFFSET, PointNet, as_batch
from workers.vision.points import Points


def detect(
    model: Model, image: Array, object_px: float | None = None, threshold: float | None = None
) -> Points:
    """The peaks above the threshold, in the pixels of `image`.

    `object_px` is the size of a typical object there, if it is not what the model was trained for.
    """
    seen = image if object_px is None else rescale(image, model.manifest.object_px / object_px)
    height, width = seen.shape[:2]
    network = cast(PointNet, model.network)
    bottom, right = -height % network.multiple, -width % network.multiple
    padded = cv2.copyMakeBorder(seen, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=padding(seen))
    with torch.inference_mode():
        maps = network(as_batch(np.atleast_3d(padded)[None], model.device))[0].cpu().numpy()

    heat = np.ascontiguousarray(maps[HEAT])
    least = model.manifest.threshold if threshold is None else threshold
    is_peak = heat == cv2.dilate(heat, np.ones((3, 3), np.uint8))
    rows, columns = np.nonzero(is_peak & (heat >= np.log(least / (1 - least))))
    peaks = maps[:, rows, columns].T.astype(float)
    xy = (np.column_stack([columns, rows]) + peaks[:, OFFSET]) * network.stride
    found = Points(
        xy, np.exp(peaks[:, LOG_SIZE]), peaks[:, CLASSES].argmax(1), expit(peaks[:, HEAT])
    )
    inside = ((xy >= -0.5) & (xy < (width - 0.5, height - 0.5))).all(1)
    return found[inside].scaled((image.shape[1] / width, image.shape[0] / height))


def padding(image: Array) -> list[float]:
    """The colour put around an image. A mirror would show objects that are not there."""
    return [float(value) for value in np.median(np.atleast_3d(image)[::8, ::8], axis=(0, 1))]
