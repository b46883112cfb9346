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
from workers.morphology.training.examples import crop_examples
from workers.morphology.training.label_sheets import LabelledCell
from workers.morphology.training.labels import Labels
from workers.morphology.training.learning import configurations, training_plan, with_scores
from workers.morphology.training.outline_recipe import head_parts
from workers.morphology.training.public_sets import HUSHEM, SMIDS, Collection
from workers.vision.model_files import Model
from workers.vision.training.cross_validation import cross_validate, split

__all__ = ["cell_backbone", "head_parts", "head_shape", "normality", "smear_heads"]


def head_shape(data: Path, effort: float, progress: Progress) -> Model:
    return _classifier("head-shape", HUSHEM, 1.8, data, effort, progress)


def normality(data: Path, effort: float, progress: Progress) -> Model:
    return _classifier("normality", SMIDS, 2.9, data, effort, progress)


def _classifier(
    name: str, collection: Collection, view: float, data: Path, effort: float, progress: Progress
) -> Model:
    """Train as `gametrics train` does, but score and calibrate on all five folds."""
    paths, indices = zip(*collection.photographs(data), strict=True)
    checksums = {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
    cells = [LabelledCell(Input(path.name, path, path, sha256=checksums[path])) for path in paths]
    labels = Labels(cells, list(collection.folders), np.eye(len(collection.folders))[[*indices]])
    parameters = MorphologyTraining.model_validate(
        {"species": "human", "effort": effort, "view": view}
    )
    [chosen] = configurations(parameters)
    examples = crop_examples(labels, [chosen.manifest(labels, parameters)], progress=lambda _: None)
    plan = training_plan(chosen, labels, parameters, examples[0], progress)
    named = {"name": name, "training_data": [collection.credit]}
    plan = replace(plan, manifest=plan.manifest.model_copy(update=named))
    folds = split(labels.truth, labels.groups, parameters.folds, parameters.seed)
    result = cross_validate(plan, chosen.recipe, folds, parameters.seed, nth(progress, 0, 2))
    model = plan.train(chosen.recipe, np.arange(len(cells)), 0, nth(progress, 1, 2))
    return with_scores(model, labels, result, f"{collection.name} cells")
