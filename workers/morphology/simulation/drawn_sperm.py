"""One simulated sperm: its true shape, and the stain that it takes up."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from workers.core.types import Array
from workers.reports.drawing import TURN, blob, clouds, direction, fill, stroke, turned

SHAPES = ("normal", "tapered", "pyriform", "amorphous")
STEPS_PER_HEAD = 5
_OVERSAMPLING = 4
"""Heads are drawn this many times too large and then shrunk, so that their edges are exact."""


@dataclass(frozen=True)
class DrawnSperm:
    """The true geometry of a simulated cell. Lengths are in pixels."""

    xy: Array
    angle: float
    shape: str
    length: float
    width: float
    outline: Array
    acrosome_from: float
    """How far ahead of the centre the acrosome begins."""
    neck: Array
    tail: Array
    """From the neck to the tip, `STEPS_PER_HEAD` to a typical head. Empty for a loose head."""
    midpiece_steps: int

    def masks(self, corner: Array, side: int) -> tuple[Array, Array]:
        """In a square at `corner`, return the head's coverage and the depth into the acrosome."""
        fine = np.zeros((side * _OVERSAMPLING, side * _OVERSAMPLING), np.uint8)
        corners = (self.outline - corner + 0.5) * _OVERSAMPLING - 0.5
        cv2.fillPoly(fine, [np.rint(corners * 16).astype(np.int32)], 255, cv2.LINE_4, 4)
        cover = cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA) / np.float32(255)
        y, x = np.mgrid[:side, :side] - (self.xy - corner)[::-1, None, None]
        along, across = np.moveaxis(turned(np.stack([x, y], -1), -self.angle), -1, 0)
        return cover, (along - self.acrosome_from + across**2 / (3 * self.width)) / self.length


