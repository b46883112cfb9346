"""Find the tissue sections on a slide's thumbnail."""

from dataclasses import dataclass

import cv2
import numpy as np

from workers.core.progress import Progress
from workers.core.types import Array
from workers.follicles.outlines import inside
from workers.formats.slides import Box, Slide

_THUMBNAIL_MPP = 10
_THUMBNAIL_PIXELS = 16e6
_CRACK_UM = 50
"""Pieces of tissue closer than this are one section."""


@dataclass(frozen=True)
class Section:
    """One piece of tissue on a slide. Coordinates are level-0 pixels."""

    number: int
    outline: list[list[int]]
    slack: float
    """How far outside the outline the tissue's true edge may lie."""
    area_um2: float

    def box(self, within: Box) -> Box:
        return Box(*cv2.boundingRect(np.array(self.outline, np.int32))).grown(
            round(self.slack), within
        )

    def tiles(self, within: Box, side: int) -> list[Box]:
        """Tiles that cover the section, each trimmed to the tissue in it."""
        bounds = self.box(within)
        step = max(self.slack, max(bounds[2:]) / 2000)
        mask = np.zeros(
            [int(length / step) + 1 for length in (bounds.height, bounds.width)], np.uint8
        )
        outline = [((np.array(self.outline) - bounds[:2]) / step).astype(np.int32)]
        cv2.polylines(cv2.fillPoly(mask, outline, 1), outline, True, 1, 5)
        tiles = []
        for tile in bounds.tiles(side):
            left, top = int((tile.x - bounds.x) / step), int((tile.y - bounds.y) / step)
            piece = mask[top:, left:][: int(tile.height / step) + 2, : int(tile.width / step) + 2]
            x, y, width, height = cv2.boundingRect(piece)
            edges = np.array([left + x, top + y, width, height]) * step + (*bounds[:2], 0, 0)
            if min((trimmed := Box(*map(round, edges)).grown(0, tile))[2:]) > 0:
                tiles.append(trimmed)
        return tiles

    def contains(self, xy: Array, slack: float = 0) -> Array:
        """Whether each point is in the section, or within `slack` of it."""
        return inside(self.outline, xy, self.slack + slack)


def find_sections(
    slide: Slide, mpp: float, smallest_um2: float, progress: Progress
) -> list[Section]:
    """Return the slide's sections, numbered from 1 in reading order."""
    bounds = slide.bounds
    downsample = max(
        min(_THUMBNAIL_MPP / mpp, max(bounds.width, bounds.height) / 512),
        (bounds.width * bounds.height / _THUMBNAIL_PIXELS) ** 0.5,
        1,
    )
    mask = _tissue(slide.read(bounds, downsample, progress), round(_CRACK_UM / (mpp * downsample)))
    step = np.array([bounds.width, bounds.height]) / mask.shape[::-1]
    pixel_um2 = float(step.prod()) * mpp**2
    smallest = min(smallest_um2 / pixel_um2, mask.size / 5)  # a close-up may show less than that
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    large = [contour for contour in contours if cv2.contourArea(contour) >= smallest]
    sections = []
    for number, contour in enumerate(_in_reading_order(large), 1):
        x, y, width, height = cv2.boundingRect(contour)
        filled = cv2.fillPoly(np.zeros((height, width), np.uint8), [contour - (x, y)], 1)
        outline = (cv2.approxPolyDP(contour, 0.7, True)[:, 0] + 0.5) * step + bounds[:2]
        area_um2 = round(cv2.countNonZero(filled) * pixel_um2)
        sections.append(Section(number, outline.astype(int).tolist(), 1.5 * downsample, area_um2))
    return sections


def _tissue(thumbnail: Array, crack_px: int) -> Array:
    """Mask what is darker, more coloured or more textured than the glass, even if that is dim."""
    red, green, blue = cv2.split(cv2.medianBlur(thumbnail, 3))
    darkest, square = cv2.min(cv2.min(red, green), blue), np.ones((7, 7), np.uint8)
    colour = cv2.subtract(cv2.max(cv2.max(red, green), blue), darkest)
    texture = cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, square)
    even = (texture <= 4) & (darkest > 150)
    scanned = even & (darkest < 255)
    has_glass = scanned.mean() > 0.02
    glass = np.median(darkest[scanned]) if has_glass else 255
    tint = np.median(colour[scanned]) if has_glass else 0
    # Pale tissue can look even at this scale. It must not be taken for very dark glass.
    glass = max(glass, np.percentile(darkest[::4, ::4], 99.5) - 45)
    is_dark = (darkest < glass - 14) & ~(even & (darkest > glass - 40))
    # Eroding takes back the width that the gradient's square added.
    is_textured = cv2.erode(texture, np.ones((9, 9), np.uint8)) > 12
    mask: Array = (is_dark | is_textured | ((colour > tint + 15) & ~even)).astype(np.uint8)
    mask = cv2.medianBlur(mask, 3)
    side = int(np.clip(crack_px, 3, 31)) | 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, disc)


def _in_reading_order(contours: list[Array]) -> list[Array]:
    """Sort by rows. A row is the topmost section and all whose middles are above its bottom."""
    waiting, ordered = sorted(contours, key=lambda contour: contour[..., 1].min()), []
    while waiting:
        bottom = waiting[0][..., 1].max()
        row = [contour for contour in waiting if _middle(contour)[1] <= bottom]
        waiting = [contour for contour in waiting if _middle(contour)[1] > bottom]
        ordered += sorted(row, key=lambda contour: _middle(contour)[0])
    return ordered


def _middle(contour: Array) -> Array:
    return np.asarray((contour.min((0, 1)) + contour.max((0, 1))) / 2)
