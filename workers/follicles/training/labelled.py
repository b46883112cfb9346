"""Pair slides with their labels, and work out which tissue was searched completely."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import PurePosixPath

import numpy as np

from workers.core.calibration import conflicts
from workers.core.data import Input
from workers.core.errors import InputError, prefix_errors
from workers.core.progress import Progress, nth
from workers.core.species import SPECIES
from workers.core.types import Array
from workers.follicles import ANALYSIS, SMALLEST, FollicleTraining
from workers.follicles.detection import scan_section
from workers.follicles.engine import survey
from workers.follicles.qupath import from_qupath
from workers.follicles.sections import Section
from workers.follicles.training.labels import (
    SPOT,
    Label,
    centre_and_size,
    from_reviews,
    read_labels,
    renamed,
)
from workers.formats.names import folded
from workers.formats.slide_conversion import open_slide
from workers.formats.slides import Box, Slide
from workers.reports.drawing import TURN, direction
from workers.vision.detector import verify
from workers.vision.model_files import Model
from workers.vision.points import Points, suppress

_AREAS = ("region", "reviewed", "section")
_UNSURE = ("unsure", "ignore")
_NOTHING = ("none", "negative", "not a follicle")
_SPOT_RADIUS = 0.85
"""The radius searched by a single review, in primordial diameters. It excludes neighbours."""
MIN_CLICKS = 5
"""A new class with fewer clicks than this cannot be learned, so its clicks count as unsure."""


@dataclass(frozen=True)
class LabelledSlide:
    """A slide whose `areas` were searched completely. Coordinates are level-0 pixels."""

    source: Input
    group: str
    primordial_px: float
    areas: list[Section]
    clicks: Points
    unsure: Points

    @contextmanager
    def opened(self) -> Iterator[Slide]:
        source = self.source
        with prefix_errors(source.name), open_slide(source.path, source.cache) as slide:
            yield slide

    def contains(self, xy: Array) -> Array:
        return np.asarray(np.any([area.contains(xy) for area in self.areas], axis=0))

    def scan(self, model: Model, threshold: float, progress: Progress) -> Points:
        with self.opened() as slide:
            steps = [nth(progress, index, len(self.areas)) for index in range(len(self.areas))]
            scans = [
                scan_section(model, slide, area, self.primordial_px, step, threshold)
                for area, step in zip(self.areas, steps, strict=True)
            ]
        return suppress(Points.join(scans), 0.3 * self.primordial_px)  # regions may overlap


def load_labelled(
    sources: Sequence[Input], parameters: FollicleTraining, model: Model, progress: Progress
) -> tuple[list[LabelledSlide], list[str]]:
    """Return the labelled slides, and their classes: the model's, followed by any new ones."""
    by_slide = _labels_by_slide(sources)
    labels = {s: renamed(marks, parameters.rename) for s, marks in by_slide.items() if marks}
    if not labels:
        raise InputError("No slide has clicks. Put a file of clicks beside each, named alike.")
    counts = Counter(label.name for marks in labels.values() for label in marks)
    known = {"", *model.manifest.classes, *_AREAS, *_UNSURE, *_NOTHING, SPOT}
    new = sorted(name for name in counts if name not in known and counts[name] >= MIN_CLICKS)
    classes = [*model.manifest.classes, *new]
    folders = {PurePosixPath(source.name).parent for source in labels}
    slides: list[LabelledSlide] = []
    for index, (source, marks) in enumerate(labels.items()):
        # Slides in one folder are one ovary, unless that folder holds them all.
        folder = str(PurePosixPath(source.name).parent) if len(folders) > 1 else "."
        group = source.group or (source.name if folder == "." else folder)
        group = next((s.group for s in slides if s.source.sha256 == source.sha256 != ""), group)
        with prefix_errors(source.name):
            step = nth(progress, index, len(labels))
            slides.append(_label_slide(source, group, marks, classes, parameters, model, step))
    scales = {s.source.name: s.source.calibration for s in slides if s.source.calibration}
    for name, error in conflicts(scales, parameters).items():
        raise InputError(f"{name}: {error}")
    return slides, classes


