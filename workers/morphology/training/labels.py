"""Read the classes of cells from reviews, a spreadsheet, folder names or letter-coded names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import PurePosixPath

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from workers.core.data import Input
from workers.core.errors import InputError
from workers.core.types import Array
from workers.morphology import ANALYSIS, david
from workers.morphology.training import label_sheets
from workers.morphology.training.label_sheets import LabelledCell, Opinions, class_name

_MIN_CELLS = 5


@dataclass(frozen=True)
class Labels:
    cells: Sequence[LabelledCell]
    classes: list[str]
    truth: Array
    """A column of 0 and 1 for each class, with NaN where it is not known."""
    multi_label: bool = False
    opinions: Opinions = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def patients(self) -> list[str]:
        return [cell.patient or cell.source.group for cell in self.cells]

    @property
    def groups(self) -> list[str]:
        """The group of each cell, which no fold splits: its patient, or else its photograph."""
        several = len(set(self.patients)) > 1
        photographs = [cell.source.sha256 for cell in self.cells]
        linked = DisjointSet([*photographs, *self.patients])
        for photograph, patient in zip(photographs, self.patients, strict=True):
            if several and patient:
                linked.merge(patient, photograph)
        return [linked[photograph] for photograph in photographs]


def read_labels(sources: Sequence[Input], where: str) -> Labels:
    if any(source.reviews for source in sources):
        return _by_majority(*label_sheets.from_reviews(sources), [])
    sheets = [s for s in sources if s.path.suffix.lower() in ANALYSIS.table_suffixes]
    images = [source for source in sources if source not in sheets]
    if where == "spreadsheet" and not sheets:
        raise InputError("There is no spreadsheet among the files. Add it.")
    if sheets and where in ("any", "spreadsheet"):
        cells, opinions, multi_label = label_sheets.read_sheets(sheets, images)
        unlisted = len(images) - len({cell.source for cell in cells})
        note = f"{unlisted} images are not in the spreadsheet, and were left out."
        return _by_majority(cells, opinions, multi_label, [note] if unlisted else [])

    starts = (re.match(r"[^\W\d_]*", PurePosixPath(image.name).name) for image in images)
    codes = [david.from_letters(start[0] if start else "") for start in starts]
    folders = [class_name(PurePosixPath(image.name).parent.name) for image in images]
    usable = {
        "names": None not in codes and len(set(codes)) > 1,
        "folders": all(folders) and len(set(folders)) > 1,
    }
    ways = [way for way, works in usable.items() if works and where in ("any", way)]
    if not ways:
        raise InputError(
            "No labels were found. Put each class in a folder of its own, start every name with "
            "its David letters (such as NR_001 or aj_002), or add a spreadsheet."
        )
    agree = len(set(zip(codes, folders, strict=True))) == len(set(codes)) == len(set(folders))
    if len(ways) > 1 and not agree:
        raise InputError("Both the names and the folders look like labels. Say which (--labels).")
    named = codes if ways[0] == "names" else [frozenset({folder}) for folder in folders]
    opinions = {"label": [None if code is None else dict.fromkeys(code, 1.0) for code in named]}
    return _by_majority([LabelledCell(image) for image in images], opinions, ways[0] == "names", [])


def _by_majority(
    cells: Sequence[LabelledCell], opinions: Opinions, multi_label: bool, notes: list[str]
) -> Labels:
    """Give each cell the classes that most experts gave it. Leave out ties and rare classes."""
    names = {name for column in opinions.values() for answer in column for name in answer or ()}
    order = ["normal", *david.REGIONS, *sorted(names)]
    classes = [name for name in dict.fromkeys(order) if name in names]
    if multi_label:
        classes = [name for name in classes if name != "normal"]
    votes = np.full((len(opinions), len(cells), len(classes)), np.nan)
    for expert, column in enumerate(opinions.values()):
        for row, answer in enumerate(column):
            if answer is not None:
                default = np.nan if david.SEVERAL in answer else 0
                implied = {david.SEVERAL: float(len(answer) > 1)}
                votes[expert, row] = [(implied | answer).get(name, default) for name in classes]
    lead = np.nansum(2 * votes - 1, axis=0)
    truth = np.where(lead == 0, np.nan, lead > 0)
    if not multi_label:
        truth = np.nan_to_num(truth)

    counts = np.minimum((truth == 1).sum(0), (truth == 0).sum(0) if multi_label else len(truth))
    common: Array = counts >= _MIN_CELLS
    if rare := list(compress(classes, ~common)):
        notes.append(f"Left out, with under {_MIN_CELLS} cells: {', '.join(rare)}.")
    if common.sum() < (1 if multi_label else 2):
        raise InputError(f"Too few cells are labelled. Give at least {_MIN_CELLS} of each class.")
    is_decided = ~np.isnan(truth).all(1) if multi_label else truth.sum(1) == 1
    if undecided := int((~is_decided).sum()):
        notes.append(f"{undecided} cells have no label that most experts gave, and were left out.")
    kept = np.asarray(is_decided & (multi_label or truth[:, common].any(1)))
    return Labels(
        list(compress(cells, kept)),
        [name for name in classes if name not in rare],
        truth[kept][:, common],
        multi_label,
        opinions,
        notes,
    )
