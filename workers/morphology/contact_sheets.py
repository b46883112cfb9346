"""Contact sheets: each cell's crop, beside a heat map of what drove the classifier's decision."""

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

_SIDE_PX, _COLUMNS, _MOST_CELLS = 88, 6, 60
_GLOW = np.array([255, 190, 0])


def portrait(image: Array, square: Explanation, side: int, explained: bool) -> Array:
    """The cell pointing right. If `explained`, what drove the decision glows and the rest dims."""
    crop = rotated_crop(image, square.xy, square.angle, side / square.side, side, np.full(3, 235))
    if not explained:
        return crop
    heat = cv2.resize(square.heat, (side, side), interpolation=cv2.INTER_CUBIC).clip(0, 1)[
        ..., None
    ]
    grey = crop.mean(2, keepdims=True) / 255
    return np.asarray(grey * (heat * _GLOW + (1 - heat) * 130)).astype(np.uint8)


def _pair(image: Array, explanation: str) -> Array:
    square = Explanation.read(explanation)
    return np.hstack([portrait(image, square, _SIDE_PX, explained) for explained in (False, True)])


def contact_sheets(finished: Finished) -> Findings:
    """A sheet for each label, with the first of its cells."""
    cells = finished.tables["cells"].dropna(subset="label")
    paths = {source.name: source.path for source in finished.sources if not source.problem}
    drawable = cells[cells["file"].isin(paths) & cells["explanation"].notna()]
    first = drawable.groupby("label").head(_MOST_CELLS)

    def pairs_in(name: str) -> list[tuple[str, float, Array]]:
        image, rows = read_image(paths[name]), first[first["file"] == name].to_dict("records")
        return [(row["label"], row["confidence"], _pair(image, row["explanation"])) for row in rows]

    @cache
    def all_pairs() -> list[tuple[str, float, Array]]:
        """Each photograph is read once, for all sheets."""
        return list(chain.from_iterable(in_parallel(pairs_in, first["file"].unique())))

    def sheet(label: str) -> bytes:
        return _sheet([(score, pair) for name, score, pair in all_pairs() if name == label])

    findings = Findings()
    counts, drawn = cells["label"].value_counts(), first["label"].value_counts()
    labels = sorted(counts.index[counts.index.isin(drawn.index)], key=lambda name: name != "normal")
    for number, label in enumerate(labels, 1):
        findings.files[name := f"cells-{number}.jpg"] = partial(sheet, label)
        findings.plots[name] = (
            f"Classed {label}: {drawn[label]} of {counts[label]}. Beside each cell, its "
            "confidence, and in yellow what drove the decision."
        )
    return findings


def _sheet(pairs: Sequence[tuple[float, Array]]) -> bytes:
    width, height, font = 2 * _SIDE_PX + 8, _SIDE_PX + 8, ImageFont.load_default(12)
    sheet = Image.new("RGB", (_COLUMNS * width, height * -(-len(pairs) // _COLUMNS)), "white")
    for index, (confidence, pair) in enumerate(pairs):
        x, y = index % _COLUMNS * width + 4, index // _COLUMNS * height + 4
        sheet.paste(Image.fromarray(pair), (x, y))
        ImageDraw.Draw(sheet).text((x + _SIDE_PX + 3, y), f"{confidence:.2f}", "white", font)
    return as_jpeg(np.asarray(sheet))
