"""Stream the frames of a TIFF stack, or of numbered images."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image, ImageSequence

from tracker.errors import InputError
from tracker.frames import frame_number, numbered_frames
from tracker.tiff_metadata import read_metadata
from tracker.types import Array

MAX_FRAME_PIXELS = 40_000_000
_FORMATS = ["BMP", "JPEG", "PNG", "TIFF"]
_ERRORS = (OSError, ValueError, SyntaxError, TypeError, zlib.error, Image.DecompressionBombError)


@dataclass(frozen=True)
class Frame:
    index: int
    time_s: float
    image: Array
    """8-bit grey."""


def check_size(width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        limit = MAX_FRAME_PIXELS // 10**6
        raise InputError(f"The frames have over {limit} megapixels. Export smaller ones.")


def as_grey(pixels: Array) -> Array:
    """Stretch deeper frames over 8 bits, but never so far that noise looks like cells."""
    if pixels.dtype == np.uint8:
        return pixels
    sample = pixels[::2, ::2].astype(np.float32)
    low, high = np.percentile(sample, (0.005, 99.995))
    noise = np.median(np.abs(np.diff(sample[::4])))
    gain = 255 / max(high - low, 60 * noise, 1e-9)
    return np.asarray(((pixels - np.float32(low)) * np.float32(gain)).clip(0, 255), np.uint8)


class Stack:
    """A TIFF stack or numbered images. A missing number counts as a dropped frame."""

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self.path, self._files, metadata = path, numbered_frames(path), read_metadata(path)
        self.mpp = metadata.mpp
        try:
            with Image.open(path, formats=_FORMATS) as image:
                self.width, self.height = image.size
            numbers = [*map(frame_number, self._files)] or range(_count_pages(path))
        except _ERRORS as error:
            raise InputError(
                "The image is damaged or cut short. Copy or export it again."
            ) from error
        check_size(self.width, self.height)
        self.frames = len(numbers)
        if self.frames < 2:
            raise InputError("It is a single image. Give a video, a stack or numbered frames.")
        self.stated_fps = 1 / metadata.seconds_per_frame if metadata.seconds_per_frame else None
        if not (rate := fps or self.stated_fps):
            raise InputError("The frames are not timed. Give the frames per second (--fps).")
        if not (step := min(np.diff(numbers))):
            raise InputError("Two frames have the same number. Remove or rename one.")
        self.fps = float(rate)
        self.times_s = [float(number - numbers[0]) / step / self.fps for number in numbers]

    def __iter__(self) -> Iterator[Frame]:
        count = 0
        try:
            for time_s, pixels in zip(self.times_s, self._pixels(), strict=True):
                if pixels.shape[:2] != (self.height, self.width):
                    raise InputError(f"Frame {count} has another size than the first. Remove it.")
                if pixels.ndim == 3:
                    pixels = cv2.cvtColor(np.ascontiguousarray(pixels[..., :3]), cv2.COLOR_RGB2GRAY)
                yield Frame(count, time_s, as_grey(pixels))
                count += 1
        except _ERRORS as error:
            raise cut_short(count, self.frames) from error

    def _pixels(self) -> Iterator[Array]:
        for path in self._files or [self.path]:
            with Image.open(path, formats=_FORMATS) as file:
                if not self._files and getattr(file, "n_frames", 1) == 1:
                    yield from tifffile.memmap(path, mode="r")  # how ImageJ saves large stacks
                    return
                for page in ImageSequence.Iterator(file):
                    yield np.asarray(page if page.mode[0] in "IF" else page.convert("L"))


def _count_pages(path: Path) -> int:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return 1
    with tifffile.TiffFile(path) as tiff:
        pages, series = len(tiff.pages), tiff.series[0]
        metadata = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
        shape = metadata.get("shape", ())
        expected = metadata.get("images") or (
            shape[0] if len(shape) > tiff.pages.first.ndim else pages
        )
        stacked = [
            n for axis, n in zip(series.axes, series.shape, strict=True) if axis not in "YXS"
        ]
        end = (series.dataoffset or 0) + series.nbytes * bool(series.dataoffset)
    if len(stacked) > 1:
        raise InputError("The stack has several channels or slices. Save one of them by itself.")
    if end > path.stat().st_size or max(pages, *stacked, 1) < expected:
        raise cut_short(min(pages, path.stat().st_size * expected // max(end, 1)), expected)
    return int(max(pages, *stacked, 1))


def cut_short(read: int, expected: int) -> InputError:
    return InputError(
        f"The video is damaged or cut short: {read} of {expected or 'its'} frames could be read. "
        "Copy or export it again."
    )
