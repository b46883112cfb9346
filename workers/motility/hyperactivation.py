"""Decide how a job's hyperactivation is assessed: by a control, a saved model, or a gate."""

import hashlib
from functools import cache
from pathlib import Path, PurePosixPath

import pandas as pd

from tracker.gates import GATE_FPS
from tracker.hyperactivation import Classifier, Experiment, NotAssessedError
from workers.core.analysis import Findings, Finished, Tables
from workers.motility import ANALYSIS, MotilityParameters, summary
from workers.motility.plots import plot_conditions, plot_pca


def assess(finished: Finished, parameters: MotilityParameters, folder: Path) -> Findings:
    tables = finished.tables
    if not (parameters.control or parameters.model):
        return Findings(notes=[_about_gates(tables)])
    inside = tables["points"][~tables["points"]["at_edge"]]
    points = {source.name: inside[inside["file"] == source.name] for source in finished.sources}
    findings = Findings()
    findings.changed["tracks"] = tables["tracks"].assign(hyperactivated=None, vote=None)
    findings.changed["windows"] = tables["windows"].iloc[:0]  # reused rows hold an earlier fit's
    if parameters.own_model:
        experiment = Experiment.load(parameters.own_model)
        checksum = hashlib.sha256(parameters.own_model.read_bytes()).hexdigest()
        findings.notes.append(f"The saved hyperactivation model has SHA-256 {checksum[:12]}.")
    elif finished.whole:
        experiment = _experiment(tables["videos"], points, parameters.species)
    else:
        findings.notes.append(
            "Hyperactivation was not assessed, because a file was refused or is a copy of another."
        )
        return findings

    fit, verdicts, windows = cache(experiment.fit), [], []
    used: dict[str, Classifier] = {}
    for name, own in points.items():
        try:
            used[name] = fit(experiment.sampling_for(own, parameters.smoothing))
        except NotAssessedError as reason:
            findings.notes.append(f"Hyperactivation was not assessed: {reason}")
            continue
        whole, along = used[name].classify(own)
        verdicts.append(whole.assign(file=name))
        windows.append(along.assign(file=name))
    findings.notes = list(dict.fromkeys([*findings.notes, *map(_about, used.values())]))
    if not used:
        return findings

    judged = pd.concat(verdicts, ignore_index=True).astype({"track": "str"})
    plain = tables["tracks"].drop(columns=["vote", "hyperactivated"])
    findings.changed["tracks"] = plain.merge(
        judged[["file", "track", "vote", "hyperactivated"]], "left"
    )
    findings.changed["windows"] = pd.concat(windows, ignore_index=True)
    if parameters.control and any(each.separates for each in used.values()):
        experiment.save(folder / ANALYSIS.model_file)
    _illustrate(tables | findings.changed, judged, used, parameters, findings, folder)
    return findings


def _experiment(videos: pd.DataFrame, points: Tables, species: str) -> Experiment:
    """Files recorded at another rate than the control are classified, but not fitted on."""
    control, others = videos[videos["control"]], videos[~videos["control"]]
    others = others if len(others) else control
    alike = others[(others["fps"] / control["fps"].median()).between(0.8, 1.25)]
    groups = (
        [points[name] for name in each["file"]]
        for each in (control, alike if len(alike) else others)
    )
    return Experiment.of(next(groups), next(groups), species)


def _about_gates(tables: Tables) -> str:
    if tables["tracks"]["hyperactivated"].notna().all():
        return "Hyperactivation is by the species' published gate. A control gives a fitted model."
    return (
        "Hyperactivation was not assessed: the published gates are for mouse and human sperm at "
        f"{GATE_FPS[0]} to {GATE_FPS[1]} frames a second. Give a control or a saved model."
    )


def _about(classifier: Classifier) -> str:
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


def _illustrate(
    tables: Tables,
    judged: pd.DataFrame,
    used: dict[str, Classifier],
    parameters: MotilityParameters,
    findings: Findings,
    folder: Path,
) -> None:
    """Files in one folder are one condition, such as a viscosity."""
    others = [name for name in used if name not in parameters.control]
    folders = {name: str(PurePosixPath(name).parent) for name in others}
    if len(set(folders.values())) < 2:
        folders = {name: name for name in others}
    conditions = {name: "Control" for name in used if name in parameters.control} | folders
    rows = []
    for condition in dict.fromkeys(conditions.values()):
        files = [name for name in conditions if conditions[name] == condition]
        figure = summary.hyperactivated({n: t[t["file"].isin(files)] for n, t in tables.items()})
        base = round(used[files[0]].control_percent, 1)
        rows.append((condition, figure.value, *(figure.interval or (None, None)), base))
    columns = [
        "Condition",
        "Hyperactivated (%)",
        "95% CI from",
        "to",
        "Motile control at that sampling (%)",
    ]
    findings.details["Hyperactivation"] = table = pd.DataFrame(rows, columns=columns)
    plot_conditions(table, folder / "conditions.png")
    findings.plots["conditions.png"] = "Hyperactivated cells, with 95% intervals."
    first = used[(others or list(used))[0]]
    shown = [name for name in others if used[name] is first]
    plot_pca(first, judged[judged["file"].isin(shown)].dropna(), folder / "pca.png")
    findings.plots["pca.png"] = "SDofDV, LIN, STR and WOB of each motile track, on two axes."
