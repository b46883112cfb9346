"""Cells as their classifier saw them, each beside what drove its decision."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import chain

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from workers.core.data import Findings, Finished
from workers.core.images import rotated_crop
from workers.core.threads import in_parallel
from workers.core.types import Array
from workers.formats.images import read_image
from workers.morphology.shapes_as_text import Explanation
from workers.reports.jpeg import as_jpeg

_SIDE, _ACROSS, _SHOWN = 88, 6, 60
_GLOW = np.array([255, 190, 0])


def portrait(image: Array, seen: Explanation, side: int, explained: bool) -> Array:
    """The cell pointing right. If `explained`, what drove the decision glows and the rest dims."""
    crop = rotated_crop(image, seen.xy, seen.angle, side / seen.side, side, np.full(3, 235))
    if not explained:
        return crop
    heat = cv2.resize(seen.heat, (side, side), interpolation=cv2.INTER_CUBIC).clip(0, 1)[..., None]
    grey = crop.mean(2, keepdims=True) / 255
    return np.asarray(grey * (heat * _GLOW + (1 - heat) * 130)).astype(np.uint8)


def _pair(image: Array, explanation: str) -> Array:
    seen = Explanation.read(explanation)
    return np.hstack([portrait(image, seen, _SIDE, explained) for explained in (False, True)])


def contact_sheets(finished: Finished) -> Findings:
    """A sheet for each label, with the first of its cells."""
    cells = finished.tables["cells"].dropna(subset="label")
    paths = {source.name: source.path for source in finished.sources if not source.problem}
    shown = (
        cells[cells["file"].isin(paths) & cells["explanation"].notna()]
        .groupby("label")
        .head(_SHOWN)
    )

    def pairs_in(name: str) -> list[tuple[str, float, Array]]:
        image, rows = read_image(paths[name]), shown[shown["file"] == name].to_dict("records")
        return [(row["label"], row["confidence"], _pair(image, row["explanation"])) for row in rows]

    @cache
    def all_pairs() -> list[tuple[str, float, Array]]:
        """Each photograph is read once, for all sheets."""
        return list(chain.from_iterable(in_parallel(pairs_in, shown["file"].unique())))

    def sheet(label: str) -> bytes:
        return _sheet(
            [(confidence, pair) for name, confidence, pair in all_pairs() if name == label]
        )

    findings, counts, drawn = (
        Findings(),
        cells["label"].value_counts(),
        shown["label"].value_counts(),
    )
    labels = sorted(counts.index[counts.index.isin(drawn.index)], key=lambda name: name != "normal")
    for number, label in enumerate(labels, 1):
        findings.files[name := f"cells-{number}.jpg"] = partial(sheet, label)
        findings.plots[name] = (
            f"Classed {label}: {drawn[label]} of {counts[label]}. Beside each cell, its "
            "confidence, and in yellow what drove the decision."
        )
    return findings


def _sheet(pairs: Sequence[tuple[float, Array]]) -> bytes:
    width, height, font = 2 * _SIDE + 8, _SIDE + 8, ImageFont.load_default(12)
    sheet = Image.new("RGB", (_ACROSS * width, height * -(-len(pairs) // _ACROSS)), "white")
    for index, (confidence, pair) in enumerate(pairs):
        x, y = index % _ACROSS * width + 4, index // _ACROSS * height + 4
        sheet.paste(Image.fromarray(pair), (x, y))
        ImageDraw.Draw(sheet).text((x + _SIDE + 3, y), f"{confidence:.2f}", "white", font)
    return as_jpeg(np.asarray(sheet))
