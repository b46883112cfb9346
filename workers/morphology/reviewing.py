"""Apply reviews to cells. The majority label wins, and a tie goes to the most recent review."""

from collections import Counter

import numpy as np
import pandas as pd

from workers.core.data import Findings, Setup, Tables
from workers.core.interfaces import StoredInput
from workers.core.reviews import Choice, Review, Reviews, ReviewStatus, group_marks, match_marks
from workers.morphology import SET_ASIDE, agreement, david
from workers.morphology.picture import colour_of
from workers.morphology.settings import MorphologyParameters
from workers.reports.overlays import WHITE
from workers.reports.tables import with_headings

_USUAL = ["normal", "abnormal", "non-sperm"]
_SHAPES = ["normal", "tapered", "pyriform", "amorphous"]


def choices(setup: Setup[MorphologyParameters]) -> list[Choice]:
    model = setup.model
    classes = model.classes or (_SHAPES if model.name == "head-shape" else _USUAL)
    not_defects = (*_USUAL, david.SEVERAL)
    defects = [name for name in classes if model.multi_label and name not in not_defects]
    names = dict.fromkeys(["normal", *(defects or classes), "non-sperm"])
    verdicts = [
        Choice(name, name.capitalize(), colour_of(name), 0, name in defects) for name in names
    ]
    return [*verdicts, Choice(SET_ASIDE, "Cannot be judged", WHITE)]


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
    verdicts, by_file = np.full(len(cells), None), cells.groupby("file").indices
    classes = setup.model.classes if setup.model.multi_label else None
    learned = set(classes or ()) - {david.SEVERAL, "non-sperm"}
    for name, file_reviews in reviews.items():
        rows, marked = np.asarray(by_file.get(name, []), int), group_marks(file_reviews)
        matches = match_marks([place.latest for place in marked], xy[rows], sizes[rows])
        for place, row in [(p, rows[n]) for p, n in zip(marked, matches, strict=True) if n >= 0]:
            verdicts[row] = place.said
            [(label, _)] = Counter(reversed(place.said.values())).most_common(1)
            if label == SET_ASIDE:
                columns["label"][row], columns["excluded"][row] = None, "by review"
                continue
            named = [part for part in label.split(david.SEPARATOR) if part not in _USUAL]
            if learned:
                measured = [n for n in _names(columns["defects"][row]) if n not in learned]
                columns["defects"][row] = david.SEPARATOR.join([*named, *measured]) or None
                assessed = {*learned, *_names(columns["assessed"][row])}
                columns["assessed"][row] = david.SEPARATOR.join(sorted(assessed))
            columns["label"][row] = "abnormal" if named and (learned or len(named) > 1) else label
            columns["excluded"][row] = None
    texts = {name: pd.Series(values, cells.index, "str") for name, values in columns.items()}
    cells = cells.assign(**texts, predicted=cells["label"], said=verdicts, size=sizes)
    return {"cells": cells.assign(reviewed=pd.notna(verdicts), rejected=False)}


def _names(text: str | None) -> list[str]:
    return text.split(david.SEPARATOR) if text else []


def status(tables: Tables) -> ReviewStatus:
    judged = tables["cells"].dropna(subset="label")
    return "fully reviewed" if len(judged) and judged["reviewed"].all() else "unchecked"


def findings(tables: Tables) -> Findings:
    cells = tables["cells"]
    verdicts = cells["said"].dropna().tolist()
    answers = {
        user: [frozenset(_names(cell[user])) if user in cell else None for cell in verdicts]
        for user in sorted({user for cell in verdicts for user in cell})
    }
    differs = cells["label"].fillna("") != cells["predicted"].fillna("")
    changed = int((cells["reviewed"] & differs).sum())
    note = f"{len(verdicts)} cells were reviewed, and {changed} of them given another label."
    findings = Findings(agreement.levels(answers), [note])
    if len(pairs := agreement.by_pair(answers)):
        findings.details["Agreement between reviewers"] = with_headings(pairs)
    return findings