def _labels_by_slide(sources: Sequence[Input]) -> dict[Input, list[Label]]:
    """A file of clicks belongs to the slide with its name, or to those that its rows name."""
    files = [s for s in sources if s.path.suffix.lower() in ANALYSIS.table_suffixes]
    labels: dict[Input, list[Label]] = {
        s: from_reviews(s.reviews) for s in sources if s not in files
    }

    def find_slide(name: str) -> Input | None:
        """Match by name. QuPath adds a suffix, as in `slide.svs - Series 1`."""
        name = re.sub(r"(\.\w+) - .*", r"\1", folded(name).replace("\\", "/"))
        for key in (str, _without_suffix, lambda text: _without_suffix(text.rpartition("/")[2])):
            matches = [slide for slide in labels if key(folded(slide.name)) == key(name)]
            if len(matches) == 1:
                return matches[0]
        return None

    for file in files:
        with prefix_errors(file.name):
            read = read_labels(file.path)
            named = {name: find_slide(name) for name in {label.slide for label in read}}
            namesake = find_slide(_without_suffix(file.name) + ".x") if len(named) < 2 else None
            only = next(iter(labels)) if len(labels) == 1 and not any(named) else None
            for label in read:
                if not (slide := named[label.slide] or namesake or only):
                    raise InputError(
                        f"No slide is called {label.slide or _without_suffix(file.name)}. Give the "
                        "file its slide's name, or name the slides in a column called file."
                    )
                labels[slide].append(label)
    return labels


def _without_suffix(name: str) -> str:
    return name.rpartition(".")[0].removesuffix(".ome") if "." in name.rpartition("/")[2] else name


def _label_slide(
    source: Input,
    group: str,
    labels: Sequence[Label],
    classes: Sequence[str],
    parameters: FollicleTraining,
    model: Model,
    progress: Progress,
) -> LabelledSlide:
    mpp, calibration, sections = survey(source, parameters, progress)
    source = replace(source, calibration=calibration)
    primordial_px = SPECIES[parameters.species].primordial_diameter_um / mpp
    areas: list[Section] = []
    clicks, unsure, spots = [], [], []
    with open_slide(source.path, source.cache) as slide:
        for label in labels:
            xy = label.xy / (mpp if label.in_um else 1)
            xy = from_qupath(xy, slide.bounds) if label.from_qupath else xy
            x, y, size = centre_and_size(xy)
            is_area = label.name in _AREAS or (not label.name and size > 30 * primordial_px)
            if label.name == SPOT:
                radius = _SPOT_RADIUS * primordial_px
                ring = (xy[0] + direction(TURN[::4]) * radius).astype(int).tolist()
                spots.append(Section(0, ring, 1, np.pi * (radius * mpp) ** 2))
            elif is_area and size:
                area_um2 = np.pi * (size * mpp / 2) ** 2
                areas.append(Section(len(areas) + 1, xy.astype(int).tolist(), 1, area_um2))
            elif label.name in ("", *classes):
                clicks.append((x, y, size, classes.index(label.name) if label.name else -1))
            elif label.name not in _NOTHING:
                unsure.append((x, y, size or 2 * primordial_px, 0))
        points = suppress(Points.known(clicks), primordial_px / 10)
        on_tissue = np.array([section.contains(points.xy, primordial_px) for section in sections])
        if (missed := (~on_tissue.any(0)).sum()) > 0.2 * len(points) and not source.reviews:
            raise InputError(
                f"{missed} of its {len(points)} clicks are not on tissue. Give them in "
                "full-resolution pixels, or in µm with that unit in their headings."
            )
        for area in areas:
            middles = np.reshape([np.mean(spot.outline, 0) for spot in spots], (-1, 2))
            spots = list(compress(spots, ~area.contains(middles)))
        searched = areas + spots or list(compress(sections, map(np.any, on_tissue)))
        searched = [area for area in searched if min(area.box(slide.plane)[2:]) > 0]
        if not searched:
            raise InputError("Its labels mark no follicle and no region on the slide. Check them.")
        draft = LabelledSlide(source, group, primordial_px, searched, points, Points.known(unsure))
        points = _fill_in(points[draft.contains(points.xy)], slide, model, primordial_px, classes)
    return replace(draft, clicks=points)


def _fill_in(
    clicks: Points, slide: Slide, model: Model, primordial_px: float, classes: Sequence[str]
) -> Points:
    """Estimate each click's missing size and stage with the starting model."""
    downsample = primordial_px / model.manifest.object_px
    size, label = clicks.size.copy(), clicks.label.copy()
    for index in np.flatnonzero((size == 0) | (label < 0)):
        box = Box.around(clicks.xy[index], 160 * downsample)
        estimate = verify(model, slide.read(box, downsample), np.array([[80, 80]]), 160)
        label[index] = estimate.label[0] if label[index] < 0 else label[index]
        smallest = SMALLEST.get(classes[label[index]], 1) * primordial_px
        size[index] = size[index] or max(estimate.size[0] * downsample, smallest)
    return replace(clicks, size=size, label=label)
