"""Fine-tune a follicle detector on a lab's clicks, then on its own false positives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from workers.core.progress import Progress, nth, within
from workers.core.types import Array
from workers.follicles.detection import MIN_SCORE
from workers.follicles.training.evaluation import match_clicks
from workers.follicles.training.labelled import LabelledSlide
from workers.formats.slides import Box
from workers.vision.model_files import Model, for_inference
from workers.vision.points import Points
from workers.vision.training.augment import degrade, restain
from workers.vision.training.detector_training import Scene, TrainingRequest, train_detector

_SCENE_PX = 272
_MAX_SCENES = 600
"""The limit for each kind of scene, which bounds the memory however many slides there are."""


def tune(
    model: Model, slides: Sequence[LabelledSlide], effort: float, progress: Progress
) -> Iterator[Model]:
    """Train `model` in place. Yield a copy after training, and another after mining."""
    rng, clicks = np.random.default_rng(0), sum(len(slide.clicks) for slide in slides)
    steps = round(effort * min(200 + 2 * clicks, 3000))

    def train(sources: list[tuple[float, list[Scene]]], rate: float, step: Progress) -> Model:
        request = TrainingRequest(sources, _augment, 160, 10, 1.2, rate, keep_statistics=True)
        train_detector(model, request, steps, rng, step)
        return for_inference(model)

    def scenes(places: Sequence[Array]) -> list[Scene]:
        share = min(_MAX_SCENES / max(sum(map(len, places)), 1), 1)
        chosen = [xy[rng.random(len(xy)) <= share] for xy in places]
        pairs = zip(slides, chosen, strict=True)
        return [s for slide, xy in pairs for s in _scenes_at(slide, xy, model.manifest.object_px)]

    clicked = scenes([slide.clicks.xy for slide in slides])
    tissue = scenes([_random_places(slide, rng) for slide in slides])
    yield (trained := train([(0.6, clicked), (0.4, tissue)], 6e-4, within(progress, 0, 0.45)))

    false_xy = []
    for index, slide in enumerate(slides):
        step = nth(within(progress, 0.45, 0.55), index, len(slides))
        matches = match_clicks(slide, slide.scan(trained, MIN_SCORE, step))
        false_xy.append(matches.false_positives.xy)
    middle = np.full((1, 2), _SCENE_PX / 2)
    mined = [replace(scene, hard_negatives=middle) for scene in scenes(false_xy)]
    share = min(len(mined) / 50, 0.3)  # so that a few are not memorised
    yield train([(0.6, clicked), (0.3, tissue), (share, mined)], 3e-4, within(progress, 0.55, 1))


def _augment(image: Array, rng: Generator) -> Array:
    return degrade(restain(image, rng, 0.35), rng) if rng.random() < 0.6 else image


def _random_places(slide: LabelledSlide, rng: Generator) -> Array:
    corners = [np.array(area.outline) for area in slide.areas]
    counts = [60 if area.number else 1 for area in slide.areas]  # a reviewed spot has no number
    pairs = zip(corners, counts, strict=True)
    xy = np.vstack([rng.uniform(ring.min(0), ring.max(0), (count, 2)) for ring, count in pairs])
    return np.asarray(xy[slide.contains(xy)])


def _scenes_at(slide: LabelledSlide, places: Array, object_px: float) -> Iterator[Scene]:
    """Yield a scene around each place. Tissue outside the searched areas is marked unsure."""
    downsample = slide.primordial_px / object_px
    grid = np.mgrid[8:_SCENE_PX:16, 8:_SCENE_PX:16].reshape(2, -1).T
    with slide.opened() as opened:
        for xy in places:
            box = Box.around(xy, _SCENE_PX * downsample)

            def moved(points: Points, box: Box = box) -> Points:
                points = replace(points, xy=points.xy - box[:2]).scaled(1 / downsample)
                return points.within(_SCENE_PX)

            outside = grid[~slide.contains(grid * downsample + box[:2])]
            unsure = [moved(slide.unsure), Points.known([(*at, 28, 0) for at in outside])]
            image = opened.read(box, downsample)
            yield Scene(image, moved(slide.clicks), Points.join(unsure), exact=False)
