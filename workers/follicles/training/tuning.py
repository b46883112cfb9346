"""Fine-tune a follicle detector on a lab's clicks, then on its own false positives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from workers.core.progress import Progress, nth, within
from workers.core.types import Array
from workers.follicles.detection import FAINTEST
from workers.follicles.training.evaluation import judge
from workers.follicles.training.labelled import Labelled
from workers.formats.slides import Box
from workers.vision.model_files import Model, for_inference
from workers.vision.points import Points
from workers.vision.training.augment import degrade, restain
from workers.vision.training.detector_training import Lesson, Scene, train_detector

_SCENE_PX = 272
_MOST_SCENES = 600
"""Of each sort, which bounds the memory however many slides there are."""


def tune(
    model: Model, slides: Sequence[Labelled], effort: float, progress: Progress
) -> Iterator[Model]:
    """Teach `model` in place. Yields a copy after training, and another after mining."""
    rng, clicks = np.random.default_rng(0), sum(len(slide.clicks) for slide in slides)
    steps = round(effort * min(200 + 2 * clicks, 3000))

    def teach(sources: list[tuple[float, list[Scene]]], rate: float, step: Progress) -> Model:
        groups = [group for group in sources if group[1]]
        lesson = Lesson(groups, _vary, 160, 10, zoom=1.2, rate=rate, keep_statistics=True)
        train_detector(model, lesson, steps, rng, step)
        return for_inference(model)

    def scenes(places: Sequence[Array]) -> list[Scene]:
        share = min(_MOST_SCENES / max(sum(map(len, places)), 1), 1)
        chosen = [xy[rng.random(len(xy)) <= share] for xy in places]
        pairs = zip(slides, chosen, strict=True)
        return [s for slide, xy in pairs for s in _cut(slide, xy, model.manifest.object_px)]

    clicked = scenes([slide.clicks.xy for slide in slides])
    tissue = scenes([_anywhere(slide, rng) for slide in slides])
    yield (trained := teach([(0.6, clicked), (0.4, tissue)], 6e-4, within(progress, 0, 0.45)))

    wrong = []
    for index, slide in enumerate(slides):
        step = nth(within(progress, 0.45, 0.55), index, len(slides))
        wrong.append(judge(slide, slide.scan(trained, FAINTEST, step)).false.xy)
    middle = np.full((1, 2), _SCENE_PX / 2)
    hard = [replace(scene, hard=middle) for scene in scenes(wrong)]
    share = min(len(hard) / 50, 0.3)  # a few must not be learned by heart
    yield teach([(0.6, clicked), (0.3, tissue), (share, hard)], 3e-4, within(progress, 0.55, 1))


def _vary(image: Array, rng: Generator) -> Array:
    return degrade(restain(image, rng, 0.35), rng) if rng.random() < 0.6 else image


def _anywhere(slide: Labelled, rng: Generator) -> Array:
    corners = [np.array(area.outline) for area in slide.areas]
    counts = [60 if area.number else 1 for area in slide.areas]  # a reviewed spot has no number
    pairs = zip(corners, counts, strict=True)
    xy = np.vstack([rng.uniform(each.min(0), each.max(0), (count, 2)) for each, count in pairs])
    return np.asarray(xy[slide.contains(xy)])


def _cut(slide: Labelled, places: Array, object_px: float) -> Iterator[Scene]:
    """A scene around each place. Whatever lies outside the searched areas is not judged."""
    downsample = slide.primordial_px / object_px
    grid = np.mgrid[8:_SCENE_PX:16, 8:_SCENE_PX:16].reshape(2, -1).T
    with slide.opened() as opened:
        for xy in places:
            box = Box.around(xy, _SCENE_PX * downsample)

            def moved(points: Points, box: Box = box) -> Points:
                points = replace(points, xy=points.xy - box[:2]).scaled(1 / downsample)
                return points[
                    np.abs(points.xy - _SCENE_PX / 2).max(1) < (_SCENE_PX + points.size) / 2
                ]

            outside = grid[~slide.contains(grid * downsample + box[:2])]
            unsure = [moved(slide.unsure), Points.known([(*at, 28, 0) for at in outside])]
            yield Scene(
                opened.read(box, downsample), moved(slide.clicks), Points.join(unsure), False
            )
