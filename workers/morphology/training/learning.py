"""Train or evaluate classifiers on a lab's labels. All configurations share the same folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from workers.core.data import AGAINST_CURRENT, Figure, Findings, Input
from workers.core.errors import InputError
from workers.core.progress import Progress, nth, within
from workers.core.types import Array
from workers.morphology import ANALYSIS
from workers.morphology.settings import MorphologyTraining, listed, rates
from workers.morphology.training import evaluation
from workers.morphology.training.examples import crop_examples
from workers.morphology.training.labels import Labels, read_labels
from workers.vision import model_files
from workers.vision.classifier import classify, crop_px
from workers.vision.manifest import Manifest
from workers.vision.model_files import Model
from workers.vision.training.classifier_training import (
    CROP_PX,
    PADDED_PX,
    Examples,
    Recipe,
    TrainingPlan,
)
from workers.vision.training.cross_validation import HeldOut, cross_validate, split
from workers.vision.training.pretrained import backbone_of, load_pretrained

_MAX_CONFIGURATIONS, _ENOUGH_TO_SCORE = 48, 400


@dataclass(frozen=True)
class Configuration:
    backbone: str | Path
    framing: str
    recipe: Recipe

    @property
    def name(self) -> str:
        recipe, backbone = self.recipe, Path(self.backbone).name
        words = [recipe.method, "" if recipe.method == "small-cnn" else backbone, self.framing]
        words += [recipe.optimiser.removeprefix("adamw"), f"{recipe.rate:g}" if recipe.rate else ""]
        return ", ".join(filter(None, words))

    def manifest(self, labels: Labels, parameters: MorphologyTraining) -> Manifest:
        return Manifest.model_validate(
            {
                "name": f"{parameters.species} sperm: {self.name}",
                "task": "morphology",
                "network": "CellNet",
                "classes": labels.classes,
                "multi_label": labels.multi_label,
                "framing": self.framing,
                "object_px": CROP_PX / parameters.view,
                "species": [parameters.species],
                "training_data": [f"{len(labels.cells)} cells that a lab labelled"],
            }
        )


def configurations(parameters: MorphologyTraining) -> list[Configuration]:
    """List every combination, except those that differ only in a setting that they ignore."""
    combined = []
    for backbone, framing, method, optimiser, rate in product(
        parameters.backbones,
        listed(parameters.framing),
        listed(parameters.recipe),
        listed(parameters.optimiser),
        rates(parameters.rate) or [0.0],
    ):
        recipe = Recipe(method, optimiser, rate or None, parameters.effort)
        if method in ("knn", "svm", "forest"):
            recipe = Recipe(method)
        used = "shipped" if method == "small-cnn" else backbone
        combined.append(Configuration(used, framing, recipe))
    return list(dict.fromkeys(combined))


def learn(
    sources: Sequence[Input],
    parameters: MorphologyTraining,
    keep: bool,
    folder: Path,
    progress: Progress,
) -> Findings:
    setups = configurations(parameters)
    if keep and len(setups) > 1:
        raise InputError("Training makes one model. Compare with `evaluate`, then train the best.")
    if len(setups) > _MAX_CONFIGURATIONS:
        raise InputError(
            f"That is {len(setups)} configurations. Try {_MAX_CONFIGURATIONS} at most."
        )
    labels = read_labels(sources, parameters.labels)
    folds = _folds(labels, parameters, keep)
    current = _current_model(labels, parameters, np.concatenate(folds))
    manifests = {setup.framing: setup.manifest(labels, parameters) for setup in setups}
    manifests |= {"current": current.manifest} if current else {}
    cut = crop_examples(labels, list(manifests.values()), within(progress, 0, 0.05))
    examples = dict(zip(manifests, cut, strict=True))

    results: dict[str, HeldOut] = {}
    scoring = within(progress, 0.05, 1 - keep * 0.95 / (len(folds) + 1))
    for index, setup in enumerate(setups):
        step = nth(scoring, index, len(setups))
        if not index or replace(setups[index - 1], recipe=setup.recipe) != setup:
            plan = training_plan(setup, labels, parameters, examples[setup.framing], step)
        results[setup.name] = cross_validate(plan, setup.recipe, folds, parameters.seed, step)
    if current:
        results["current model"] = _score_current(current, labels, examples["current"], folds)
    findings = evaluation.report(labels, results, folder)
    if current:
        both = findings.details["Scores"].iloc[[-1, 0], :7]
        both = both.rename(columns={"Configuration": "Model"})
        both["Model"] = [f"current: {parameters.model}", "new"]
        findings.details = {AGAINST_CURRENT: both} | findings.details
        findings.models.append(current)
    if keep:
        [setup], everything = setups, np.arange(len(labels.cells))
        last = within(progress, 1 - 0.95 / (len(folds) + 1), 1)
        model = plan.train(setup.recipe, everything, parameters.seed, last)
        path = folder / ANALYSIS.model_file
        model = with_scores(model, labels, results[setup.name], "of this lab's cells")
        model_files.save(model, path)
        findings.models.insert(0, model_files.load_to_train(path, "morphology"))
        findings.figures.append(Figure("cells_learned", "Cells learned from", len(everything)))
    return findings


def training_plan(
    chosen: Configuration,
    labels: Labels,
    parameters: MorphologyTraining,
    examples: Examples,
    progress: Progress,
) -> TrainingPlan:
    manifest, name = chosen.manifest(labels, parameters), chosen.backbone
    pretrained = backbone_of(_model_path(parameters)) if name == "model" else load_pretrained(name)
    return TrainingPlan(manifest, pretrained, examples, within(progress, 0, 0))


def _model_path(parameters: MorphologyTraining) -> Path:
    return parameters.custom_model or model_files.shipped(parameters.model)


def _folds(labels: Labels, parameters: MorphologyTraining, keep: bool) -> list[Array]:
    """Return the rows of each test fold. Training scores only as many folds as it needs."""
    folds = [np.flatnonzero([cell.split == "test" for cell in labels.cells])]
    if not len(folds[0]):
        folds = split(labels.truth, labels.groups, parameters.folds, parameters.seed)
    if "model" in parameters.backbones:  # it must not be tested on what it has learned from
        model = model_files.load(_model_path(parameters), "morphology")
        trained_on = set(model.manifest.trained_on)
        is_new = np.array([cell.source.sha256 not in trained_on for cell in labels.cells])
        if not (folds := [fold[is_new[fold]] for fold in folds if is_new[fold].any()]):
            raise InputError("The model has learned from all these photographs. Label some others.")
    if keep:
        folds = folds[: 1 + int(np.searchsorted(np.cumsum([*map(len, folds)]), _ENOUGH_TO_SCORE))]
    for fold in folds:
        rest = np.delete(labels.truth, fold, axis=0)
        for name, column in zip(labels.classes, rest.T, strict=True):
            if not ((column == 1).any() and (column == 0).any()):
                raise InputError(
                    f"The class {name} cannot be both learned and tested, as its cells are all of "
                    "one patient, photograph or split. Label it in another too."
                )
    return folds


def _current_model(labels: Labels, parameters: MorphologyTraining, tested: Array) -> Model | None:
    """Return the model to compare with, if it has these classes and has not seen these cells."""
    model = model_files.load(_model_path(parameters), "morphology")
    manifest, trained_on = model.manifest, set(model.manifest.trained_on)
    suits = set(labels.classes) <= set(manifest.classes)
    suits &= manifest.multi_label == labels.multi_label
    if not suits or parameters.species not in (manifest.species or [parameters.species]):
        return None
    if any(labels.cells[row].source.sha256 in trained_on for row in tested):
        labels.notes.append(
            f"The model {parameters.model} learned from these cells, so is not scored."
        )
        return None
    return model


def _score_current(
    model: Model, labels: Labels, examples: Examples, folds: Sequence[Array]
) -> HeldOut:
    rows, margin = np.concatenate(folds), (PADDED_PX - crop_px(model)) // 2
    crops = examples.crops[rows, margin:-margin, margin:-margin]
    logits = classify(model, crops).logits
    reordered = logits[:, [model.manifest.classes.index(name) for name in labels.classes]]
    return HeldOut(folds, reordered, labels.truth[rows], labels.multi_label)


def with_scores(model: Model, labels: Labels, result: HeldOut, described_as: str) -> Model:
    """Add the calibration and the held-out scores to the model's manifest."""
    scores = result.scores()
    unit = "of the classes of" if labels.multi_label else "of"
    update = {
        "temperature": result.temperature(),
        "normal_calls": evaluation.normal_calls(labels, result),
        "trained_on": sorted(
            {*model.manifest.trained_on, *(cell.source.sha256 for cell in labels.cells)}
        ),
        "scores": {"held-out cells": scores},
        "tested_on": f"Trained the same way without them, it called {scores['accuracy']:.1%} "
        f"{unit} {len(result.truth)} {described_as} as their labellers did.",
    }
    return Model(model.manifest.model_copy(update=update), model.network)
