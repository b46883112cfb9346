"""Speed, memory, depletion and fine-tuning of the follicle count, all on simulated ovaries."""

import json
import os
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import openslide
import pandas as pd

from benchmarks.measuring import analyse, command, run_parts, timed
from tests.support.mrxs import SIDE, write_images, write_mrxs
from tracker.types import Array
from workers.core.data import Tables
from workers.core.images import resize
from workers.core.threads import cores, in_parallel
from workers.follicles import STAGES
from workers.follicles.sections import Section
from workers.follicles.simulation.simulator import Simulated, on_one_slide, simulate
from workers.formats.slide_conversion import write_slide
from workers.reports.jpeg import as_jpeg
from workers.vision.backbones import CropNet
from workers.vision.inference import infer
from workers.vision.manifest import Manifest
from workers.vision.model_files import Model, for_inference

MPP, MOUSE = 0.5, 0.04
"""The level that serves on a 20× or 40× scan, and the setting for about 5 primordial per mm²."""


def section(seed: int, side_um: float, follicles: float = MOUSE) -> Simulated:
    side = round(side_um / MPP)
    return simulate(np.random.default_rng(seed), (side, side), MPP, 18, True, follicles)


def speed(folder: Path) -> None:
    """60 sections on six slides, against OpenSlide alone and a ResNet-18 sliding window."""
    distinct = [piece.image for piece in in_parallel(lambda n: section(n, 2150), range(1000, 1005))]
    for number in range(6):
        turned = [np.rot90(image, number + row) for row in range(2) for image in distinct]
        image = on_one_slide(turned, rows=2)
        write_slide(image, folder / f"{number}.tif", MPP)
        write_mrxs(image, folder / f"{number}.mrxs", MPP, levels=6)
    window_s = _sliding_window_s_per_mm2()
    for suffix in ("mrxs", "tif"):
        slides = sorted(folder.glob(f"*.{suffix}"))
        seconds, peak = command("follicles", *slides, "--species=mouse", "--out", folder / "out")
        sections = pd.read_csv(folder / "out/sections.csv")
        area, read_s = sections["area_um2"].sum() / 1e6, _read_tissue_s(sections)
        print(
            f"{suffix}: {len(sections)} sections, {area:.0f} mm², {seconds:.1f} s, {peak:.0f} MB; "
            f"reading {read_s:.1f} s, ratio {seconds / read_s:.1f}; "
            f"{window_s * area / seconds:.0f}× the sliding window ({window_s * area:.0f} s)"
        )
    if python := os.environ.get("WSINFER_PYTHON"):
        (folder / "one").mkdir()
        write_slide(on_one_slide(distinct[:1]), folder / "one/one.tif", MPP)
        area = (
            analyse("follicles", folder / "one/one.tif", species="mouse")["sections"][
                "area_um2"
            ].sum()
            / 1e6
        )
        script = Path(__file__).with_name("wsinfer_peer.py")
        peer_s = (
            float(subprocess.check_output([python, "-P", script, folder, str(cores())]).split()[-1])
            / area
        )
        own_s = seconds / (sections["area_um2"].sum() / 1e6)
        print(f"WSInfer, on one section: {peer_s:.1f} s per mm², {peer_s / own_s:.0f}× as long")


def _read_tissue_s(sections: pd.DataFrame) -> float:
    """The stored tiles whose centres lie in a section, each read once, in runs along a row."""
    reads, opened = [], cache(openslide.OpenSlide)
    for row in sections.to_dict("records"):
        outline = np.array(json.loads(row["outline"]))
        (left, top), (right, bottom) = outline.min(0) // SIDE, outline.max(0) // SIDE + 1
        x = np.arange(left, right) * SIDE
        for y in np.arange(top, bottom) * SIDE:
            centres = np.column_stack([x, np.full(len(x), y)]) + SIDE / 2
            if len(inside := x[Section(0, outline.tolist(), 0, 0).contains(centres)]):
                reads.append((opened(row["file"]), (inside[0], y), (len(inside) * SIDE, SIDE)))
    return timed(
        lambda: sum(1 for _ in in_parallel(lambda r: r[0].read_region(r[1], 0, r[2]), reads))
    )[0]


def _sliding_window_s_per_mm2() -> float:
    """The network alone, and without its last stage: 64 px windows at half overlap."""
    fields = {"name": "peer", "task": "morphology", "network": "CellNet", "training_data": []}
    manifest = Manifest.model_validate(fields | {"classes": STAGES, "object_px": 24})
    model = for_inference(Model(manifest, CropNet()))
    batch = np.zeros((64, 64, 64, 3), np.uint8)
    infer(model, batch)
    seconds, _ = timed(lambda: list(in_parallel(lambda _: infer(model, batch), range(40))))
    return seconds / (40 * 64) * (1000 / (32 * 0.75)) ** 2


