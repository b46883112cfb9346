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
from workers.morphology.training.examples import cut_out
from workers.morphology.training.labels import Labels, read_labels
from workers.vision import model_files
from workers.vision.classifier import classify, crop_px
from workers.vision.manifest import Manifest
from workers.vision.model_files import Model
from workers.vision.training.classifier_training import CROP_PX, ROOMY_PX, Course, Examples, Recipe
from workers.vision.training.cross_validation import HeldOut, held_out, split
from workers.vision.training.pretrained import start_for, start_from

_MOST_CONFIGURATIONS, _ENOUGH_TO_SCORE = 48, 400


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

    def about(self, labels: Labels, parameters: MorphologyTraining) -> Manifest:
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
                "training_data": [f"{len(labels.spots)} cells that a lab labelled"],
            }
        )


def configurations(parameters: MorphologyTraining) -> list[Configuration]:
    """Every combination, without those that differ only in a setting that they do not use."""
    found = []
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
        found.append(
            Configuration("shipped" if method == "small-cnn" else backbone, framing, recipe)
        )
    return list(dict.fromkeys(found))


def learn(
    sources: Sequence[Input],
    parameters: MorphologyTraining,
    keep: bool,
    folder: Path,
    progress: Progress,
) -> Findings:
    tried = configurations(parameters)
    if keep and len(tried) > 1:
        raise InputError("Training makes one model. Compare with `evaluate`, then train the best.")
    if len(tried) > _MOST_CONFIGURATIONS:
        raise InputError(
            f"That is {len(tried)} configurations. Try {_MOST_CONFIGURATIONS} at most."
        )
    labels = read_labels(sources, parameters.labels)
    folds = _folds(labels, parameters, keep)
    current = _comparable(labels, parameters, np.concatenate(folds))
    manifests = {each.framing: each.about(labels, parameters) for each in tried}
    manifests |= {"current": current.manifest} if current else {}
    cut = cut_out(labels, list(manifests.values()), within(progress, 0, 0.05))
    examples = dict(zip(manifests, cut, strict=True))

    results: dict[str, HeldOut] = {}
    scoring = within(progress, 0.05, 1 - keep * 0.95 / (len(folds) + 1))
    for index, each in enumerate(tried):
        step = nth(scoring, index, len(tried))
        if not index or replace(tried[index - 1], recipe=each.recipe) != each:
            course = course_for(each, labels, parameters, examples[each.framing], step)
        results[each.name] = held_out(course, each.recipe, folds, parameters.seed, step)
    if current:
        results["current model"] = _unchanged(current, labels, examples["current"], folds)
    findings = evaluation.report(labels, results, folder)
    if current:
        both = (
            findings.details["Scores"].iloc[[-1, 0], :7].rename(columns={"Configuration": "Model"})
        )
        both["Model"] = [f"current: {parameters.model}", "new"]
        findings.details = {AGAINST_CURRENT: both} | findings.details
        findings.models.append(current)
    if keep:
        [each], everything = tried, np.arange(len(labels.spots))
        last = within(progress, 1 - 0.95 / (len(folds) + 1), 1)
        model = course.train(each.recipe, everything, parameters.seed, last)
        path = folder / ANALYSIS.model_file
        model_files.save(finished(model, labels, results[each.name], "of this lab's cells"), path)
        findings.models.insert(0, model_files.load_to_train(path, "morphology"))
        findings.figures.append(Figure("cells_learned", "Cells learned from", len(everything)))
    return findings


def course_for(
    chosen: Configuration,
    labels: Labels,
    parameters: MorphologyTraining,
    examples: Examples,
    progress: Progress,
) -> Course:
    is_own = chosen.backbone == "model"
    start = start_from(_model_path(parameters)) if is_own else start_for(chosen.backbone)
    return Course(chosen.about(labels, parameters), start, examples, within(progress, 0, 0))


def _model_path(parameters: MorphologyTraining) -> Path:
    return parameters.own_model or model_files.shipped(parameters.model)


def _folds(labels: Labels, parameters: MorphologyTraining, keep: bool) -> list[Array]:
    """The rows of each test fold. Training scores only as many folds as it needs."""
    folds = [np.flatnonzero([spot.split == "test" for spot in labels.spots])]
    if not len(folds[0]):
        folds = split(labels.truth, labels.groups, parameters.folds, parameters.seed)
    if "model" in parameters.backbones:  # it must not be tested on what it has learned from
        seen = set(model_files.load(_model_path(parameters), "morphology").manifest.trained_on)
        is_new = np.array([spot.source.sha256 not in seen for spot in labels.spots])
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


def _comparable(labels: Labels, parameters: MorphologyTraining, tested: Array) -> Model | None:
    """The model to compare with, if it knows these classes and has not seen these cells."""
    model = model_files.load(_model_path(parameters), "morphology")
    known, seen = model.manifest, set(model.manifest.trained_on)
    suits = set(labels.classes) <= set(known.classes) and known.multi_label == labels.multi_label
    if not suits or parameters.species not in (known.species or [parameters.species]):
        return None
    if any(labels.spots[row].source.sha256 in seen for row in tested):
        labels.notes.append(
            f"The model {parameters.model} learned from these cells, so is not scored."
        )
        return None
    return model


def _unchanged(model: Model, labels: Labels, examples: Examples, folds: Sequence[Array]) -> HeldOut:
    rows, margin = np.concatenate(folds), (ROOMY_PX - crop_px(model)) // 2
    crops = examples.crops[rows, margin:-margin, margin:-margin]
    logits = classify(model, crops).logits
    own = logits[:, [model.manifest.classes.index(name) for name in labels.classes]]
    return HeldOut(folds, own, labels.truth[rows], labels.multi_label)


def finished(model: Model, labels: Labels, result: HeldOut, cells: str) -> Model:
    """The model with its calibration and its scores."""
    scores = result.scores()
    unit = "of the classes of" if labels.multi_label else "of"
    update = {
        "temperature": result.temperature(),
        "normal_calls": evaluation.normal_calls(labels, result),
        "trained_on": sorted(
            {*model.manifest.trained_on, *(spot.source.sha256 for spot in labels.spots)}
        ),
        "scores": {"held-out cells": scores},
        "tested_on": f"Trained the same way without them, it called {scores['accuracy']:.1%} "
        f"{unit} {len(result.truth)} {cells} as their labellers did.",
    }
    return Model(model.manifest.model_copy(update=update), model.network)
