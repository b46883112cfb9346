"""Cut labelled cells out of their photographs, as an analysis would."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from workers.core.data import Input
from workers.core.errors import InputError, prefix_errors
from workers.core.progress import Progress
from workers.core.threads import in_parallel
from workers.core.types import Array
from workers.morphology.framing import crop_geometry
from workers.morphology.locate import heads_at, locate_heads, read_smear, segment_heads
from workers.morphology.training.labels import Labels
from workers.vision.manifest import Manifest
from workers.vision.training.classifier_training import CROP_PX, PADDED_PX, Examples


def crop_examples(
    labels: Labels, manifests: Sequence[Manifest], progress: Progress
) -> list[Examples]:
    """Crop every labelled cell once for each manifest, in the framing that it asks for."""
    rows: dict[Input, list[int]] = defaultdict(list)
    for row, cell in enumerate(labels.cells):
        rows[cell.source].append(row)
    crops = np.empty((len(manifests), len(labels.cells), PADDED_PX, PADDED_PX, 3), np.uint8)

    def cut(source: Input) -> None:
        with prefix_errors(source.name):
            image = read_smear(source.path)
            places = [xy for row in rows[source] if (xy := labels.cells[row].xy)]
            _check_places(places, len(rows[source]), image, manifests)
            heads = (
                heads_at(image, np.array(places))
                if places
                else segment_heads([(image, locate_heads(image, None, True))])[0]
            )
        for row, head in zip(rows[source], heads, strict=True):
            for index, manifest in enumerate(manifests):
                side = manifest.architecture.get("side", CROP_PX)
                geometry = crop_geometry(head, image, manifest, side)
                crops[index, row] = geometry.crop(image, head.background, PADDED_PX)

    for done, _ in enumerate(in_parallel(cut, rows)):
        progress(done / len(rows))
    return [Examples(framed, labels.truth) for framed in crops]


def _check_places(
    places: Sequence[tuple[float, float]], cells: int, image: Array, manifests: Sequence[Manifest]
) -> None:
    if places and len(places) < cells:
        raise InputError("Some of its rows have x and y, and some do not. Give them for all.")
    if len(places) > 1 and any(manifest.framing == "raw" for manifest in manifests):
        raise InputError(
            "It holds several labelled cells, so the raw framing cannot tell them apart."
        )
    for x, y in places:
        if not (-1 < x < image.shape[1] and -1 < y < image.shape[0]):
            raise InputError(f"The cell at {x:g}, {y:g} lies outside it. Give x and y in pixels.")
