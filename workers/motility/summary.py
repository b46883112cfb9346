"""A sample's motility.

A fast cell leaves the field and another takes its place, so counting tracks would count fast cells
many times. Each track is weighted by the share of its video that it lasts, which gives what a
person would count in a typical frame.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from workers.core.analysis import Figure, Records, Tables
from workers.core.statistics import share
from workers.core.summary import Summary
from workers.motility import MotilityParameters

MEDIANS = {
    "vcl": ("VCL", "µm/s"),
    "vsl": ("VSL", "µm/s"),
    "vap": ("VAP", "µm/s"),
    "lin": ("LIN", "%"),
    "str": ("STR", "%"),
    "wob": ("WOB", "%"),
    "alh": ("ALH", "µm"),
    "bcf": ("BCF", "Hz"),
    "mad": ("MAD", "°"),
    "sdofdv": ("SDofDV", "°"),
}


def of_sample(tables: Tables) -> Tables:
    """Without the control, unless there is nothing else."""
    files = tables["videos"].loc[~tables["videos"]["control"], "file"]
    kept = {name: tables[name] for name in ("tracks", "videos")}
    return (
        {name: rows[rows["file"].isin(files)] for name, rows in kept.items()}
        if len(files)
        else kept
    )


def weights(tables: Tables) -> "pd.Series[float]":
    tracks, videos = tables["tracks"], tables["videos"].set_index("file")
    lasted = tracks["duration_s"] * tracks["file"].map(videos["fps"]) + 1
    return (lasted / tracks["file"].map(videos["frames"])).clip(upper=1).astype(float)


def summarise(tables: Tables, parameters: MotilityParameters, _: Records = ()) -> list[Figure]:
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
        _concentration(cells, tables["videos"], parameters),
        Figure("cells", "Cells in view", round(cells, 1)),
        Figure("tracks", "Tracks scored", len(tracks)),
        *(Figure(key, label, median(key), unit) for key, (label, unit) in MEDIANS.items()),
        Figure("fps", "Frame rate", round(float(rates.median()), 2) if len(rates) else None, "Hz"),
    ]


def hyperactivated(tables: Tables) -> Figure:
    """Of all cells. Motile tracks too short to classify are taken to be like the others."""
    tracks, weight = tables["tracks"], weights(tables)
    flags, motile = tracks["hyperactivated"].astype("boolean"), tracks["grade"] != "d"
    assessed = flags.notna().groupby(tracks["file"]).any().all()
    known, moving = weight[motile & flags.notna()].sum(), weight[motile].sum()
    cells = float(weight.sum()) if assessed and known >= moving / 2 else 0
    count = float(weight[flags.fillna(False)].sum() * moving / (known or 1))
    return _share("hyperactivated_percent", "Hyperactivated", count, cells, weight)


def _share(key: str, label: str, count: float, cells: float, weight: "pd.Series[float]") -> Figure:
    """The longest track counts as one cell, also where no track lasts the whole recording."""
    unit = float(weight.max()) if len(weight) else 1
    return share(key, label, min(count, cells) / unit, cells / unit)


def _concentration(cells: float, videos: pd.DataFrame, parameters: MotilityParameters) -> Figure:
    about = "concentration", "Concentration"
    if not parameters.depth or videos["area_um2"].isna().any() or videos.empty:
        return Figure(*about, None, "million/mL")
    each = 1e6 * parameters.dilution / (float(videos["area_um2"].sum()) * parameters.depth)
    bounds = gammaincinv(cells, 0.025) if cells else 0, gammaincinv(cells + 1, 0.975)
    low, high = (round(float(bound) * each, 2) for bound in bounds)
    return Figure(*about, round(cells * each, 2), "million/mL", (low, high))


def notes(tables: Tables, parameters: MotilityParameters) -> list[str]:
    videos = tables["videos"]
    rates = ", ".join(f"{fps:.3g}" for fps in sorted({float(f"{n:.3g}") for n in videos["fps"]}))
    found = [
        "Speeds and ratios are medians over motile cells. They depend on the frame rate, "
        f"here {rates} frames a second."
    ]
    if 0 < videos["control"].sum() < len(videos):
        found.append("The figures leave out the control, which has its own rows under By file.")
    if (cells := weights(of_sample(tables)).sum()) < 200:
        found.append(f"About {cells:.0f} cells were in view. WHO asks for 200: add more fields.")
    if parameters.species != "human":
        found.append("Grades use WHO's limits, which were set for human sperm.")
    if (drift := videos["drift_um_s"].max()) >= 1:
        found.append(f"Drift of up to {drift:.0f} µm/s was removed before scoring.")
    if (videos["area_um2"].notna() & videos["drift_um_s"].isna()).any():
        found.append(
            "Some videos show too few lifeless objects to tell drift, so none was removed."
        )
    if branches := videos["branch_points"].sum():
        found.append(f"Some tracks split. {branches} points on their side branches were left out.")
    return found


def exported(tables: Tables) -> Tables:
    return tables


def conditions(_: Summary, __: str) -> str:
    return ""


def rules(summary: Mapping[str, Any]) -> list[str]:
    """Kinematics depend on the frame rate, and hyperactivation on what it was judged against."""
    settings = summary["parameters"]
    reference = settings["model"] or ("own control" if settings["control"] else "published gate")
    return [
        _frame_rates(summary),
        f"smoothing {settings['smoothing']:g} s",
        f"hyperactivation by {reference}",
    ]


def _frame_rates(summary: Mapping[str, Any]) -> str:
    """A sample whose files differ in rate by over 5% is like no sample with a single rate."""
    if not (fps := summary["total"].get("fps")):
        return "frame rate not recorded"
    own = (
        each for each in summary["files"] if each["file"] not in summary["parameters"]["control"]
    )
    rates = sorted(each["figures"].get("fps") or fps for each in own) or [fps]
    is_mixed = rates[-1] > 1.05 * rates[0]
    rounded = dict.fromkeys(f"{float(f'{rate:.2g}'):g}" for rate in (rates if is_mixed else [fps]))
    return f"{'a mix of' if is_mixed else 'about'} {' and '.join(rounded)} frames a second"


def methods(summaries: Sequence[Summary]) -> str:
    settings = ", ".join(rules(summaries[0].model_dump()))
    return (
        "Sperm were tracked, or their tracks imported, and scored for VCL, VSL, VAP, LIN, STR, "
        f"WOB, ALH, BCF, MAD and SDofDV ({settings}). Speeds and ratios are medians over motile "
        "cells, each weighted by its time in view. Grades follow the WHO manual's 6th edition."
    )
