"""Train or evaluate on a lab's clicks. An ovary is never split between training and testing."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from workers.core.data import AGAINST_CURRENT, Figure, Findings, Input
from workers.core.errors import InputError
from workers.core.progress import Progress, nth, within
from workers.follicles import ANALYSIS, FollicleTraining
from workers.follicles.detection import MIN_SCORE
from workers.follicles.engine import model_path, models
from workers.follicles.training import evaluation
from workers.follicles.training.labelled import LabelledSlide, load_labelled
from workers.follicles.training.tuning import tune
from workers.vision import model_files
from workers.vision.model_files import Model
from workers.vision.networks import PointNet
from workers.vision.points import Points

_FOLDS = 3
_ROUNDS = ("starting model", "before mining", "after mining")


def learn(
    sources: Sequence[Input],
    parameters: FollicleTraining,
    keep: bool,
    folder: Path,
    progress: Progress,
) -> Findings:
    """Score on held-out ovaries: one fold if the model is to be kept, else every fold."""
    [start] = models(parameters)
    slides, classes = load_labelled(sources, parameters, start, within(progress, 0, 0.03))
    slides, first_scans = _scan_first(slides, start, parameters, within(progress, 0.03, 0.1))
    groups = list(dict.fromkeys(slide.group for slide in slides))
    unseen = [slide for slide in slides if slide.source.sha256 not in start.manifest.trained_on]
    if not unseen and not keep:
        raise InputError(
            "The model was trained on these slides, so they cannot test it. Use others."
        )
    folds = [groups[n::_FOLDS] for n in range(min(_FOLDS, len(groups)))]
    folds = [fold for fold in folds if any(slide.group in fold for slide in unseen)]
    folds = folds[-1 if keep else 0 :] if len(groups) > 1 and parameters.effort else []
    runs = len(folds) + keep

    def tuned(training_slides: Sequence[LabelledSlide], run: int) -> tuple[Model, list[Model]]:
        fresh = model_files.load_to_train(model_path(parameters), "follicles")
        model = _with_classes(fresh, classes)
        step = nth(within(progress, 0.1, 1), run, runs)
        return model, list(tune(model, training_slides, parameters.effort, step))

    rounds: dict[str, list[tuple[LabelledSlide, Points]]] = {name: [] for name in _ROUNDS}
    for run, fold in enumerate(folds):
        _, copies = tuned([slide for slide in slides if slide.group not in fold], run)
        for slide in (slide for slide in unseen if slide.group in fold):
            rounds[_ROUNDS[0]].append((slide, first_scans[slide.source]))
            for name, copy in zip(_ROUNDS[1:], copies, strict=True):
                at = 0.1 + 0.9 * (run + 1) / runs
                rounds[name].append((slide, slide.scan(copy, MIN_SCORE, within(progress, at, at))))
    if not folds and not keep:
        rounds[_ROUNDS[0]] = [(slide, first_scans[slide.source]) for slide in unseen]

    findings = Findings()
    if scored := {name: scans for name, scans in rounds.items() if scans}:
        threshold = model_files.load(model_path(parameters), "follicles").manifest.threshold
        thresholds = dict.fromkeys(_ROUNDS, threshold) | {_ROUNDS[0]: start.manifest.threshold}
        findings = evaluation.report(scored, classes, thresholds, folder)
    if folds:
        scores = findings.details["Scores"].query("Stage == 'any'").drop(columns="Stage")
        both = scores.iloc[[0, -1]].assign(Model=[f"current: {parameters.model}", "new"])
        findings.details = {AGAINST_CURRENT: both} | findings.details
    findings.notes += _notes(slides, rounds[_ROUNDS[0]], classes, bool(folds))
    findings.models.append(start)
    if keep:
        model, _ = tuned(slides, runs - 1)
        _save(model, slides, parameters, findings, folder / ANALYSIS.model_file)
    return findings


def _scan_first(
    slides: Sequence[LabelledSlide], model: Model, parameters: FollicleTraining, progress: Progress
) -> tuple[list[LabelledSlide], dict[Input, Points]]:
    """Scan with the starting model. Stages that nobody clicked become unsure, not false."""
    clicked = np.concatenate([slide.clicks.label for slide in slides])
    completed, scans = [], {}
    for index, slide in enumerate(slides):
        scans[slide.source] = slide.scan(model, MIN_SCORE, nth(progress, index, len(slides)))
        unclicked = evaluation.match_clicks(slide, scans[slide.source]).false_positives
        other = ~np.isin(unclicked.label, clicked)
        confident = int((unclicked.score[~other] > 0.6).sum())
        if confident > 3 * len(slide.clicks) + 5 and not parameters.complete:
            raise InputError(
                f"{slide.source.name}: It has {len(slide.clicks)} clicks, but the model is sure of "
                f"{confident} more follicles there. Outline what you searched with the class "
                "'region', or say that the clicks are complete (--complete)."
            )
        completed.append(replace(slide, unsure=Points.join([slide.unsure, unclicked[other]])))
    return completed, scans


def _with_classes(model: Model, classes: Sequence[str]) -> Model:
    cast(PointNet, model.network).add_classes(len(classes) - len(model.manifest.classes))
    return replace(model, manifest=model.manifest.model_copy(update={"classes": list(classes)}))


def _notes(
    slides: Sequence[LabelledSlide], scored: evaluation.Scans, classes: Sequence[str], trained: bool
) -> list[str]:
    area_mm2 = sum(area.area_um2 for slide in slides for area in slide.areas) / 1e6
    counts = np.bincount(np.concatenate([slide.clicks.label for slide in slides]))
    listed = ", ".join(f"{counts[n]} {classes[n]}" for n in np.flatnonzero(counts).tolist())
    notes = [f"Clicks: {listed or 'none'}, on {area_mm2:.2f} mm² taken as searched completely."]
    if not all(area.number for slide in slides for area in slide.areas):
        notes.append(
            "A follicle reviewed by itself is scored only at its own place, where no miss can show."
        )
    if scored:
        names = ", ".join(slide.source.name for slide, _ in scored)
        notes.append(f"Scored on {names}, by models that had not learned from those ovaries.")
    if not trained:
        notes.append("Training is scored only if a second ovary or slide can be held out.")
    return notes


def _save(
    model: Model,
    slides: Sequence[LabelledSlide],
    parameters: FollicleTraining,
    findings: Findings,
    path: Path,
) -> None:
    start, clicks = model.manifest, sum(len(slide.clicks) for slide in slides)
    scores = {figure.key: figure.value for figure in findings.figures if figure.value is not None}
    tested_on = "It has not been tested: there was no second ovary or slide to hold out."
    if scores:
        tested_on = (
            f"Trained the same way without them, it was tested on {scores['clicks']} of this "
            f"lab's clicks: recall {scores.get('recall')}, precision {scores.get('precision')}."
        )
    rule = start.counting_rule if parameters.rule == "as the model" else parameters.rule
    credit = f"{clicks} clicks on {len(slides)} of a lab's slides"
    update = {
        "name": f"{start.name.partition(',')[0]}, tuned for {parameters.species}",
        "counting_rule": rule,
        "training_data": [*start.training_data, credit],
        "thresholds": {},
        "trained_on": [*start.trained_on, *(slide.source.sha256 for slide in slides)],
        "scores": {"held-out slides": scores} if scores else {},
        "tested_on": tested_on,
    }
    model_files.save(Model(start.model_copy(update=update), model.network), path)
    findings.figures.append(Figure("clicks_learned", "Clicks learned from", clicks))
    findings.models.insert(0, model_files.load_to_train(path, "follicles"))
