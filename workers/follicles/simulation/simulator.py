"""Simulated ovary sections with known follicles, for training, tests and examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from workers.core.types import Array
from workers.follicles import STAGES
from workers.follicles.simulation.tissue import CLEAR, Tissue
from workers.reports.drawing import blob, direction

PRIMORDIAL, PRIMARY, SECONDARY, ANTRAL = range(len(STAGES))


@dataclass(frozen=True)
class Simulated:
    image: Array
    follicles: Array
    """Follicles that show their nucleus: the oocyte's x and y, diameter (pixels), stage index."""
    grazed: Array
    """The same for follicles that show a mere trace of nucleus, or are mostly out of view."""


class _Ovary:
    """Places structures in tissue without overlap, and keeps the truth."""

    def __init__(self, tissue: Tissue, primordial_um: float, edge: Array | None) -> None:
        self.tissue, self.rng, self.primordial_um = tissue, tissue.rng, primordial_um
        self.taken = np.empty((0, 3)) if edge is None else np.c_[edge, np.full(len(edge), 6)]
        self.centre = None if edge is None else edge.mean(0)
        self.edge = edge
        self.follicles: list[tuple[float, ...]] = []
        self.grazed: list[tuple[float, ...]] = []
        rng = self.rng
        self.ooplasm = tissue.ink(tissue.matrix, rng.uniform(0.2, 1.05), 0.2)
        self.ooplasm[2:] = rng.uniform(5, 28), rng.uniform(2, 14)
        # A nucleus may be darker or paler than the cytoplasm around it.
        self.karyoplasm = self.ooplasm * rng.uniform(0.4, 1.3) + (rng.uniform(0, 32), 0, 8, 0)
        self.karyoplasm[3] = rng.uniform(8, 45)
        self.membrane = rng.uniform(0.15, 0.7)

    def place(self, radius: float, near: Array | None = None) -> Array | None:
        """Reserve a free spot for a disc, next to `near` if given. Return None if there is none."""
        for _ in range(6):
            if near is not None:
                xy = near + direction(self.rng.uniform(0, 2 * np.pi)) * radius * 2.1
            elif self.edge is not None and self.centre is not None:
                inward = self.rng.uniform(0, 0.97) ** 0.35
                xy = self.centre + (self.rng.choice(self.edge) - self.centre) * inward
            else:
                xy = self.rng.uniform(0, self.tissue.extent)
            gaps = np.hypot(*(self.taken[:, :2] - xy).T) - self.taken[:, 2] - radius
            if (gaps > -0.15 * min(radius, 40)).all():
                self.taken = np.vstack([self.taken, [*xy, radius]])
                return np.asarray(xy)
        return None

    def populate(self, follicles: float) -> None:
        """Fill the tissue, large things first. `follicles` scales the number of small follicles."""
        rng, tissue, unit = self.rng, self.tissue, self.primordial_um
        room = tissue.extent.prod() / (20 * unit) ** 2

        def count(mean: float) -> range:
            return range(rng.poisson(mean * room * rng.gamma(3, 1 / 3)))

        grown_um = 26 + 0.65 * unit  # the radius of a full-grown oocyte
        for _ in count(0.6):
            self._growing(ANTRAL, grown_um * rng.uniform(0.75, 1.1), rng.uniform(2.6, 6))
        for _ in count(2.5):
            self._growing(SECONDARY, rng.uniform(0.75 * unit, grown_um), rng.uniform(1.45, 2.5))
        for paint, mean, smallest, largest in (
            (tissue.gland, 1.3, 1.5, 7),
            (tissue.fat, 0.15, 2, 5),
            (tissue.vessel, 5, 0.25, 1.3),
            (tissue.tubule, 1.5, 0.45, 1.4),
            (tissue.remnant, 2, 0.4, 1.3),
        ):
            for _ in count(mean):
                radius = unit * smallest * (largest / smallest) ** rng.random()
                if (xy := self.place(radius)) is not None:
                    paint(xy, radius)
        for _ in count(6):
            if (xy := self.place(radius := rng.uniform(3.5, 6.5))) is not None:
                tissue.halo(xy, radius)
        for _ in count(10 * tissue.shrinkage):
            tissue.tear(rng.uniform(0, tissue.extent))
        for _ in count(5 * follicles):
            self._early(PRIMARY, unit * rng.uniform(0.42, 0.85))
        for _ in count(9 * follicles):
            last = None
            for _ in range(rng.geometric(rng.choice([0.9, 0.9, 0.15]))):  # some lie in nests
                last = self._early(PRIMORDIAL, unit * rng.uniform(0.36, 0.53), last)

    def _early(self, stage: int, oocyte_um: float, near: Array | None = None) -> Array | None:
        rng, tissue = self.rng, self.tissue
        is_flat = stage == PRIMORDIAL
        wall = rng.uniform(1, 2.6) if is_flat else rng.uniform(2.3, 3.6) * tissue.nucleus_um
        radius, shape = oocyte_um + wall, blob(rng, 0.17, 0.035)
        if (xy := self.place(radius, near)) is None:
            return None
        tissue.theca(xy, shape, radius, rng.uniform(0, 5) * (near is None))
        self._basement(xy, shape, radius)
        self._oocyte(xy, shape, oocyte_um, stage, radius)
        middle = xy + shape * (oocyte_um + wall / 2)
        if stage == PRIMORDIAL:
            tissue.ring(middle, rng.uniform(10, 18), rng.uniform(1.5, 2.4), rng.uniform(0.5, 1))
        else:
            tissue.ring(middle, tissue.nucleus_um * rng.uniform(2, 3.2), rng.uniform(0.8, 1.15))
        return xy

    def _growing(self, stage: int, oocyte_um: float, ratio: float) -> None:
        rng, tissue = self.rng, self.tissue
        radius, shape = max(oocyte_um * ratio, oocyte_um + 13), blob(rng, 0.18, 0.035)
        theca = radius * rng.uniform(0.05, 0.18)
        if (xy := self.place(radius + theca)) is None:
            return
        tissue.theca(xy, shape, radius, theca)
        self._basement(xy, shape, radius)
        spacing = tissue.nucleus_um * rng.uniform(2.1, 3.1)
        tissue.nuclei(tissue.packed(xy + shape * (radius - 7), spacing))
        tissue.ring(xy + shape * (radius - 4), spacing, 0.85)
        for _ in range(rng.poisson(radius / 60)):  # dying cells and Call-Exner bodies
            spot, wide = xy + rng.choice(shape) * radius * rng.uniform(0, 0.8), rng.uniform(4, 11)
            tissue.fill(spot + blob(rng, 0.3, 0.1) * wide, tissue.ink(tissue.matrix, rng.random()))
            tissue.nuclei(spot[None][: rng.integers(2)])
        aside = rng.uniform(0.5, 1) if stage == ANTRAL else rng.uniform(0, 0.7)
        oocyte = xy + rng.choice(shape) * max(radius - oocyte_um - 16, 0) * aside
        if stage == ANTRAL:
            cavity = (shape * 0.85 + blob(rng, 0.3, 0.2) * 0.15) * radius * rng.uniform(0.5, 0.85)
            middle = xy - (oocyte - xy) * 0.12
            tissue.fill(middle + cavity, CLEAR)
            fluid = tissue.ink(tissue.matrix, rng.uniform(0, 0.8), 0.3)
            tissue.fill(middle + cavity * rng.uniform(0.88, 1), fluid)
        if rng.random() < 0.15:  # the cut misses the oocyte
            return
        if stage == ANTRAL:
            cumulus = oocyte + blob(rng, 0.1, 0.06) * (oocyte_um + rng.uniform(10, 26))
            tissue.fill(cumulus, tissue.ink(tissue.matrix, 0.8))
            tissue.nuclei(tissue.packed(cumulus, spacing))
        oocyte_shape = shape * 0.5 + blob(rng) * 0.5 if stage == SECONDARY else blob(rng)
        tissue.ring(oocyte + oocyte_shape * (oocyte_um + 4), spacing, 0.85)
        zona = tissue.ink(np.array([10, 90, 3, 3]), rng.uniform(0.2, 1.4))
        tissue.fill(oocyte + oocyte_shape * oocyte_um, zona)
        self._oocyte(oocyte, oocyte_shape, oocyte_um * rng.uniform(0.85, 0.97), stage, radius)

    def _basement(self, xy: Array, shape: Array, radius: float) -> None:
        rng, tissue = self.rng, self.tissue
        if rng.random() < tissue.shrinkage:
            tissue.fill(xy + rng.normal(0, 1, 2) + shape * (radius + rng.uniform(0.5, 2.5)), CLEAR)
        tissue.fill(xy + shape * radius, tissue.ink(tissue.matrix, rng.uniform(0.4, 1.25)))
        tissue.outline(xy + shape * radius, tissue.ink(tissue.matrix + (20, 0, 0, 0), 1.2), 0.7)

    def _oocyte(self, xy: Array, shape: Array, radius: float, stage: int, follicle: float) -> None:
        rng, tissue = self.rng, self.tissue
        if rng.random() < tissue.shrinkage * 0.7:
            tissue.fill(xy + shape * radius, CLEAR)
            shrink = rng.uniform(0.04, 0.18)
            xy, radius = xy + rng.choice(shape) * radius * shrink, radius * (1 - shrink)
        tissue.fill(xy + shape * radius, tissue.ink(self.ooplasm))
        if rng.random() < 0.25:  # a crescent of organelles, or vacuoles
            patch = xy + rng.choice(shape) * radius * 0.5 + blob(rng, 0.6, 0.2) * radius * 0.3
            tissue.fill(patch, tissue.ink(self.ooplasm, rng.uniform(0.75, 1.25)))
        visible = rng.choice([0, rng.uniform(0.3, 0.7), 1], p=[0.28, 0.07, 0.65])
        if not visible:
            return
        full = rng.uniform(0.42, 0.66) * radius * min(self.primordial_um / 2 / radius, 1) ** 0.45
        middle = xy + rng.choice(shape) * (radius - full) * rng.uniform(0, 0.75)
        nucleus = middle + blob(rng, 0.12, 0.03) * full * visible
        tissue.fill(nucleus, tissue.ink(self.karyoplasm))
        rim = self.ooplasm + tissue.chromatin * self.membrane * visible * rng.uniform(0.3, 0.8)
        tissue.outline(nucleus, tissue.ink(rim), 0.6)
        specks = middle + rng.normal(0, full * visible * 0.4, (rng.integers(0, 9), 2))
        tissue.ovals(specks, (full / 6, full / 10), rng.uniform(0, 3, len(specks)), tissue.ink(rim))
        if visible == 1 and rng.random() < 0.6:
            centre = middle + rng.normal(0, full * 0.22, 2)
            nucleolus = centre + blob(rng) * full * rng.uniform(0.15, 0.3)
            ink = tissue.ink(tissue.chromatin + (0, 50, 0, 0), rng.uniform(0.6, 1))
            tissue.fill(nucleolus, ink)
        (self.follicles if visible == 1 else self.grazed).append((*xy, 2 * follicle, stage))


