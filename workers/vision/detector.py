"""Find centre points in an image: follicles in a tile, heads in a frame or on a smear."""

from typing import cast

import cv2
import numpy as np
from scipy.special import expit

from tracker.types import Array
from workers.formats.images import rescale
from workers.vision.inference import infer
from workers.vision.model_files import Model
from workers.vision.networks import CLASSES, HEAT, LOG_SIZE, OFFSET, PointNet
from workers.vision.points import Points


def detect(
    model: Model,
    image: Array,
    object_px: float | None = None,
    threshold: float | None = None,
    rough: bool = False,
) -> Points:
    """The peaks above the threshold, in the pixels of `image`.

    `object_px` is the size of a typical object there, if it is not what the model was trained for.
    """
    seen = image if object_px is None else rescale(image, model.manifest.object_px / object_px)
    height, width = seen.shape[:2]
    network = cast(PointNet, model.network)
    bottom, right = -height % network.multiple, -width % network.multiple
    if bottom or right:
        seen = cv2.copyMakeBorder(
            seen, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=padding(seen)
        )
    [maps] = infer(model, np.atleast_3d(seen)[None], rough)

    heat = np.ascontiguousarray(maps[HEAT])
    least = model.manifest.threshold if threshold is None else threshold
    is_peak = heat == cv2.dilate(heat, np.ones((3, 3), np.uint8))
    rows, columns = np.nonzero(is_peak & (heat >= np.log(least / (1 - least))))
    peaks = maps[:, rows, columns].T.astype(float)
    xy = (np.column_stack([columns, rows]) + peaks[:, OFFSET]) * network.stride
    found = _as_points(xy, peaks)
    inside = ((xy >= -0.5) & (xy < (width - 0.5, height - 0.5))).all(1)
    return found[inside].scaled((image.shape[1] / width, image.shape[0] / height))


def look_closely(model: Model, image: Array, xy: Array, side: int) -> Points:
    """What the network makes of each place in full precision, averaged over four mirror images.

    Each place is put on the centre of an output cell, so the result does not depend on where a
    tile happened to start. The places themselves are kept.
    """
    if not len(xy):
        return Points.known([])
    middle, fill = side // 2, padding(image)
    crops = []
    for x, y in xy.round():
        for across, down in ((1, 1), (-1, 1), (1, -1), (-1, -1)):
            move = np.array([[across, 0, middle - across * x], [0, down, middle - down * y]], float)
            crops.append(cv2.warpAffine(image, move, (side, side), None, 0, borderValue=fill))
    cell = middle // cast(PointNet, model.network).stride
    batches = np.array_split(np.stack(crops), 1 + len(crops) * side**2 // 500_000)
    cells = np.concatenate([infer(model, batch)[:, :, cell, cell] for batch in batches])
    return _as_points(xy, cells.reshape(len(xy), 4, -1).mean(1, dtype=float))


def padding(image: Array) -> list[float]:
    """The colour put around an image. A mirror would show objects that are not there."""
    step = max(max(image.shape[:2]) // 64, 1)
    sample = np.atleast_3d(image)[::step, ::step]
    ranked = np.sort(sample.reshape(-1, sample.shape[2]), axis=0, kind="stable").astype(float)
    return list(((ranked[(len(ranked) - 1) // 2] + ranked[len(ranked) // 2]) / 2).tolist())


def _as_points(xy: Array, cells: Array) -> Points:
    return Points(
        xy, np.exp(cells[:, LOG_SIZE]), cells[:, CLASSES].argmax(1), expit(cells[:, HEAT])
    )
