"""Simulated videos of swimming sperm with exact paths, for training, tests and examples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd
from numpy.random import Generator

from workers.core.types import Array
from workers.reports.drawing import clouds, direction, stroke, turned

# Speed (µm/s), sway (µm), beat (Hz) and how fast the heading wanders.
_STROKES = {
    "progressive": (70, 1.6, 10, 0.4),
    "hyperactivated": (45, 6, 8, 2.5),
    "immotile": (0, 0, 0, 0),
}


@dataclass(frozen=True)
class Swimmer:
    """A cell whose head sways about a straight or curved course. Lengths are in pixels."""

    start: Array
    heading: float
    speed: float
    turning: float
    sway: float
    beat_hz: float
    phase: float
    size: float
    contrast: float
    slenderness: float
    tail_bend: float
    tail_length: float
    tail_contrast: float
    defocus: float
    """From 0, in focus, to 1: a wide, faint ring."""

    def position(self, time_s: float) -> Array:
        arc = self.turning * time_s
        chord = self.speed * time_s * np.sinc(arc / (2 * np.pi))
        aside = self.sway * np.sin(self.beat(time_s))
        course = self.start + direction(self.heading + arc / 2) * chord
        return np.asarray(course + direction(self.heading + arc + np.pi / 2) * aside)

    def beat(self, time_s: float) -> float:
        return 2 * np.pi * self.beat_hz * time_s + self.phase


class Chamber:
    """A field of cells and debris. A cell that leaves it comes back on the other side."""

    def __init__(
        self,
        rng: Generator,
        size_px: tuple[int, int],
        mpp: float,
        cells: int,
        motile: float = 0.6,
        head_um: float = 4.5,
        debris: float = 1.0,
        bright_heads: bool | None = None,
    ) -> None:
        self.rng, self.extent, self.head_px = rng, np.array(size_px), head_um / mpp
        self.hooked = head_um > 6
        self.bright = rng.random() < 0.5 if bright_heads is None else bright_heads
        self.grey = rng.uniform(20, 110) if self.bright else rng.uniform(110, 215)
        self.contrast = rng.uniform(60, 230) if self.bright else -self.grey * rng.uniform(0.25, 0.7)
        self.halo = rng.uniform(0, 0.45)
        self.hollow = rng.uniform(0, 0.6) * (not self.bright)
        self.ringing = rng.uniform(0, 1)
        self.neck = rng.uniform(0.2, 0.7) * (self.bright and rng.random() < 0.65)
        dark_tails = not self.bright or rng.random() < 0.7
        self.tail = abs(self.contrast) * rng.uniform(0.08, 0.35) * (-1 if dark_tails else 1)
        self.focus_px = self.head_px * rng.uniform(0.05, 0.15)
        self.noise = abs(self.contrast) * rng.uniform(0.005, 0.04)
        self.swimmers = [self._swimmer(index < motile * cells, mpp) for index in range(cells)]
        self._still = self._background(debris)

    def _swimmer(self, motile: bool, mpp: float) -> Swimmer:
        rng, vigour = self.rng, motile * (2 if self.hooked else 1) / mpp
        return Swimmer(
            start=rng.uniform(0, self.extent),
            heading=rng.uniform(0, 2 * np.pi),
            speed=rng.uniform(10, 70) * vigour * (1.5 if self.hooked else 1),
            turning=rng.normal(0, 0.4) * motile,
            sway=rng.uniform(0.5, 2.2) * vigour,
            beat_hz=rng.uniform(6, 13) * motile,
            phase=rng.uniform(0, 2 * np.pi),
            size=self.head_px * rng.uniform(0.8, 1.25),
            contrast=rng.uniform(0.55, 1.15),
            slenderness=rng.uniform(0.35, 0.5) if self.hooked else rng.uniform(0.45, 0.88),
            tail_bend=rng.normal(0, 0.3 if motile else 1),
            tail_length=self.head_px * rng.uniform(3, 10),
            tail_contrast=rng.choice([rng.uniform(0.6, 1.15), rng.uniform(0, 0.5)], p=[0.7, 0.3]),
            defocus=rng.beta(0.6, 2.2),
        )

    def positions(self, time_s: float) -> Array:
        """The x and y of every head, some of them just outside the field."""
        margin = 3 * self.head_px
        xy = np.reshape([swimmer.position(time_s) for swimmer in self.swimmers], (-1, 2))
        return np.asarray((xy + margin) % (self.extent + 2 * margin) - margin)

    def frame(self, time_s: float) -> Array:
        light: Array = self._still.copy()
        tails = np.zeros(light.shape, np.uint8)
        for swimmer, xy in zip(self.swimmers, self.positions(time_s), strict=True):
            beat, course = swimmer.beat(time_s), swimmer.heading + swimmer.turning * time_s
            facing = course + 0.4 * np.cos(beat)
            along = np.linspace(0, 1, 24)
            bends = facing + swimmer.tail_bend * along * 2 + np.sin(beat - 8 * along) * along * 0.8
            tail = xy - (direction(bends) * swimmer.tail_length / len(along)).cumsum(0)
            stroke(tails, tail, 130 * swimmer.tail_contrast, self.head_px / 9)
            stroke(tails, tail[:6], 220 * swimmer.tail_contrast**0.5, self.head_px / 5.5)
            if self.hooked:
                hook = np.array([[0.3, 0], [0.55, 0.08], [0.65, 0.25], [0.55, 0.4]]) * swimmer.size
                stroke(tails, xy + turned(hook, facing), 255, self.head_px / 6)
            if self.neck:  # phase contrast shows the back of the head and the midpiece dark
                behind = xy - direction(facing) * swimmer.size * 0.62
                dark = -min(self.contrast, self.grey) * self.neck * swimmer.contrast
                _spot(light, behind, swimmer.size * np.array([0.38, 0.2]), facing, dark, 1.5, 0)
            # A head rolls as it swims, and shows its edge and its face in turn.
            width = swimmer.slenderness * (1 + 0.15 * np.sin(beat / 2))
            radii = swimmer.size / 2 * (np.array([1, width]) + 0.55 * swimmer.defocus)
            contrast = self.contrast * swimmer.contrast * (1 - 0.6 * swimmer.defocus)
            hollow = self.hollow + swimmer.defocus * self.ringing
            _spot(light, xy, radii, facing, contrast, self.halo, hollow, 4 - 2.5 * swimmer.defocus)
        light += tails * np.float32(self.tail / 255)
        cv2.GaussianBlur(light, (0, 0), self.focus_px, dst=light)
        light += self.rng.standard_normal(light.shape, np.float32) * self.noise
        return light.clip(0, 255).astype(np.uint8)

    def _background(self, debris: float) -> Array:
        rng, shape = self.rng, self.extent[::-1].tolist()
        light = self.grey * (1 + 0.04 * clouds(rng, shape, self.head_px * 25))
        light += clouds(rng, shape, self.head_px * rng.uniform(0.4, 2)) * self.noise * rng.random()
        room = debris * self.extent.prod() / (60 * self.head_px) ** 2
        dark = -min(abs(self.contrast), self.grey)

        def scatter(mean: float) -> Array:
            return rng.uniform(0, self.extent, (rng.poisson(mean * room), 2))

        def radii(smallest: float, largest: float) -> Array:
            return self.head_px * rng.uniform(smallest, largest) * rng.uniform(0.88, 1.12, 2)

        for xy in scatter(80):  # specks
            contrast = rng.choice([dark, dark, self.contrast]) * rng.uniform(0.1, 0.7)
            _spot(light, xy, radii(0.08, 0.25), 0, contrast, self.halo, 0)
        for xy in scatter(12):  # droplets nearly as large as a head, but round and with no tail
            contrast = rng.choice([dark, self.contrast]) * rng.uniform(0.3, 1.1)
            size = radii(0.18, 0.5 if self.neck else 0.34)
            _spot(light, xy, size, 0, contrast, rng.uniform(0, 0.6), rng.uniform(0, 1))
        for xy in scatter(6):  # rings of dust out of focus
            _spot(light, xy, radii(0.5, 1.6), 0, dark * rng.uniform(-0.2, 0.3), 0.5, 1.3)
        loose = np.zeros(shape, np.uint8)
        for xy in scatter(5):  # tails without a head, which are not counted
            bends = rng.uniform(0, 7) + rng.normal(0, 0.12, 24).cumsum()
            tail = xy + (direction(bends) * self.head_px / 4).cumsum(0)
            stroke(loose, tail, 130, self.head_px / 9)
            stroke(loose, tail[:6], 255, self.head_px / 4.5)
        light += loose * (self.tail / 255 * rng.uniform(1, 1.6))
        for xy in scatter(1.5):  # bubbles and crystals
            size = radii(0.75, 1.1)
            _spot(light, xy, size, 0, self.contrast * rng.uniform(0.6, 1.5), self.halo, 0)
        for xy in scatter(8):  # round cells and clumps, which phase contrast rims with light
            size = radii(0.5, 1.4)
            for lump in xy + rng.normal(0, size * 0.6, (rng.geometric(0.5), 2)):
                rim = rng.uniform(0.3, 6 if self.bright else 1.5)
                shape = size * rng.uniform(0.5, 1, 2)
                _spot(light, lump, shape, rng.uniform(0, 3), dark * rng.uniform(0.1, 0.6), rim, 0.3)
            for grain in xy + rng.normal(0, size * 0.45, (rng.integers(2, 10), 2)):
                contrast = rng.choice([dark, self.contrast]) * rng.uniform(0.2, 0.7)
                _spot(light, grain, radii(0.1, 0.3), 0, contrast, self.halo, 0)
        return light.astype(np.float32)


def _spot(
    light: Array,
    xy: Array,
    radii: Array,
    angle: float,
    contrast: float,
    halo: float,
    hollow: float,
    sharpness: float = 4,
) -> None:
    """Add an oval with a halo of the opposite sign and a fainter middle, exactly at `xy`."""
    reach = radii.max() * 2.6 + 1
    left, top = np.maximum(xy - reach, 0).astype(int)
    right, bottom = np.minimum(xy + reach + 1, light.shape[::-1]).astype(int)
    if right <= left or bottom <= top:
        return
    x, y = np.arange(left, right) - xy[0], np.arange(top, bottom)[:, None] - xy[1]
    cos, sin = np.cos(angle), np.sin(angle)
    r = np.hypot((x * cos + y * sin) / radii[0], (y * cos - x * sin) / radii[1])
    profile = (
        np.exp(-(r**sharpness))
        - hollow * np.exp(-3 * r**2)
        - halo * np.exp(-5 * (r - 1.45) ** 2) / 2
    )
    light[top:bottom, left:right] += contrast * profile


def swimming_paths(
    rng: Generator, kinds: Sequence[str], fps: float = 60, seconds: float = 2
) -> pd.DataFrame:
    """Simulate a track in µm for each of `kinds`: progressive, hyperactivated or immotile."""
    time_s, tracks = np.arange(round(seconds * fps) + 1) / fps, []
    for track, kind in enumerate(kinds):
        speed, sway, beat_hz, veering = np.exp(rng.normal(0, 0.2, 4)) * _STROKES[kind]
        heading = rng.uniform(0, 7) + rng.normal(0, veering / fps**0.5, len(time_s)).cumsum()
        aside = sway * np.sin(2 * np.pi * beat_hz * time_s + rng.uniform(0, 7))
        course = (direction(heading) * speed / fps).cumsum(0)
        xy = course + direction(heading + np.pi / 2) * aside[:, None]
        x, y = (xy + rng.uniform(0, 600, 2) + rng.normal(0, 0.1, xy.shape)).T
        tracks.append(pd.DataFrame({"track": track, "time_s": time_s, "x_um": x, "y_um": y}))
    return pd.concat(tracks, ignore_index=True)


def write_video(frames: Iterable[Array], path: Path, fps: int, codec: str = "libx264") -> None:
    with av.open(str(path), "w") as container:
        quality = {"crf": "16", "preset": "veryfast"} if codec == "libx264" else {}
        stream = container.add_stream(codec, fps, quality)
        assert isinstance(stream, av.VideoStream)
        for index, image in enumerate(frames):
            if not index:
                stream.cctx.height, stream.cctx.width = image.shape
                stream.cctx.bit_rate = image.size * fps * 2
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(stream.encode())


def write_example(folder: Path) -> tuple[list[Path], dict[str, object]]:
    """Write two seconds of human sperm. Return the video with the settings to analyse it."""
    chamber = Chamber(np.random.default_rng(3), (640, 480), 0.5, 30, bright_heads=True)
    path = folder / "simulated-sperm.mp4"
    write_video((chamber.frame(index / 60) for index in range(120)), path, 60)
    return [path], {"species": "human", "mpp": 0.5}
