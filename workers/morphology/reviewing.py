"""Apply reviews to cells. The majority label wins, and a tie goes to the most recent review."""

from collections import Counter

import numpy as np
import pandas as pd

from workers.core.data import Findings, Setup, Tables
from workers.core.interfaces import StoredInput
from workers.core.reviews import Checked, Choice, Review, Reviews, found_at, places
from workers.morphology import SET_ASIDE, agreement, david
from workers.morphology.picture import colour_of
from workers.morphology.settings import MorphologyParameters
from workers.reports.overlays import WHITE
from workers.reports.tables import as_shown

_USUAL = ["normal", "abnormal", "non-sperm"]
_SHAPES = ["normal", "tapered", "pyriform", "amorphous"]


def choices(setup: Setup[MorphologyParameters]) -> list[Choice]:
    model = setup.model
    taught = model.classes or (_SHAPES if model.name == "head-shape" else _USUAL)
    several = [
        name for name in taught if model.multi_label and name not in (*_USUAL, david.SEVERAL)
    ]
    names = dict.fromkeys(["normal", *(several or taught), "non-sperm"])
    found = [Choice(name, name.capitalize(), colour_of(name), 0, name in several) for name in names]
    return [*found, Choice(SET_ASIDE, "Cannot be judged", WHITE)]


class _AsSent:
    """Cells cannot be added, and do not overlap, so a review needs no adjustment."""

    def place(self, review: Review, _track: str | None) -> list[Review]:
        return [review]


def placer(_: StoredInput) -> _AsSent:
    return _AsSent()


def apply(tables: Tables, reviews: Reviews, setup: Setup[MorphologyParameters]) -> Tables:
    cells = tables["cells"]
    xy, sizes = cells[["x", "y"]].to_numpy(), cells["length_px"].to_numpy()
    columns = {
        name: np.where(cells[name].isna(), np.array(None), cells[name].to_numpy(object))
        for name in ("label", "excluded", "defects", "assessed")
    }
    said, by_file = np.full(len(cells), None), cells.groupby("file").indices
    classes = setup.model.classes if setup.model.multi_label else None
    taught = set(classes or ()) - {david.SEVERAL, "non-sperm"}
    for name, own in reviews.items():
        rows, marked = np.asarray(by_file.get(name, []), int), places(own)
        at = found_at([place.latest for place in marked], xy[rows], sizes[rows])
        for place, row in ((place, rows[n]) for place, n in zip(marked, at, strict=True) if n >= 0):
            said[row] = place.said
            [(label, _)] = Counter(reversed(place.said.values())).most_common(1)
            if label == SET_ASIDE:
                columns["label"][row], columns["excluded"][row] = None, "by review"
                continue
            named = [each for each in label.split(david.SEPARATOR) if each not in _USUAL]
            if taught:
                measured = [n for n in _names(columns["defects"][row]) if n not in taught]
                columns["defects"][row] = david.SEPARATOR.join([*named, *measured]) or None
                columns["assessed"][row] = david.SEPARATOR.join(
                    sorted({*taught, *_names(columns["assessed"][row])})
                )
            columns["label"][row] = "abnormal" if named and (taught or len(named) > 1) else label
            columns["excluded"][row] = None
    texts = {name: pd.Series(values, cells.index, "str") for name, values in columns.items()}
    return {
        "cells": cells.assign(
            **texts,
            predicted=cells["label"],
            said=said,
            size=sizes,
            reviewed=pd.notna(said),
            rejected=False,
        )
    }


def _names(text: str | None) -> list[str]:
    return text.split(david.SEPARATOR) if text else []


def status(tables: Tables) -> Checked:
    judged = tables["cells"].dropna(subset="label")
    return "fully reviewed" if len(judged) and judged["reviewed"].all() else "unchecked"


def findings(tables: Tables) -> Findings:
    cells = tables["cells"]
    said = cells["said"].dropna().tolist()
    answers = {
        user: [frozenset(_names(own[user])) if user in own else None for own in said]
        for user in sorted({user for own in said for user in own})
    }
    changed = int(
        (cells["reviewed"] & (cells["label"].fillna("") != cells["predicted"].fillna(""))).sum()
    )
    note = f"{len(said)} cells were reviewed, and {changed} of them given another label."
    findings = Findings(agreement.levels(answers), [note])
    if len(pairs := agreement.by_pair(answers)):
        findings.details["Agreement between reviewers"] = as_shown(pairs)
    return findings
