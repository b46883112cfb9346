"""Simulated stained smears with known cells, for training, tests and examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from workers.core.types import Array
from workers.morphology.simulation import drawn_sperm
from workers.morphology.simulation.drawn_sperm import DrawnSperm, random_sperm, random_tail
from workers.reports.drawing import blob, clouds, direction, fill, ovals, stroke


@dataclass(frozen=True)
class Smear:
    image: Array
    cells: Sequence[DrawnSperm]

    @property
    def heads(self) -> Array:
        """Rows of x, y, length and width (pixels), and the angle that the head points in."""
        return np.reshape([(*c.xy, c.length, c.width, c.angle) for c in self.cells], (-1, 5))


def simulate(
    rng: Generator, size_px: tuple[int, int], head_px: float, cells: int, debris: float = 1.0
) -> Smear:
    drawn: list[DrawnSperm] = []
    for _ in range(cells):
        xy = rng.uniform(0, size_px)
        if drawn and rng.random() < 0.08:
            xy = drawn[-1].xy + direction(rng.uniform(0, 7)) * head_px * 0.9
        if all(np.hypot(*(xy - cell.xy)) > 0.8 * head_px for cell in drawn):
            drawn.append(random_sperm(rng, xy, head_px))
    return photograph(rng, size_px, head_px, drawn, debris)


def close_up(rng: Generator, side: int, head_px: float, shape: str | None = None) -> Smear:
    """Simulate one cell in the middle, which is listed first, and sometimes a neighbour."""
    middle = np.full(2, (side - 1) / 2)
    drawn = [random_sperm(rng, middle, head_px, shape)]
    if rng.random() < 0.25:
        away = direction(rng.uniform(0, 7)) * drawn[0].length * rng.uniform(0.8, 1.4)
        drawn.append(random_sperm(rng, middle + away, head_px))
    return photograph(rng, (side, side), head_px, drawn, rng.exponential(3))


def photograph(
    rng: Generator,
    size_px: tuple[int, int],
    head_px: float,
    cells: Sequence[DrawnSperm],
    debris: float,
) -> Smear:
    """Render the cells among debris, with a random stain and a random microscope."""
    heads, tails, dirt = np.zeros((3, *size_px[::-1]), np.uint8)
    room = np.prod(size_px) / (12 * head_px) ** 2
    for _ in range(rng.poisson(len(cells) / 2)):  # tails of cells outside the field
        tail = random_tail(rng, rng.uniform(0, size_px), rng.uniform(0, 7), head_px)
        stroke(tails, tail, 95, head_px / 14)
    _droplets(tails, rng, head_px, debris * room)
    _debris(dirt, rng, head_px, debris * room)
    palest = np.exp(rng.uniform(np.log(0.07), np.log(0.75)))
    for cell in cells:
        drawn_sperm.paint_tail(tails, cell, rng, head_px)
        drawn_sperm.paint_head(heads, cell, rng, palest)

    pale, dense, tail, other = np.abs(
        rng.normal([(0.35, 1, 0.3), (1.0, 0.7, 0.2), (0.5, 0.5, 0.2), (0.5, 0.9, 0.35)], 0.15)
    ).astype(np.float32)
    amount = heads[..., None] / np.float32(255)
    # A pale acrosome can be seen only in a strong stain.
    density = (amount * pale + amount**3 * dense) * float(rng.uniform(0.7, 1.9) / palest**0.4)
    beside = np.maximum(1 - amount / np.float32(palest), 0.3) / 255
    density += tails[..., None] * beside * tail * float(np.exp(rng.uniform(-0.9, 1.1)))
    density += dirt[..., None] * beside * other * rng.uniform(0.8, 2)
    density += clouds(rng, heads.shape, head_px * 4)[..., None] * rng.uniform(0, 0.04)
    return Smear(_through_microscope(cv2.exp(-density), rng, head_px), cells)


def _through_microscope(passed: Array, rng: Generator, head_px: float) -> Array:
    light: Array = cv2.GaussianBlur(passed, (0, 0), head_px * rng.uniform(0.01, 0.045))
    if rng.random() < 0.4:  # a closed condenser puts a dark rim and a bright halo on edges
        light += (light - cv2.GaussianBlur(light, (0, 0), head_px / 16)) * rng.uniform(0, 1.3)
    if rng.random() < 0.4:  # red and blue come to focus in different places
        shift = rng.normal(0, head_px / 60, 2)
        for channel, sign in ((0, 1), (2, -1)):
            move = np.column_stack([np.eye(2), sign * shift])
            light[..., channel] = cv2.warpAffine(
                light[..., channel], move, light.shape[1::-1], borderMode=cv2.BORDER_REPLICATE
            )
    light *= rng.uniform(185, 245) * (1 - rng.beta(1, 4) * np.abs(rng.normal(0, 0.3, 3)))
    light += rng.standard_normal(light.shape, np.float32) * rng.uniform(0.5, 4)
    return light.clip(0, 255).astype(np.uint8)


def _droplets(canvas: Array, rng: Generator, head_px: float, room: float) -> None:
    """Shed cytoplasm: as round as a head, but evenly stained, like a tail."""
    for xy in rng.uniform(0, canvas.shape[::-1], (rng.poisson(3 * room), 2)):
        outline = blob(rng, 0.2, 0.04) * head_px * rng.uniform(0.1, 0.42)
        fill(canvas, xy + outline, rng.uniform(70, 255))


def _debris(dirt: Array, rng: Generator, head_px: float, room: float) -> None:
    def scatter(mean: float) -> Array:
        return rng.uniform(0, dirt.shape[::-1], (rng.poisson(mean * room), 2))

    def grains(xy: Array, radii: tuple[float, float], strongest: float) -> None:
        sizes = head_px * np.array(radii) * rng.uniform(0.5, 1.4, (len(xy), 2))
        inks = rng.uniform(0.25, 1, (len(xy), 1)) * strongest
        ovals(dirt, xy, sizes, rng.uniform(0, np.pi, len(xy)), inks)

    for xy in scatter(3):  # pale films
        fill(dirt, xy + blob(rng, 0.4, 0.15) * head_px * rng.uniform(0.2, 1.5), rng.uniform(8, 45))
    for xy in scatter(0.3):  # round cells
        outline = blob(rng, 0.1, 0.05) * head_px * rng.uniform(0.9, 1.6)
        fill(dirt, xy + outline, rng.uniform(60, 220))
    for xy in scatter(2):  # flakes of stain
        spread = head_px * rng.uniform(0.1, 0.5, 2)
        grains(xy + rng.normal(0, spread, (rng.integers(8, 90), 2)), (0.08, 0.04), 170)
    for xy in scatter(1.2):  # chains of bacteria
        steps = direction(rng.normal(0, 0.3, rng.integers(1, 10)).cumsum() + rng.uniform(0, 7))
        for at in xy + steps.cumsum(0) * head_px * 0.16:
            fill(dirt, at + blob(rng) * head_px * 0.07, 255)
    grains(scatter(12), (0.07, 0.06), 200)


def write_example(folder: Path) -> tuple[list[Path], dict[str, object]]:
    """Write three fields of a human smear. Return them with the settings to analyse them."""
    paths = [folder / f"simulated-smear-{number}.jpg" for number in (1, 2, 3)]
    for seed, path in enumerate(paths):
        smear = simulate(np.random.default_rng(seed), (960, 720), head_px=42, cells=16, debris=0.4)
        Image.fromarray(smear.image).save(path, quality=92)
    return paths, {"species": "human", "mpp": 0.1}
