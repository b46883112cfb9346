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
    """The peaks above the threshold, in the pixels of `image`.

    `object_px` is the size of a typical object there, if it is not what the model was trained for.
    """
    seen = image if object_px is None else rescale(image, model.manifest.object_px / object_px)
    [found] = detect_each(model, [seen], threshold, reduced_precision)
    return found.scaled(np.divide(image.shape[1::-1], seen.shape[1::-1]))


def detect_each(
    model: Model,
    images: Sequence[Array],
    threshold: float | None = None,
    reduced_precision: bool = False,
) -> list[Points]:
    """The same for images of one size, at the model's scale. Small ones are quicker together."""
    network, (height, width) = cast(PointNet, model.network), images[0].shape[:2]
    bottom, right = -height % network.multiple, -width % network.multiple
    if bottom or right:
        images = [
            cv2.copyMakeBorder(each, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=padding(each))
            for each in images
        ]
    batch = np.stack(images) if len(images) > 1 else images[0][None]
    maps = infer(model, batch.reshape(*batch.shape[:3], -1), reduced_precision)

    least = model.manifest.threshold if threshold is None else threshold
    index, rows, columns = _peaks(maps[:, HEAT], np.log(least / (1 - least)))
    cells = maps[index, :, rows, columns].astype(float)
    xy = (np.column_stack([columns, rows]) + cells[:, OFFSET]) * network.stride
    found, inside = (
        _as_points(xy, cells),
        ((xy >= -0.5) & (xy < (width - 0.5, height - 0.5))).all(1),
    )
    return [found[inside & (index == number)] for number in range(len(images))]


def _peaks(heat: Array, least: float) -> tuple[Array, Array, Array]:
    """The image, row and column of each cell that none of its neighbours is above."""
    index, rows, columns = np.unravel_index(np.flatnonzero(heat >= least), heat.shape)
    down, across = np.mgrid[-1:2, -1:2].reshape(2, -1, 1)
    around = (rows + down).clip(0, heat.shape[1] - 1), (columns + across).clip(0, heat.shape[2] - 1)
    is_peak = heat[index, rows, columns] >= heat[index, *around].max(0)
    return index[is_peak], rows[is_peak], columns[is_peak]


def look_closely(
    model: Model, image: Array, xy: Array, side: int, reduced_precision: bool = False
) -> Points:
    """What the network makes of each place, averaged over four mirror images.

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
    cells = np.concatenate(
        [infer(model, each, reduced_precision)[:, :, cell, cell] for each in batches]
    )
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
