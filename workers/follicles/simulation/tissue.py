"""Paint simulated ovarian tissue: stroma, and the structures that can be taken for follicles.

Lengths are in micrometres. An ink is four amounts: haematoxylin, eosin, fine grain and coarse
grain. `Tissue.photograph` turns them into colour.
"""

import cv2
import numpy as np
import shapely
from numpy.random import Generator
from numpy.typing import ArrayLike

from workers.core.images import resize
from workers.core.types import Array
from workers.reports import drawing
from workers.reports.drawing import blob, clouds, direction

CLEAR = np.zeros(4)


class Tissue:
    """A canvas with the random appearance of one animal, fixative and stain."""

    def __init__(self, rng: Generator, width_um: float, height_um: float, mpp: float) -> None:
        self.rng, self.mpp = rng, mpp
        self.extent = np.array([width_um, height_um])
        self.canvas = np.zeros((round(height_um / mpp), round(width_um / mpp), 4), np.uint8)
        self.matrix = np.array([rng.uniform(8, 40), rng.uniform(45, 115), 14, 10])
        self.chromatin = np.array([rng.uniform(85, 190), rng.uniform(40, 90), 30, 25])
        self.nucleus_um = rng.uniform(2.1, 3.2)
        self.shrinkage = rng.beta(1, 2.5)

    def ink(self, base: Array, strength: float = 1.0, spread: float = 0.12) -> Array:
        return np.asarray(base * strength * np.exp(self.rng.normal(0, spread, 4))).clip(0, 255)

    def fill(self, outline: Array, ink: Array) -> None:
        drawing.fill(self.canvas, outline / self.mpp - 0.5, ink)

    def stroke(self, paths: Array, ink: Array, width_um: float) -> None:
        drawing.stroke(self.canvas, paths / self.mpp - 0.5, ink, width_um / self.mpp)

    def outline(self, outline: Array, ink: Array, width_um: float) -> None:
        self.stroke(np.vstack([outline, outline[:1]]), ink, width_um)

    def ovals(self, xy: Array, radii_um: ArrayLike, angles: Array, ink: Array) -> None:
        radii = np.asarray(radii_um) * self.rng.uniform(0.7, 1.25, (len(xy), 2)) / self.mpp - 0.4
        inks = (ink * self.rng.uniform(0.6, 1.25, (len(xy), 1))).clip(0, 255)
        drawing.ovals(self.canvas, xy / self.mpp - 0.5, radii.clip(0.1), angles, inks)

    def nuclei(self, xy: Array, stretch: float = 1.15, angles: Array | None = None) -> None:
        angles = self.rng.uniform(0, np.pi, len(xy)) if angles is None else angles
        radii = self.nucleus_um * np.array([stretch**0.8, 1 / stretch])
        self.ovals(xy, radii, angles, self.ink(self.chromatin))

    def ring(self, outline: Array, spacing_um: float, stretch: float, share: float = 1.0) -> None:
        """Paint nuclei along an outline. A `stretch` over 1 lays them flat; under 1, upright."""
        closed = np.vstack([outline, outline[:1]])
        steps = np.diff(closed, axis=0)
        length = np.concatenate([[0], np.hypot(*steps.T).cumsum()])
        count = max(round(length[-1] / spacing_um), 3)
        at = (np.arange(count) + self.rng.normal(self.rng.random(), 0.17, count)) % count
        at = at[self.rng.random(count) < share] * length[-1] / count
        xy = np.column_stack([np.interp(at, length, axis) for axis in closed.T])
        along = steps[np.searchsorted(length, at).clip(1, len(steps)) - 1]
        angles = np.arctan2(along[:, 1], along[:, 0]) + self.rng.normal(0, 0.15, len(at))
        self.nuclei(xy + self.rng.normal(0, 0.45, xy.shape), stretch, angles)

    def packed(self, outline: Array, spacing_um: float) -> Array:
        """Return the centres of cells that fill an outline, in random order."""
        low, high = outline.min(0).clip(0), np.minimum(outline.max(0), self.extent)
        x, y = np.meshgrid(*(np.arange(a, b, spacing_um) for a, b in zip(low, high, strict=True)))
        x[::2] += spacing_um / 2
        xy = np.column_stack([x.ravel(), y.ravel()])
        xy += self.rng.normal(0, spacing_um * 0.2, xy.shape)
        return self.rng.permutation(xy[shapely.contains_xy(shapely.Polygon(outline), *xy.T)])

    def stroma(self) -> None:
        """Whorls of fibres and spindle cells, dense in some places and loose in others."""
        rng, area = self.rng, self.extent.prod()
        self.canvas[:] = self.matrix.astype(np.uint8)
        grid = (self.extent[::-1] / 4 + 2).astype(int).tolist()
        flow = clouds(rng, grid, rng.uniform(12, 45)) * 1.4
        density = clouds(rng, grid, rng.uniform(25, 70)) * 0.25 + rng.uniform(0.45, 1)

        def scatter(per_um2: float) -> tuple[Array, Array]:
            xy = rng.uniform(0, self.extent, (int(area * per_um2), 2))
            column, row = (xy / 4).astype(int).T
            kept = rng.random(len(xy)) < density[row, column]
            return xy[kept], flow[row, column][kept] + rng.normal(0, 0.2, kept.sum())

        for strength in (1.5, 0.6, 1.25, 1 - self.shrinkage**0.4):
            xy, angles = scatter(rng.uniform(0.001, 0.003))
            reach = direction(angles) * rng.uniform(3, 14, (len(xy), 1))
            ink = self.ink(self.matrix, strength)
            self.stroke(np.stack([xy - reach, xy + reach], 1), ink, rng.uniform(0.7, 2))
        for stretch, most in ((rng.uniform(1.6, 2.6), 0.016), (rng.uniform(1.1, 1.6), 0.007)):
            xy, angles = scatter(rng.uniform(0.2, 1) * most)
            self.nuclei(xy, stretch, angles)

    def theca(self, centre: Array, shape: Array, radius: float, thickness: float) -> None:
        """Paint layers of flat cells around a follicle or a vessel."""
        self.fill(centre + shape * (radius + thickness), self.ink(self.matrix))
        for layer in np.arange(radius + 1.5, radius + thickness, 3.2):
            ink = self.ink(self.matrix, self.rng.uniform(1 - self.shrinkage, 1.5))
            self.outline(centre + shape * layer, ink, 1)
            self.ring(centre + shape * layer, 12, self.rng.uniform(1.5, 2.4), 0.7)

    def gland(self, centre: Array, radius: float) -> None:
        """Luteal or interstitial cells: large, round and nucleated, like small oocytes."""
        rng, outline = self.rng, centre + blob(self.rng, 0.3, 0.1) * radius
        cell_um = rng.uniform(9, 18) * self.mpp**0.3 * 1.3
        plasma = self.ink(self.matrix, rng.uniform(0.4, 1.4)) + (0, 0, 10, 5)
        self.fill(outline, self.ink(self.matrix, rng.uniform(0.5, 1.3)))
        xy = self.packed(outline, cell_um)
        angles = rng.uniform(0, np.pi, len(xy))
        self.ovals(xy, [cell_um * 0.55] * 2, angles, plasma)
        xy = xy[rng.random(len(xy)) < 0.75]
        radii = [self.nucleus_um * rng.uniform(1, 1.4)] * 2
        ink = self.ink(self.chromatin, rng.uniform(0.55, 1))
        self.ovals(xy + rng.normal(0, cell_um / 10, xy.shape), radii, angles[: len(xy)], ink)
        self.nuclei(self.packed(outline, cell_um * rng.uniform(1.2, 2.5)), 2)

    def fat(self, centre: Array, radius: float) -> None:
        outline, cell_um = centre + blob(self.rng, 0.3, 0.1) * radius, self.rng.uniform(18, 50)
        for xy in self.packed(outline, cell_um):
            cell = xy + blob(self.rng, 0.2, 0.06) * cell_um * 0.6
            self.fill(cell, CLEAR)
            self.outline(cell, self.ink(self.matrix, 1.2), 1.2)
            self.ring(cell, 20, 2, 0.15)

    def vessel(self, centre: Array, radius: float) -> None:
        """A ring of flat nuclei around a pale middle, like a primordial follicle."""
        rng, shape = self.rng, blob(self.rng, 0.55, 0.08)
        wall = rng.uniform(0.15, 0.6) * radius * (rng.random() < 0.5)
        self.theca(centre, shape, radius - wall, wall)
        lumen = centre + shape * (radius - wall)
        self.fill(lumen, self.ink(self.matrix, rng.choice([0, 0, 0.5, 1])))
        xy = self.packed(centre + shape * (radius - wall) * rng.uniform(0.3, 1), rng.uniform(4, 9))
        if rng.random() < 0.6:
            self.ovals(xy, (2.8, 2), rng.uniform(0, np.pi, len(xy)), np.array([8, 190, 5, 5]))
        self.nuclei(xy[: rng.poisson(0.4)])
        self.ring(lumen, rng.uniform(10, 22), 2, 0.8)

    def tubule(self, centre: Array, radius: float) -> None:
        """Cuboidal cells around a lumen, as in the rete or oviduct: like a primary follicle."""
        rng, shape = self.rng, blob(self.rng, 0.45, 0.07)
        self.fill(centre + shape * radius, self.ink(self.matrix, rng.uniform(0.7, 1.5)))
        lumen = radius * rng.uniform(0.1, 0.7)
        self.fill(centre + shape * lumen, self.ink(self.matrix, rng.choice([0, 0, 0.7])))
        if rng.random() < 0.3:
            self.fill(centre + blob(rng, 0.4, 0.15) * lumen * 0.6, self.ink(self.matrix, 1.2))
        self.ring(centre + shape * max(radius - 4, 2), rng.uniform(5, 12), rng.uniform(0.8, 1.2))

    def remnant(self, centre: Array, radius: float) -> None:
        """An atretic oocyte: a collapsed zona pellucida in a hole."""
        rng, shape = self.rng, blob(self.rng, 0.6, 0.1)
        self.fill(centre + shape * radius, self.ink(self.matrix, rng.uniform(0, 0.4)))
        zona = centre + (shape * 0.6 + blob(rng, 0.5, 0.3) * 0.2) * radius
        self.fill(zona, self.ink(self.matrix, rng.uniform(0, 1.2)))
        self.outline(zona, self.ink(np.array([10, 130, 3, 3])), rng.uniform(2, 5))

    def halo(self, centre: Array, radius: float) -> None:
        """A cell that has shrunk away from its neighbours, or a dying one: a dark dot in a gap."""
        rng = self.rng
        self.fill(
            centre + blob(rng, 0.3, 0.08) * radius, self.ink(self.matrix, rng.uniform(0, 0.6))
        )
        dot = centre + rng.normal(0, radius / 6, 2) + blob(rng, 0.2, 0.1) * self.nucleus_um
        self.fill(dot, self.ink(self.chromatin, rng.uniform(0.9, 1.4)))

    def tear(self, start: Array) -> None:
        heading = self.rng.normal(0, 0.25, 12).cumsum() + self.rng.uniform(0, 2 * np.pi)
        path = start + (direction(heading) * self.rng.uniform(2, 14)).cumsum(0)
        self.stroke(path, CLEAR, self.rng.uniform(1, 7))

    def trim(self, outline: Array) -> None:
        """Leave bare glass outside the outline, and a surface epithelium along it."""
        inside = np.zeros(self.canvas.shape[:2], np.uint8)
        drawing.fill(inside, outline / self.mpp - 0.5, 255)
        self.canvas[inside < 128] = 0
        self.outline(outline, self.ink(self.matrix, 1.2), 6)
        self.ring(outline, self.rng.uniform(6, 10), self.rng.uniform(1, 1.7))

    def photograph(self, width: int, height: int) -> Array:
        """The stained tissue as 8-bit RGB."""
        rng, shape = self.rng, self.canvas.shape
        blue, pink, fine, coarse = np.moveaxis(self.canvas, 2, 0).astype(np.float32, order="C")
        grain = fine * clouds(rng, shape, max(1.1 / self.mpp, 1.3))
        grain += coarse * clouds(rng, shape, max(2.4 / self.mpp, 2.5))
        uneven = np.exp(clouds(rng, shape, 120 / self.mpp) * 0.13)
        stains = cv2.merge([(blue + grain * 0.6) * uneven, (pink + grain * 0.5) * uneven]).clip(0)
        stains = cv2.GaussianBlur(stains, (0, 0), rng.uniform(0.5, 1.1))
        haematoxylin = rng.normal((0.62, 0.85, 0.32), (0.1, 0.06, 0.07)) * rng.uniform(0.7, 1.3)
        eosin = rng.normal((0.1, 0.62, 0.24), (0.04, 0.06, 0.07)) * rng.uniform(0.7, 1.3)
        absorbed = np.column_stack([haematoxylin, eosin]) / -125
        light = cv2.exp(cv2.transform(stains, absorbed))
        return cv2.convertScaleAbs(resize(light, width, height), alpha=rng.uniform(240, 254))
