"""Simulated stained smears with known heads, for training, tests and examples."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from tracker.types import Array
from workers.formats.drawing import TURN, blob, clouds, direction, fill, ovals, stroke, turned


@dataclass(frozen=True)
class Smear:
    image: Array
    heads: Array
    """Rows of x, y, length and width (pixels), and the angle that the head points in."""


def simulate(
    rng: Generator, size_px: tuple[int, int], head_px: float, cells: int, debris: float = 1.0
) -> Smear:
    extent = np.array(size_px)
    # Three layers of stain: heads, tails and debris.
    nuclei, tails, dirt = np.zeros((3, *size_px[::-1]), np.uint8)
    heads: list[tuple[float, ...]] = []
    for _ in range(cells):
        xy = rng.uniform(0, extent)
        if heads and rng.random() < 0.08:
            xy = np.array(heads[-1][:2]) + direction(rng.uniform(0, 7)) * head_px * 0.9
        if all(np.hypot(*(xy - head[:2])) > 0.8 * head_px for head in heads):
            heads.append(_sperm(nuclei, tails, rng, xy, head_px))
    for _ in range(rng.poisson(cells / 2)):  # tails of cells outside the field
        stroke(
            tails, _tail(rng, rng.uniform(0, extent), rng.uniform(0, 7), head_px), 110, head_px / 12
        )
    _debris(dirt, rng, head_px, debris * extent.prod() / (12 * head_px) ** 2)

    pale, dense, tail, other = np.abs(
        rng.normal([(0.3, 1, 0.35), (1.1, 0.8, 0.25), (0.5, 0.5, 0.25), (0.5, 0.9, 0.35)], 0.17)
    )
    amount = nuclei[..., None] / np.float32(255)
    density = (amount * pale + amount**3 * dense) * rng.uniform(0.6, 2.2)
    density += tails[..., None] / 255 * tail * rng.uniform(0.25, 1.6)
    density += dirt[..., None] / 255 * other * rng.uniform(0.8, 2)
    density += clouds(rng, nuclei.shape, head_px * 4)[..., None] * rng.uniform(0, 0.04)
    glass = rng.uniform(195, 245) * (1 - rng.beta(1, 4) * np.array([0.05, 0.5, 0.3]))
    light = cv2.GaussianBlur(glass * np.exp(-density), (0, 0), head_px * rng.uniform(0.015, 0.045))
    light += rng.normal(0, rng.uniform(0.5, 4), light.shape)
    return Smear(light.clip(0, 255).astype(np.uint8), np.reshape(heads, (-1, 5)))


def _sperm(
    nuclei: Array, tails: Array, rng: Generator, xy: Array, head_px: float
) -> tuple[float, ...]:
    odd = rng.random() < 0.55
    length = head_px * np.exp(rng.normal(0, 0.17 if odd else 0.05))
    width = length / (rng.uniform(1.1, 2.4) if odd else rng.uniform(1.4, 1.7))
    angle = rng.uniform(0, 2 * np.pi)
    shape = direction(TURN)
    shape *= np.linalg.norm(blob(rng, 0, 0.08 * odd * rng.random()), axis=1, keepdims=True)
    shape[:, 1] *= 1 + shape[:, 0] * rng.uniform(0, 0.45 if odd else 0.12)  # narrower at the neck
    shape = (shape - (shape.max(0) + shape.min(0)) / 2) / np.ptp(shape, axis=0) * (length, width)

    if rng.random() < 0.93:
        neck = xy - direction(angle) * length * 0.45
        tail = _tail(rng, neck, angle + np.pi + rng.normal(0, 0.4 if odd else 0.05), head_px)
        stroke(tails, tail, rng.uniform(70, 140), head_px / 12)
        stroke(
            tails,
            tail[:6],
            rng.uniform(130, 255),
            head_px * rng.uniform(0.11, 0.3 if odd else 0.16),
        )
        if odd and rng.random() < 0.25:  # a droplet of cytoplasm
            fill(tails, tail[2] + blob(rng, 0.4, 0.1) * head_px * 0.25, rng.uniform(100, 255))

    side = int(length) + 2
    left, top = np.floor(xy).astype(int) - side
    mask = np.zeros((2 * side, 2 * side), np.uint8)
    fill(mask, xy - (left, top) + turned(shape, angle), 255)
    y, x = np.mgrid[: 2 * side, : 2 * side] - (xy - (left, top))[::-1, None, None]
    forward = (x * np.cos(angle) + y * np.sin(angle)) / length
    acrosome = 1 / (1 + np.exp((rng.normal(0.02, 0.2 if odd else 0.05) - forward) * 12))
    stain = mask * (1 - acrosome * rng.uniform(0.35, 0.72)) * rng.uniform(0.75, 1)
    stain *= 1 + clouds(rng, mask.shape, head_px / 6) * rng.uniform(0, 0.12 if odd else 0.04)
    move = np.array([[1.0, 0, left], [0, 1, top]])
    placed = cv2.warpAffine(stain.clip(0, 255).astype(np.uint8), move, nuclei.shape[::-1])
    np.maximum(nuclei, placed, out=nuclei)
    return (*xy, length, width, angle)


def _tail(rng: Generator, start: Array, angle: float, head_px: float) -> Array:
    headings = angle + rng.normal(0, rng.choice([0.006, 0.012, 0.06]), 50).cumsum().cumsum()
    steps = direction(headings) * head_px / 5
    return np.asarray(start + steps.cumsum(0) - steps[0])


def _debris(dirt: Array, rng: Generator, head_px: float, room: float) -> None:
    def scatter(mean: float) -> Array:
        return rng.uniform(0, dirt.shape[::-1], (rng.poisson(mean * room), 2))

    def grains(xy: Array, radii: tuple[float, float], strongest: float) -> None:
        sizes = head_px * np.array(radii) * rng.uniform(0.5, 1.4, (len(xy), 2))
        inks = rng.uniform(0.25, 1, (len(xy), 1)) * strongest
        ovals(dirt, xy, sizes, rng.uniform(0, np.pi, len(xy)), inks)

    for xy in scatter(3):  # pale films and shed cytoplasm
        fill(dirt, xy + blob(rng, 0.4, 0.15) * head_px * rng.uniform(0.2, 1.5), rng.uniform(8, 45))
    for xy in scatter(0.4):  # round cells
        fill(
            dirt, xy + blob(rng, 0.1, 0.05) * head_px * rng.uniform(0.9, 1.6), rng.uniform(60, 220)
        )
    for xy in scatter(2):  # flakes of stain
        spread = head_px * rng.uniform(0.1, 0.5, 2)
        grains(xy + rng.normal(0, spread, (rng.integers(8, 90), 2)), (0.08, 0.04), 170)
    for xy in scatter(0.8):  # chains of bacteria
        steps = direction(rng.normal(0, 0.3, rng.integers(1, 10)).cumsum() + rng.uniform(0, 7))
        grains(xy + steps.cumsum(0) * head_px * 0.17, (0.08, 0.06), 255)
    grains(scatter(12), (0.07, 0.06), 200)


def write_example(folder: Path) -> tuple[list[Path], dict[str, object]]:
    """Three fields of a human smear, and the settings to analyse them with."""
    paths = [folder / f"simulated-smear-{number}.jpg" for number in (1, 2, 3)]
    for seed, path in enumerate(paths):
        smear = simulate(np.random.default_rng(seed), (960, 720), head_px=42, cells=16, debris=0.4)
        Image.fromarray(smear.image).save(path, quality=92)
    return paths, {"species": "human", "mpp": 0.1}