def random_sperm(rng: Generator, xy: Array, head_px: float, shape: str | None = None) -> DrawnSperm:
    shape = shape or SHAPES[rng.choice(4, p=(0.45, 0.18, 0.15, 0.22))]
    abnormal = shape != "normal"
    unit = _unit_outline(rng, shape)
    ratio = {
        "normal": rng.uniform(1.3, 1.68),
        "tapered": rng.uniform(1.75, 2.5) + rng.exponential(0.1),
        "pyriform": rng.uniform(1.45, 2.2),
        "amorphous": rng.uniform(1.05, 2.0),
    }[shape]
    length = head_px * np.exp(rng.normal(0, 0.13 if abnormal else 0.06)) * (ratio / 1.55) ** 0.45
    angle = rng.uniform(0, 2 * np.pi)
    outline = xy + turned(unit * (length, length / ratio), angle)
    off_axis = round(rng.normal(0, 2.5 if shape == "amorphous" else 0.4))
    neck = outline[len(outline) // 2 + off_axis]

    bend = rng.normal(0, 0.9 if rng.random() < 0.25 * abnormal else 0.12)
    tail = random_tail(rng, neck, angle + np.pi + np.clip(bend, -1.9, 1.9), head_px)
    share = rng.random()
    tail = tail[: 0 if share < 0.05 else rng.integers(10, 25) if share < 0.1 else None]
    acrosome_from = length * rng.normal(0.12 if abnormal else 0.03, 0.18 if abnormal else 0.08)
    parts = acrosome_from, neck, tail, int(rng.integers(4, 8))
    return DrawnSperm(xy, angle, shape, length, length / ratio, outline, *parts)


def _unit_outline(rng: Generator, shape: str) -> Array:
    """A head that points right, one unit long and one wide."""
    x, y = direction(TURN).T
    y = np.sign(y) * np.abs(y) ** rng.uniform(0.8 if shape == "tapered" else 0.95, 1.15)
    if shape == "pyriform":
        waist = np.exp(-(((x - rng.uniform(-0.85, -0.55)) / rng.uniform(0.4, 0.65)) ** 2))
        y *= (1 + x * rng.uniform(0.1, 0.3)) * (1 - waist * rng.uniform(0.2, 0.48))
    else:
        y *= 1 + x * rng.uniform(*((-0.35, 0.15) if shape == "amorphous" else (-0.05, 0.16)))
    outline = np.column_stack([x, y])
    if shape == "amorphous" and rng.random() < 0.6:  # flat sides and corners
        count = rng.integers(4, 8)
        corners = ((np.arange(count) + rng.uniform(-0.3, 0.3, count)) / count + rng.random()) % 1
        places = np.sort(corners * len(TURN)).astype(int)
        sides = [np.interp(TURN, TURN[places], v[places], period=2 * np.pi) for v in outline.T]
        outline += (np.column_stack(sides) - outline) * rng.uniform(0.55, 0.9)
    wobble = {"normal": 0.008, "amorphous": rng.uniform(0.03, 0.09)}.get(shape, 0.018)
    outline *= np.linalg.norm(blob(rng, 0, wobble), axis=1, keepdims=True)
    return np.asarray((outline - (outline.max(0) + outline.min(0)) / 2) / np.ptp(outline, axis=0))


def random_tail(rng: Generator, start: Array, angle: float, head_px: float) -> Array:
    count = round(STEPS_PER_HEAD * rng.uniform(9.5, 11.5))
    turns = rng.normal(0, rng.choice([0.006, 0.012, 0.03]), count).cumsum()
    if rng.random() < 0.08:  # coiled
        turns[rng.integers(3, 25) :] += rng.choice([-1, 1]) * rng.uniform(0.2, 0.6)
    steps = direction(angle + turns.cumsum()) * head_px / STEPS_PER_HEAD
    return np.vstack([start, start + steps.cumsum(0)])


def paint_tail(canvas: Array, sperm: DrawnSperm, rng: Generator, head_px: float) -> None:
    if not len(sperm.tail):
        return
    abnormal, ink = sperm.shape != "normal", rng.uniform(60, 130)
    stroke(canvas, sperm.tail, ink, head_px * rng.uniform(0.04, 0.09))
    width = head_px * rng.uniform(0.1, 0.32 if abnormal else 0.17)
    stroke(canvas, sperm.tail[: sperm.midpiece_steps + 1], ink * rng.uniform(1.2, 1.95), width)
    if rng.random() < (0.3 if abnormal else 0.05):  # a droplet of cytoplasm
        outline = blob(rng, 0.4, 0.1) * head_px * rng.uniform(0.12, 0.36)
        fill(canvas, sperm.tail[rng.integers(1, 4)] + outline, rng.uniform(80, 255))


def paint_head(canvas: Array, sperm: DrawnSperm, rng: Generator, palest: float) -> None:
    """Paint a fully stained nucleus, and an acrosome that fades to `palest` of that stain."""
    abnormal, side = sperm.shape != "normal", int(sperm.length * 1.5) + 4
    corner = np.floor(sperm.xy - side / 2).astype(int)
    cover, forward = sperm.masks(corner, side)
    step = 0.5 + 0.5 * np.tanh(forward * rng.uniform(4, 14))
    fading = np.clip(forward / 0.45, 0, 1) ** rng.uniform(0.7, 2)
    paling = step + (fading - step) * rng.uniform(0, 0.7)
    stain = (1 - paling * (1 - palest * rng.uniform(0.85, 1.3))) * rng.uniform(0.75, 1)
    mottling = 0.12 if abnormal else 0.05
    stain *= 1 + clouds(rng, cover.shape, sperm.length / 6) * rng.uniform(0, mottling)
    holes = np.zeros(cover.shape, np.uint8)
    for _ in range(rng.poisson(0.7)):
        at = sperm.xy - corner + direction(sperm.angle) * sperm.length * rng.uniform(0, 0.3)
        vacuole = blob(rng) * sperm.length * rng.uniform(0.03, 0.11)
        fill(holes, at + rng.normal(0, sperm.width / 8, 2) + vacuole, rng.uniform(40, 150))
    stain = (cover * stain * (255 - holes)).clip(0, 255).astype(np.uint8)
    low, high = np.maximum(corner, 0), np.minimum(corner + side, canvas.shape[::-1])
    if (high > low).all():
        (left, top), (right, bottom) = low - corner, high - corner
        area = canvas[low[1] : high[1], low[0] : high[0]]
        np.maximum(area, stain[top:bottom, left:right], out=area)