def memory(folder: Path) -> None:
    """MRXS slides of one and of ten gigapixels, of which one section covers a tenth."""
    tissue = simulate(np.random.default_rng(0), (2048, 2048), 0.25, 18, follicles=MOUSE).image

    @cache
    def piece(level: int, x: int, y: int, is_tissue: bool) -> bytes:
        if not is_tissue:
            return as_jpeg(np.full((SIDE, SIDE, 3), 245, np.uint8))
        small = resize(tissue, 2048 >> level, 2048 >> level)
        return as_jpeg(
            np.tile(small, (max(SIDE // len(small), 1),) * 2 + (1,))[y:, x:][:SIDE, :SIDE].copy()
        )

    for images, covered in ((128, (32, 64)), (384, (128, 128))):

        def stored(level: int, x: int, y: int, covered: tuple[int, int] = covered) -> bytes:
            return piece(
                level,
                x % 8 * SIDE >> level,
                y % 8 * SIDE >> level,
                x < covered[0] and y < covered[1],
            )

        slide = write_images(stored, folder / f"{images}.mrxs", 0.25, (images, images), 6)
        seconds, peak = command("follicles", slide, "--species=mouse", "--out", folder / "out")
        print(f"{(images * SIDE) ** 2 / 1e9:.1f} gigapixels: {seconds:.0f} s, {peak:.0f} MB")


def depletion(folder: Path) -> None:
    """A normal mouse ovary against one that has lost 90% of its small follicles."""
    found = {}
    for arm, follicles in enumerate((MOUSE, MOUSE / 10)):

        def count(seed: int, follicles: float = follicles) -> tuple[float, ...]:
            ovary = section(seed, 1200, follicles)
            write_slide(on_one_slide([ovary.image]), path := folder / f"{seed}.tif", MPP)
            tables: Tables = analyse("follicles", path, species="mouse")
            counted = (tables["follicles"]["stage"] == "primordial").sum()
            return (
                (ovary.follicles[:, 3] == 0).sum(),
                counted,
                tables["sections"]["area_um2"].sum() / 1e6,
            )

        found[arm] = true, counted, area = np.sum(
            [*in_parallel(count, range(2000 + 100 * arm, 2060 + 100 * arm))], 0
        )
        print(f"{area:.0f} mm²: {true:.0f} true primordial follicles, {counted:.0f} counted")
    true, counted, _ = 100 * (1 - found[1] / found[0])
    print(f"Depletion: true {true:.1f}%, counted {counted:.1f}%")


def _other_lab(image: Array) -> Array:
    """Faint, soft and noisy, in a green stain that training never showed."""
    soft = cv2.GaussianBlur(255 - (255 - image[..., [1, 0, 2]]) * 0.45, (0, 0), 1.6)
    noisy = soft + np.random.default_rng(0).normal(0, 5, soft.shape)
    return np.asarray(noisy.clip(0, 255), np.uint8)


def write_labelled(folder: Path, seeds: Sequence[int], side_um: float) -> int:
    folder.mkdir()
    clicks = 0
    for seed in seeds:
        ovary = section(seed, side_um, 0.25)
        write_slide(_other_lab(ovary.image), folder / f"{seed}.tif", MPP)
        x, y, _, stage = ovary.follicles.T
        rows = pd.DataFrame({"x": x, "y": y, "stage": np.array(STAGES)[stage.astype(int)]})
        rows.to_csv(folder / f"{seed}.csv")
        clicks += len(rows)
    return clicks


def tuning(folder: Path) -> None:
    """About 50 clicks from another lab's stain, scored on eight more sections from it."""
    clicks = write_labelled(folder / "train", range(3000, 3004), 620)
    write_labelled(folder / "test", range(3100, 3108), 800)
    seconds, _ = command("train", "follicles", folder / "train", "--species=mouse", "--out", folder)
    print(f"{clicks} clicks: {seconds:.0f} s, with a run that scores one held-out fold")
    for model in ("follicles", folder / "model.safetensors"):
        options = "--species=mouse", "--effort=0", f"--model={model}", "--out", folder / "out"
        command("evaluate", "follicles", folder / "test", *options)
        print(Path(model).stem, json.loads((folder / "out/summary.json").read_text())["total"])


if __name__ == "__main__":
    run_parts(speed, memory, depletion, tuning)
