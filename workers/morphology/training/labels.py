"""Which cell has which classes: from a spreadsheet, from folders or from letter-coded names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from workers.core.data import Input
from workers.core.errors import InputError
from workers.core.types import Array
from workers.morphology import ANALYSIS, david
from workers.morphology.training.label_sheets import (
    Opinions,
    Spot,
    class_name,
    from_reviews,
    read_sheets,
)

__all__ = ["Labels", "Spot", "read_labels"]

_FEWEST = 5


@dataclass(frozen=True)
class Labels:
    spots: Sequence[Spot]
    classes: list[str]
    truth: Array
    """A column of 0 and 1 for each class, with NaN where it is not known."""
    multi_label: bool = False
    opinions: Opinions = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def patients(self) -> list[str]:
        return [spot.patient or spot.source.group for spot in self.spots]

    @property
    def groups(self) -> list[str]:
        """What is never split: a patient if there are several, else a photograph and its copies."""
        several = len(set(self.patients)) > 1
        photographs = [spot.source.sha256 for spot in self.spots]
        linked = DisjointSet([*photographs, *self.patients])
        for photograph, patient in zip(photographs, self.patients, strict=True):
            if several and patient:
                linked.merge(patient, photograph)
        return [linked[photograph] for photograph in photographs]


def read_labels(sources: Sequence[Input], where: str) -> Labels:
    if any(source.reviews for source in sources):
        return _by_majority(*from_reviews(sources), [])
    sheets = [s for s in sources if s.path.suffix.lower() in ANALYSIS.table_suffixes]
    images = [source for source in sources if source not in sheets]
    if where == "spreadsheet" and not sheets:
        raise InputError("There is no spreadsheet among the files. Add it.")
    if sheets and where in ("any", "spreadsheet"):
        spots, opinions, is_multi = read_sheets(sheets, images)
        unlisted = len(images) - len({spot.source for spot in spots})
        note = f"{unlisted} images are not in the spreadsheet, and were left out."
        return _by_majority(spots, opinions, is_multi, [note] if unlisted else [])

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
    opinions = {"label": [None if own is None else dict.fromkeys(own, 1.0) for own in named]}
    return _by_majority([Spot(image) for image in images], opinions, ways[0] == "names", [])


def _by_majority(
    spots: Sequence[Spot], opinions: Opinions, is_multi: bool, notes: list[str]
) -> Labels:
    names = {name for column in opinions.values() for said in column for name in said or ()}
    order = ["normal", *david.REGIONS, *sorted(names)]
    classes = [name for name in dict.fromkeys(order) if name in names]
    if is_multi:
        classes = [name for name in classes if name != "normal"]
    votes = np.full((len(opinions), len(spots), len(classes)), np.nan)
    for expert, column in enumerate(opinions.values()):
        for row, said in enumerate(column):
            if said is not None:
                unsaid = np.nan if david.SEVERAL in said else 0
                implied = {david.SEVERAL: float(len(said) > 1)}
                votes[expert, row] = [(implied | said).get(name, unsaid) for name in classes]
    lead = np.nansum(2 * votes - 1, axis=0)
    truth = np.where(lead == 0, np.nan, lead > 0)
    if not is_multi:
        truth = np.nan_to_num(truth)

    counts = np.minimum((truth == 1).sum(0), (truth == 0).sum(0) if is_multi else len(truth))
    common: Array = counts >= _FEWEST
    if rare := [name for name, kept in zip(classes, common, strict=True) if not kept]:
        notes.append(f"Left out, with under {_FEWEST} cells: {', '.join(rare)}.")
    if common.sum() < (1 if is_multi else 2):
        raise InputError(f"Too few cells are labelled. Give at least {_FEWEST} of each class.")
    is_decided = ~np.isnan(truth).all(1) if is_multi else truth.sum(1) == 1
    if undecided := int((~is_decided).sum()):
        notes.append(f"{undecided} cells have no label that most experts gave, and were left out.")
    kept = np.asarray(is_decided & (is_multi or truth[:, common].any(1)))
    return Labels(
        [spot for spot, keep in zip(spots, kept, strict=True) if keep],
        [name for name in classes if name not in rare],
        truth[kept][:, common],
        is_multi,
        opinions,
        notes,
    )
