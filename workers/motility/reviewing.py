"""Tracks that people have excluded or put back. A review names a head in one frame."""

from pathlib import Path

import numpy as np
import pandas as pd

from workers.analysis import Findings, Finished, Records, Tables
from workers.formats.overlays import GREY, SKY
from workers.formats.summary import Summary
from workers.motility import MotilityParameters, summary
from workers.reviews import Checked, Choice, Reviews, found_at

EXCLUDE, INCLUDE = "exclude", "include"


def choices(_: MotilityParameters, __: Records) -> list[Choice]:
    return [Choice(INCLUDE, "Count it", SKY), Choice(EXCLUDE, "Exclude", GREY)]


def apply(tables: Tables, reviews: Reviews, _: Records) -> Tables:
    verdicts: dict[tuple[str, str], str] = {}
    for name, own in reviews.items():
        points = tables["points"][tables["points"]["file"] == name]
        for review in own:
            here = points[points["frame"] == review.frame]
            [index] = found_at(
                [review], here[["x", "y"]].to_numpy(), np.full(len(here), review.size)
            )
            if index >= 0:
                verdicts[name, here["track"].iloc[index]] = review.value
    excluded = [key for key, value in verdicts.items() if value == EXCLUDE]

    def flagged(rows: pd.DataFrame) -> pd.DataFrame:
        keys = pd.MultiIndex.from_frame(rows[["file", "track"]]) if excluded else None
        return rows.assign(rejected=False if keys is None else keys.isin(excluded))

    return {name: flagged(rows) if "track" in rows else rows for name, rows in tables.items()}


def checked(_: Tables) -> Checked:
    return "unchecked"


def revise(
    finished: Finished, parameters: MotilityParameters, before: Summary, folder: Path | None
) -> Findings:
    from workers.motility.plots import plot_distributions

    if folder:
        plot_distributions(finished.tables, folder / "distributions.png")
    kept = [note for note in before.notes if "hyperactivation" in note.lower()]
    note = "Tracks that were excluded in review are left out of the figures and tables."
    if parameters.control or parameters.model:
        note += " The hyperactivation model, its table and its plots are from before that."
    return Findings(notes=[*summary.notes(finished.tables, parameters), *kept, note])
