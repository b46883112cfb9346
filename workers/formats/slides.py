"""Read any part of a slide at any scale, through OpenSlide, in bounded memory."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from math import ceil, floor, isclose
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np
import openslide
from PIL import Image

from workers.core.errors import InputError
from workers.core.images import resize, resize_quickly
from workers.core.progress import Progress, unwatched
from workers.core.types import Array

_OPAQUE = 0xFF000000
_CHUNK_PX = 3072
"""No side of a single read is longer than this, whatever levels the slide has."""


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def around(cls, xy: Array, side: float) -> Self:
        return cls(round(xy[0] - side / 2), round(xy[1] - side / 2), round(side), round(side))

    def tiles(self, side: int) -> Iterator["Box"]:
        """Equal tiles of at most `side` that cover the box exactly, in reading order."""

        def cuts(start: int, length: int) -> list[tuple[int, int]]:
            count = ceil(length / side)
            edges = [start + length * index // count for index in range(count + 1)]
            return [(low, high - low) for low, high in pairwise(edges)]

        for y, height in cuts(self.y, self.height):
            for x, width in cuts(self.x, self.width):
                yield Box(x, y, width, height)

    def grown(self, margin: int, within: "Box") -> "Box":
        """Add `margin` on every side, and clip the result to `within`."""
        x, y = max(self.x - margin, within.x), max(self.y - margin, within.y)
        right = min(self.x + self.width + margin, within.x + within.width)
        bottom = min(self.y + self.height + margin, within.y + within.height)
        return Box(x, y, right - x, bottom - y)


class Slide:
    """An open slide. Boxes are in level-0 pixels, with no bounds offset. Threads may share it."""

    def __init__(self, path: Path, stated_mpp: float | None = None) -> None:
        try:
            # Not `open_slide`, which would pass off an MRXS preview as the slide.
            self._slide = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            raise InputError(
                "The slide is damaged or cut short. Copy or export it again."
            ) from error
        properties = self._slide.properties
        self._background = "#" + properties.get("openslide.background-color", "ffffff")
        self.plane = Box(0, 0, *self._slide.dimensions)
        self.bounds = Box._make(
            int(properties.get(f"openslide.bounds-{name}", default))
            for name, default in self.plane._asdict().items()
        ).grown(0, self.plane)
        """The scanned part of the plane."""
        across, down = (float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
        across, down = stated_mpp or across, stated_mpp or down
        is_plausible = 0.05 <= across <= 5 and isclose(across, down, rel_tol=0.05)
        self.mpp = across if is_plausible else None
        """Micrometres per pixel, unless the file states none or a default such as 72 dpi."""
        self._downsamples = self._slide.level_downsamples
        self.coarsest_downsample = self._downsamples[-1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._slide.close()

    def read(self, box: Box, downsample: float, progress: Progress = unwatched) -> Array:
        """Read the box as RGB, `downsample` times smaller, from the coarsest adequate level."""
        # Levels are rarely exact: 4.016 must serve a request for 4.
        level = max(bisect_right(self._downsamples, downsample * 1.02) - 1, 0)
        width, height = (max(round(length / downsample), 1) for length in box[2:])
        step_x, step_y = box.width / width, box.height / height
        side = max(floor(_CHUNK_PX * self._downsamples[level] / downsample), 1)
        image = np.empty((height, width, 3), np.uint8)
        for x, y, across, down in Box(0, 0, width, height).tiles(min(side, _CHUNK_PX)):
            progress(y / height)
            corner = round(box.x + x * step_x), round(box.y + y * step_y)
            chunk = self._read_level(corner, level, across * step_x, down * step_y)
            place = image[y : y + down, x : x + across]
            cv2.cvtColor(resize_quickly(chunk, across, down), cv2.COLOR_RGBA2RGB, place)
        return image

    def _read_level(
        self, corner: tuple[int, int], level: int, width: float, height: float
    ) -> Array:
        scale = self._downsamples[level]
        size = max(round(width / scale), 1), max(round(height / scale), 1)
        try:
            region = self._slide.read_region(corner, level, size)
        except openslide.OpenSlideError as error:
            raise InputError(
                f"The image data near x={corner[0]}, y={corner[1]} cannot be read. "
                "Copy or scan the slide again."
            ) from error
        pixels = np.asarray(region)
        if pixels.view("<u4").min() < _OPAQUE:  # unscanned pixels would be black, like tissue
            self._check_holes(pixels[..., 3] == 0, corner, level)
            glass = Image.new("RGBA", size, self._background)
            pixels = np.asarray(Image.alpha_composite(glass, region))
        return pixels

    def _check_holes(self, holes: Array, corner: tuple[int, int], level: int) -> None:
        """Raise InputError if tiles are missing where a coarser level shows tissue."""
        downsamples = self._downsamples
        coarser = min(level + 2, len(downsamples) - 1)
        shrink = downsamples[level] / downsamples[coarser]
        size = max(round(holes.shape[1] * shrink), 1), max(round(holes.shape[0] * shrink), 1)
        inner = cv2.erode(resize(holes.astype(np.uint8), *size), np.ones((9, 9)), borderValue=0) > 0
        if coarser > level and inner.any():
            coarse = np.asarray(self._slide.read_region(corner, coarser, size))
            darkest, brightest = coarse[..., :3].min(2), coarse[..., :3].max(2)
            tissue = inner & (coarse[..., 3] == 255) & (darkest < 190) & (brightest > 20)
            if tissue.sum() > 64:
                y, x = (np.argwhere(tissue)[0] * downsamples[coarser] + corner[::-1]).astype(int)
                raise InputError(
                    f"The image data near x={x}, y={y} is missing, though the overview shows "
                    "tissue there. Copy or scan the slide again."
                )
