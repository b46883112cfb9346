"""Rebuild the shipped models for smears."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from workers.core.data import Input
from workers.core.progress import Progress, nth
from workers.morphology.settings import MorphologyTraining
from workers.morphology.training.backbone_recipe import cell_backbone
from workers.morphology.training.detector_recipe import smear_heads
from workers.morphology.training.examples import cut_out
from workers.morphology.training.labels import Labels, Spot
from workers.morphology.training.learning import configurations, course_for, finished
from workers.morphology.training.outline_recipe import head_parts
from workers.morphology.training.public_sets import HUSHEM, SMIDS, Collection
from workers.vision.model_files import Model
from workers.vision.training.cross_validation import held_out, split

__all__ = ["cell_backbone", "head_parts", "head_shape", "normality", "smear_heads"]


def head_shape(data: Path, effort: float, progress: Progress) -> Model:
    return _classifier("head-shape", HUSHEM, 1.8, data, effort, progress)


def normality(data: Path, effort: float, progress: Progress) -> Model:
    return _classifier("normality", SMIDS, 2.9, data, effort, progress)


def _classifier(
    name: str, collection: Collection, view: float, data: Path, effort: float, progress: Progress
) -> Model:
    """What `gametrics train` does, but scored and calibrated on all five folds."""
    paths, indices = zip(*collection.photographs(data), strict=True)
    spots = [
        Spot(Input(path.name, path, path, sha256=hashlib.sha256(path.read_bytes()).hexdigest()))
        for path in paths
    ]
    labels = Labels(spots, list(collection.folders), np.eye(len(collection.folders))[[*indices]])
    parameters = MorphologyTraining.model_validate(
        {"species": "human", "effort": effort, "view": view}
    )
    [chosen] = configurations(parameters)
    examples = cut_out(labels, [chosen.about(labels, parameters)], progress=lambda _: None)
    course = course_for(chosen, labels, parameters, examples[0], progress)
    named = {"name": name, "training_data": [collection.credit]}
    course = replace(course, about=course.about.model_copy(update=named))
    folds = split(labels.truth, labels.groups, parameters.folds, parameters.seed)
    result = held_out(course, chosen.recipe, folds, parameters.seed, nth(progress, 0, 2))
    model = course.train(chosen.recipe, np.arange(len(spots)), 0, nth(progress, 1, 2))
    return finished(model, labels, result, f"{collection.name} cells")