def simulate(
    rng: Generator,
    size_px: tuple[int, int],
    mpp: float,
    primordial_um: float,
    whole: bool = False,
    follicles: float = 1.0,
) -> Simulated:
    """Simulate a field of ovary or, if `whole`, one section with glass around it."""
    width, height = size_px
    tissue = Tissue(rng, width * mpp, height * mpp, min(mpp, primordial_um / 48))
    edge = None
    if whole:
        corners = blob(rng, 0.1, 0.04)
        corners = tissue.extent * (0.5 + 0.47 * corners / np.abs(corners).max(0))
        edge = np.linspace(corners, np.roll(corners, -1, 0), 12, False, axis=1).reshape(-1, 2)
    tissue.stroma()
    ovary = _Ovary(tissue, primordial_um, edge)
    ovary.populate(follicles)
    if edge is not None:
        tissue.trim(edge)

    def in_pixels(rows: list[tuple[float, ...]]) -> Array:
        return np.asarray(np.reshape(rows, (-1, 4)) / (mpp, mpp, mpp, 1) - (0.5, 0.5, 0, 0))

    shown = in_pixels(ovary.follicles)
    inside = ((shown[:, :2] >= 0) & (shown[:, :2] < size_px)).all(1)
    grazed = np.vstack([in_pixels(ovary.grazed), shown[~inside]])
    return Simulated(tissue.photograph(width, height), shown[inside], grazed)


def on_one_slide(sections: Sequence[Array], rows: int = 1) -> Array:
    """Lay out sections of equal size on evenly lit glass."""
    glass = (245, 245, 245)
    lit = (cv2.transform(np.ascontiguousarray(s), np.diag(glass / s[0, 0])) for s in sections)
    spaced = [
        cv2.copyMakeBorder(s, 100, 100, 150, 150, cv2.BORDER_CONSTANT, value=glass) for s in lit
    ]
    across = len(spaced) // rows
    return np.vstack([np.hstack(spaced[row * across :][:across]) for row in range(rows)])


def write_example(folder: Path) -> tuple[list[Path], dict[str, object]]:
    """Write a mouse slide with three sections. Return it with the settings to analyse it."""
    from workers.formats.slide_conversion import write_slide

    rng, mpp = np.random.default_rng(4), 0.5
    sections = [simulate(rng, (1500, 1300), mpp, 18, True, 0.6).image for _ in range(3)]
    write_slide(on_one_slide(sections), path := folder / "simulated-ovary.tiff", mpp)
    return [path], {"species": "mouse"}
