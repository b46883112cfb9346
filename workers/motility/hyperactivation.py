"""Classify a job's tracks for hyperactivation, against its control or with a saved model."""

import hashlib
from functools import cache

import numpy as np
import pandas as pd
from contourpy import contour_generator

from tracker.hyperactivation import FEATURES, Classifier, Experiment, NotAssessedError
from workers.core.data import Conclusion, Finished, Tables
from workers.core.summary import ModelRecord
from workers.motility import ANALYSIS, PROJECTION_FILE, MotilityParameters
from workers.motility.plots import Projection

_GRID = 90


def classify(finished: Finished, parameters: MotilityParameters) -> Conclusion:
    """Set each track's verdict anew, because reused rows may hold those of an earlier job."""
    tables = finished.tables
    videos = tables["videos"].assign(control=tables["videos"]["file"].isin(parameters.control))
    tracks = tables["tracks"].assign(hyperactivated=None, vote=None)
    conclusion = Conclusion({"videos": videos, "tracks": tracks, "windows": tables["windows"][:0]})
    notes = conclusion.fit_notes
    inside = tables["points"][~tables["points"]["at_edge"]]
    points = {source.name: inside[inside["file"] == source.name] for source in finished.sources}
    if parameters.custom_model:
        experiment = Experiment.load(parameters.custom_model)
        checksum = hashlib.sha256(parameters.custom_model.read_bytes()).hexdigest()
        conclusion.models.append(saved_model_record(checksum))
    elif finished.is_complete:
        experiment = _experiment(videos, points, parameters.species)
    else:
        notes.append(
            "Hyperactivation was not assessed, because a file was refused or is a copy of another."
        )
        return conclusion

    fit, verdicts, windows = cache(experiment.fit), [], []
    classifiers: dict[str, Classifier] = {}
    for name, file_points in points.items():
        try:
            classifiers[name] = fit(experiment.sampling_for(file_points, parameters.smoothing))
        except NotAssessedError as reason:
            notes.append(f"Hyperactivation was not assessed: {reason}")
            continue
        by_track, by_window = classifiers[name].classify(file_points)
        verdicts.append(by_track.assign(file=name))
        windows.append(by_window.assign(file=name))
    notes[:] = dict.fromkeys([*notes, *map(_describe, classifiers.values())])
    if not classifiers:
        return conclusion

    judged = pd.concat(verdicts, ignore_index=True).astype({"track": "str"})
    columns = ["vote", "hyperactivated"]
    conclusion.changed["tracks"] = tracks.drop(columns=columns).merge(
        judged[["file", "track", *columns]], "left"
    )
    conclusion.changed["windows"] = pd.concat(windows, ignore_index=True)
    if parameters.control and any(classifier.separates for classifier in classifiers.values()):
        experiment.save(finished.folder / ANALYSIS.model_file)
    projection = _project(classifiers, judged.dropna(), parameters.control)
    (finished.folder / PROJECTION_FILE).write_text(projection.model_dump_json(), "utf-8")
    return conclusion


def saved_model_record(sha256: str) -> ModelRecord:
    tested_on = "It was fitted to a control and a treated group in an earlier analysis."
    return ModelRecord(name="hyperactivation", tested_on=tested_on, sha256=sha256)


def _experiment(videos: pd.DataFrame, points: Tables, species: str) -> Experiment:
    """Files recorded at another rate than the control are classified, but not fitted on."""
    control, others = videos[videos["control"]], videos[~videos["control"]]
    others = others if len(others) else control
    alike = others[(others["fps"] / control["fps"].median()).between(0.8, 1.25)]
    treated = alike if len(alike) else others
    control_points = [points[name] for name in control["file"]]
    return Experiment.of(control_points, [points[name] for name in treated["file"]], species)


def _describe(classifier: Classifier) -> str:
    interval_s, window_s, _ = classifier.sampling
    fitted = (
        f"The hyperactivation model was fitted on {len(classifier.control)} control and "
        f"{len(classifier.treated)} treated motile tracks, at {1 / interval_s:.3g} points a second "
        f"in windows of {window_s:g} s."
    )
    if classifier.separates:
        return f"{fitted} There it calls {classifier.control_percent:.1f}% of the control's."
    return (
        f"{fitted} There the treated group cannot be told from the control "
        f"(p = {classifier.p_value:.2f}), so no cell is called hyperactivated."
    )


def _project(
    classifiers: dict[str, Classifier], judged: pd.DataFrame, controls: list[str]
) -> Projection:
    """Place the tracks on the first two principal components of the first treated file's fit."""
    treated = [name for name in classifiers if name not in controls]
    classifier = classifiers[(treated or list(classifiers))[0]]
    plotted = judged[judged["file"].isin([n for n in treated if classifiers[n] is classifier])]
    pool = classifier.standardised(np.vstack([classifier.control, classifier.treated]))
    _, singular_values, components = np.linalg.svd(pool, full_matrices=False)
    basis = components[:2] * (1 if components[0] @ classifier.axis > 0 else -1)
    projected = classifier.standardised(plotted[["vcl", *FEATURES]].to_numpy(float)) @ basis.T
    control = classifier.standardised(classifier.control) @ basis.T

    everything = np.vstack([projected, control])
    x, y = np.meshgrid(*np.linspace(everything.min(0), everything.max(0), _GRID).T)
    grid = np.column_stack([x.ravel(), y.ravel()]) @ basis * classifier.scale + classifier.centre
    verdicts = classifier.predict(np.column_stack([np.full(x.size, np.inf), grid]))[1]
    lines = contour_generator(x, y, verdicts.reshape(x.shape), line_type="Separate").lines(0.5)
    return Projection(
        control_percent={name: round(fit.control_percent, 1) for name, fit in classifiers.items()},
        variance_percent=(100 * singular_values[:2] ** 2 / (singular_values**2).sum()).tolist(),
        control=control.round(3).tolist(),
        tracks=list(
            zip(plotted["file"], plotted["track"], *projected.round(3).T.tolist(), strict=True)
        ),
        boundary=[np.asarray(line).round(3).tolist() for line in lines if classifier.separates],
    )
