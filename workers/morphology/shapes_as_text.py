"""Outlines, tails and explanations as short text, which a table's cell can hold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from workers.core.types import Array


def write_path(points: Array) -> str:
    return " ".join(f"{value:.1f}" for value in points.ravel().tolist())


def read_path(text: str) -> Array:
    return np.array(text.split(), float).reshape(-1, 2)


@dataclass(frozen=True)
class Explanation:
    """The square crop that a model saw, and a heat map (0 to 1) of what drove its decision."""

    xy: Array
    angle: float
    side: float
    heat: Array

    def write(self) -> str:
        """As text: x, y, degrees and side, then one hex digit per heat-map cell, row by row."""
        digits = np.rint(self.heat * 15).astype(np.uint8).tobytes().hex()[1::2]
        return f"{write_path(np.r_[self.xy, np.degrees(self.angle), self.side])} {digits}"

    @classmethod
    def read(cls, text: str) -> Self:
        x, y, degrees, side, digits = text.split()
        heat = np.array([int(digit, 16) for digit in digits]) / 15
        xy, cells = np.array([x, y], float), round(len(digits) ** 0.5)
        return cls(xy, np.radians(float(degrees)), float(side), heat.reshape(cells, cells))
