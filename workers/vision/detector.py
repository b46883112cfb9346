"""Find centre points in an image: follicles in a tile, heads in a frame or on a smear."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from scipy.special import expit

from workers.core.images import rescale
from workers.core.types import Array
from workers.vision.inference import infer
from workers.vision.model_files import Model
from workers.vision.networks import CLASSES, HEAT, LOG_SIZE, OFFSET, PointNet
from workers.vision.points import Points


def detect(
    model: Model,
    image: Array,
    object_px: float | None = None,
    threshold: float | None = None,
    reduced_precision: bool = False,
) -> Points:
    """Return the detections that score above the threshold, in the pixels of `image`.

    If `object_px`, the size of a typical object, is given, the image is rescaled to suit the model.
    """
    scaled = image if object_px is None else rescale(image, model.manifest.object_px / object_px)
    [points] = detect_batch(model, [scaled], threshold, reduced_precision)
    return points.scaled(np.divide(image.shape[1::-1], scaled.shape[1::-1]))


def detect_batch(
    model: Model,
    images: Sequence[Array],
    threshold: float | None = None,
    reduced_precision: bool = False,
) -> list[Points]:
    """Detect in images of equal size that are already at the model's scale."""
    network, (height, width) = cast(PointNet, model.network), images[0].shape[:2]
    bottom, right = -height % network.multiple, -width % network.multiple
    if bottom or right:
        border = 0, bottom, 0, right, cv2.BORDER_CONSTANT
        images = [cv2.copyMakeBorder(im, *border, value=padding_colour(im)) for im in images]
    batch = np.stack(images) if len(images) > 1 else images[0][None]
    maps = infer(model, batch.reshape(*batch.shape[:3], -1), reduced_precision)

    cutoff = model.manifest.threshold if threshold is None else threshold
    index, rows, columns = _peaks(maps[:, HEAT], np.log(cutoff / (1 - cutoff)))
    cells = maps[index, :, rows, columns].astype(float)
    xy = (np.column_stack([columns, rows]) + cells[:, OFFSET]) * network.stride
    points = _as_points(xy, cells)
    inside = ((xy >= -0.5) & (xy < (width - 0.5, height - 0.5))).all(1)
    return [points[inside & (index == number)] for number in range(len(images))]


def _peaks(heat: Array, min_logit: float) -> tuple[Array, Array, Array]:
    """Return the image index, row and column of each local maximum."""
    index, rows, columns = np.unravel_index(np.flatnonzero(heat >= min_logit), heat.shape)
    down, across = np.mgrid[-1:2, -1:2].reshape(2, -1, 1)
    around = (rows + down).clip(0, heat.shape[1] - 1), (columns + across).clip(0, heat.shape[2] - 1)
    is_peak = heat[index, rows, columns] >= heat[index, *around].max(0)
    return index[is_peak], rows[is_peak], columns[is_peak]


def verify(
    model: Model, image: Array, xy: Array, side: int, reduced_precision: bool = False
) -> Points:
    """Score the given places, averaging over four mirror images of a crop around each.

    Each place is centred on an output cell, so the result does not depend on where a tile started.
    The returned points keep the positions in `xy`.
    """
    if not len(xy):
        return Points.known([])
    middle, fill = side // 2, padding_colour(image)
    crops = []
    for x, y in xy.round():
        for across, down in ((1, 1), (-1, 1), (1, -1), (-1, -1)):
            move = np.array([[across, 0, middle - across * x], [0, down, middle - down * y]], float)
            crops.append(cv2.warpAffine(image, move, (side, side), None, 0, borderValue=fill))
    cell = middle // cast(PointNet, model.network).stride
    batches = np.array_split(np.stack(crops), 1 + len(crops) * side**2 // 500_000)
    cells = [infer(model, batch, reduced_precision)[:, :, cell, cell] for batch in batches]
    return _as_points(xy, np.concatenate(cells).reshape(len(xy), 4, -1).mean(1, dtype=float))


def padding_colour(image: Array) -> list[float]:
    """Return the image's median colour. Padding by reflection would add false objects."""
    step = max(max(image.shape[:2]) // 64, 1)
    sample = np.atleast_3d(image)[::step, ::step]
    ranked = np.sort(sample.reshape(-1, sample.shape[2]), axis=0, kind="stable").astype(float)
    return list(((ranked[(len(ranked) - 1) // 2] + ranked[len(ranked) // 2]) / 2).tolist())


def _as_points(xy: Array, cells: Array) -> Points:
    return Points(
        xy, np.exp(cells[:, LOG_SIZE]), cells[:, CLASSES].argmax(1), expit(cells[:, HEAT])
    )
