"""A sample's motility.

A fast cell leaves the field and another takes its place, so counting tracks would count fast cells
many times. Each track is weighted by the share of its video that it lasts, which gives what a
person would count in a typical frame.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from tracker.gates import GATE_FPS
from workers.core.data import Figure, Findings, Finished, Setup, Tables
from workers.core.provenance import Rules
from workers.core.statistics import share
from workers.core.summary import Summary
from workers.motility import LABELS, PROJECTION_FILE, MotilityParameters, plots


def of_sample(tables: Tables) -> Tables:
    """The tracks and videos without the control files, unless all files are controls."""
    videos = tables["videos"]
    files = videos.loc[~videos["control"], "file"]
    return _of_files(tables, files if len(files) else videos["file"])


def _of_files(tables: Tables, files: Iterable[str]) -> Tables:
    return {name: tables[name][tables[name]["file"].isin(files)] for name in ("tracks", "videos")}


def weights(tables: Tables) -> "pd.Series[float]":
    tracks, videos = tables["tracks"], tables["videos"].set_index("file")
    lasted = tracks["duration_s"] * tracks["file"].map(videos["fps"]) + 1
    return (lasted / tracks["file"].map(videos["frames"])).clip(upper=1).astype(float)


def figures(tables: Tables, setup: Setup[MotilityParameters]) -> list[Figure]:
    tables = of_sample(tables)
    tracks, weight, rates = tables["tracks"], weights(tables), tables["videos"]["fps"]
    passing = float(tables["videos"]["passing_cells"].sum())
    motile, cells = tracks["grade"] != "d", float(weight.sum()) + passing

    def percent(key: str, label: str, chosen: "pd.Series[bool]") -> Figure:
        return _share(key, label, float(weight[chosen].sum()) + passing, cells, weight)

    def median(column: str) -> float | None:
        known = motile & tracks[column].notna()
        if not known.any():
            return None
        values, sizes = tracks.loc[known, column].to_numpy(), weight[known].to_numpy()
        return round(float(np.quantile(values, 0.5, weights=sizes, method="inverted_cdf")), 1)

    return [
        percent("motile_percent", "Motile", motile),
        percent("progressive_percent", "Progressive", tracks["grade"].isin(["a", "b"])),
        percent("rapid_percent", "Rapid", tracks["grade"] == "a"),
        hyperactivated(tables),
        _concentration(cells, tables["videos"], setup.parameters),
        Figure("cells", "Cells in view", round(cells, 1)),
        Figure("tracks", "Tracks scored", len(tracks)),
        *(Figure(key, label, median(key), unit) for key, (label, unit) in LABELS.items()),
        Figure("fps", "Frame rate", round(float(rates.median()), 2) if len(rates) else None, "Hz"),
    ]


def hyperactivated(tables: Tables) -> Figure:
    """The share of all cells. Motile tracks too short to classify are assumed to be typical."""
    tracks, weight = tables["tracks"], weights(tables)
    flags, motile = tracks["hyperactivated"].astype("boolean"), tracks["grade"] != "d"
    assessed = flags.notna().groupby(tracks["file"]).any().all()
    known, moving = weight[motile & flags.notna()].sum(), weight[motile].sum()
    cells = float(weight.sum()) if assessed and known >= moving / 2 else 0
    count = float(weight[flags.fillna(False)].sum() * moving / (known or 1))
    return _share("hyperactivated_percent", "Hyperactivated", count, cells, weight)


def _share(key: str, label: str, count: float, cells: float, weight: "pd.Series[float]") -> Figure:
    """A percentage and its interval. Weights are scaled so that the longest track is one cell."""
    unit = float(weight.max()) if len(weight) else 1
    return share(key, label, min(count, cells) / unit, cells / unit)


def _concentration(cells: float, videos: pd.DataFrame, parameters: MotilityParameters) -> Figure:
    names = "concentration", "Concentration"
    if not parameters.depth or videos["area_um2"].isna().any() or videos.empty:
        return Figure(*names, None, "million/mL")
    per_cell = 1e6 * parameters.dilution / (float(videos["area_um2"].sum()) * parameters.depth)
    bounds = gammaincinv(cells, 0.025) if cells else 0, gammaincinv(cells + 1, 0.975)
    low, high = (round(float(bound) * per_cell, 2) for bound in bounds)
    return Figure(*names, round(cells * per_cell, 2), "million/mL", (low, high))


def findings(finished: Finished, setup: Setup[MotilityParameters]) -> Findings:
    tables, parameters = finished.tables, setup.parameters
    findings = Findings(notes=[*notes(tables, parameters), *finished.fit_notes])
    if parameters.control or parameters.model:
        findings += _by_condition(finished)
    elif finished.predicted["tracks"]["hyperactivated"].notna().all():
        findings.notes.append(
            "Hyperactivation is by the species' published gate. A control gives a fitted model."
        )
    else:
        findings.notes.append(
            "Hyperactivation was not assessed: the published gates are for mouse and human sperm "
            f"at {GATE_FPS[0]} to {GATE_FPS[1]} frames a second. Give a control or a saved model."
        )
    sample = of_sample(tables)
    if len(motile := sample["tracks"].assign(weight=weights(sample)).query("grade != 'd'")):
        findings.files["distributions.png"] = partial(plots.distributions, motile)
        findings.plots["distributions.png"] = "Motile cells, weighted by their time in view."
    return findings


def _by_condition(finished: Finished) -> Findings:
    """Hyperactivation in each condition, such as a viscosity. A folder of files is a condition."""
    tables, videos = finished.tables, finished.tables["videos"]
    classified = finished.predicted["tracks"].dropna(subset="hyperactivated")["file"]
    if (videos := videos[videos["file"].isin(classified)]).empty:
        return Findings()
    treated = videos.loc[~videos["control"], "file"]
    folders = {name: str(PurePosixPath(name).parent) for name in treated}
    conditions = dict.fromkeys(videos.loc[videos["control"], "file"], "Control")
    conditions |= folders if len(set(folders.values())) > 1 else {name: name for name in treated}
    saved, projection = finished.folder / PROJECTION_FILE, None
    if saved.exists():  # results before version 0.4 have none
        projection = plots.Projection.model_validate_json(saved.read_bytes())
    rows = []
    for condition in dict.fromkeys(conditions.values()):
        files = [name for name in conditions if conditions[name] == condition]
        figure = hyperactivated(_of_files(tables, files))
        control = projection.control_percent[files[0]] if projection else None
        rows.append((condition, figure.value, *(figure.interval or (None, None)), control))
    headings = ["Hyperactivated (%)", "95% CI from", "to", "Motile control at that sampling (%)"]
    table = pd.DataFrame(rows, columns=["Condition", *headings])
    findings = Findings(details={"Hyperactivation": table})
    findings.files["conditions.png"] = partial(plots.conditions, table)
    findings.plots["conditions.png"] = "Hyperactivated cells, with 95% intervals."
    if projection:
        findings.files["pca.png"] = partial(
            plots.principal_components, projection, tables["tracks"]
        )
        findings.plots["pca.png"] = "SDofDV, LIN, STR and WOB of each motile track, on two axes."
    return findings


def notes(tables: Tables, parameters: MotilityParameters) -> list[str]:
    videos = tables["videos"]
    rates = ", ".join(f"{fps:.3g}" for fps in sorted({float(f"{n:.3g}") for n in videos["fps"]}))
    texts = [
        "Speeds and ratios are medians over motile cells. They depend on the frame rate, "
        f"here {rates} frames a second."
    ]
    if 0 < videos["control"].sum() < len(videos):
        texts.append("The figures leave out the control, which has its own rows under By file.")
    if (cells := weights(of_sample(tables)).sum()) < 200:
        texts.append(f"About {cells:.0f} cells were in view. WHO asks for 200: add more fields.")
    if parameters.species != "human":
        texts.append("Grades use WHO's limits, which were set for human sperm.")
    if (drift := videos["drift_um_s"].max()) >= 1:
        texts.append(f"Drift of up to {drift:.0f} µm/s was removed before scoring.")
    if (videos["area_um2"].notna() & videos["drift_um_s"].isna()).any():
        texts.append(
            "Some videos show too few lifeless objects to tell drift, so none was removed."
        )
    if branches := videos["branch_points"].sum():
        texts.append(f"Some tracks split. {branches} points on their side branches were left out.")
    return texts


def exported(tables: Tables) -> Tables:
    return tables


def rules(summary: Summary) -> Rules:
    """Kinematics depend on the frame rate, and hyperactivation on what it was judged against."""
    settings = summary.parameters
    reference = "model" if settings["model"] else "control" if settings["control"] else "gate"
    rates = _frame_rates(summary)
    return {"fps": rates, "smoothing": settings["smoothing"], "reference": reference}


def _frame_rates(summary: Summary) -> list[float]:
    """The sample's rate to two digits or, if its files differ by over 5%, each of their rates."""
    if not (fps := (summary.total or {}).get("fps")):
        return []
    files = (file for file in summary.files if file.file not in summary.parameters["control"])
    rates = sorted(file.figures.get("fps") or fps for file in files) or [fps]
    is_mixed = rates[-1] > 1.05 * rates[0]
    return sorted({float(f"{rate:.2g}") for rate in (rates if is_mixed else [fps])})


def preparation(_summary: Summary, _figure: str) -> Rules:
    return {}


def describe_rules(rules: Rules) -> list[str]:
    rates = " and ".join(f"{rate:g}" for rate in rules["fps"])
    timing = f"{'a mix of' if len(rules['fps']) > 1 else 'about'} {rates} frames a second"
    references = {"model": "a saved model", "control": "own control", "gate": "published gate"}
    return [
        timing if rates else "frame rate not recorded",
        f"smoothing {rules['smoothing']:g} s",
        f"hyperactivation by {references[rules['reference']]}",
    ]


def methods(summaries: Sequence[Summary]) -> str:
    settings = ", ".join(describe_rules(rules(summaries[0])))
    return (
        "Sperm were tracked, or their tracks imported, and scored for VCL, VSL, VAP, LIN, STR, "
        f"WOB, ALH, BCF, MAD and SDofDV ({settings}). Speeds and ratios are medians over motile "
        "cells, each weighted by its time in view. Grades follow the WHO manual's 6th edition."
    )
