"""Cells as their classifier saw them, each beside what drove its decision."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from workers.core.analysis import Finished
from workers.core.images import rotated_crop
from workers.core.threads import in_parallel
from workers.core.types import Array
from workers.formats.images import read_image
from workers.morphology.shapes_as_text import Explanation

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


def write_sheets(finished: Finished, folder: Path) -> dict[str, str]:
    """A sheet for each label, with the first of its cells. Returns the caption of each file."""
    cells = finished.tables["cells"].dropna(subset=["label", "explanation"])
    paths = {source.name: source.path for source in finished.sources if not source.problem}
    counts = cells["label"].value_counts()
    shown = cells[cells["file"].isin(paths)].groupby("label").head(_SHOWN)

    def pairs(name: str) -> list[tuple[str, float, Array]]:
        image, rows = read_image(paths[name]), shown[shown["file"] == name].to_dict("records")
        return [(row["label"], row["confidence"], _pair(image, row["explanation"])) for row in rows]

    drawn = [each for found in in_parallel(pairs, shown["file"].unique()) for each in found]
    captions, font = {}, ImageFont.load_default(12)
    labels = counts.index[counts.index.isin(shown["label"])]
    for number, label in enumerate(sorted(labels, key=lambda name: name != "normal"), 1):
        own = [(confidence, pair) for name, confidence, pair in drawn if name == label]
        width, height = 2 * _SIDE + 8, _SIDE + 8
        sheet = Image.new("RGB", (_ACROSS * width, height * -(-len(own) // _ACROSS)), "white")
        for index, (confidence, pair) in enumerate(own):
            x, y = index % _ACROSS * width + 4, index // _ACROSS * height + 4
            sheet.paste(Image.fromarray(pair), (x, y))
            ImageDraw.Draw(sheet).text((x + _SIDE + 3, y), f"{confidence:.2f}", "white", font)
        sheet.save(folder / f"cells-{number}.jpg", quality=88)
        captions[f"cells-{number}.jpg"] = (
            f"Classed {label}: {len(own)} of {counts[label]}. Beside each cell, its confidence, "
            "and in yellow what drove the decision."
        )
    return captions
