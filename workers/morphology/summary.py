"""A sample's morphology. Debris and cells that were set aside never enter the denominator."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from workers.core.data import Figure, Findings, Finished, Setup, Tables
from workers.core.provenance import Rules
from workers.core.statistics import corrected_share, share
from workers.core.summary import ModelRecord, Summary
from workers.core.types import Array
from workers.morphology import david
from workers.morphology.contact_sheets import contact_sheets
from workers.morphology.settings import MorphologyParameters

NEEDED, WHO_LIMIT = 200, 4


class _Sperm:
    """The cells that count as sperm. It uses arrays for speed, as it also runs per photograph."""

    def __init__(self, tables: Tables) -> None:
        self._cells = tables["cells"]
        self.labels = self._cells["label"].to_numpy(object, na_value="")
        self._is_sperm = (self.labels != "") & (self.labels != "non-sperm")
        self.count = int(self._is_sperm.sum())
        self.is_normal = self.labels[self._is_sperm] == "normal"

    def names(self, column: str) -> list[list[str]]:
        texts = self._cells[column].to_numpy(object, na_value="")[self._is_sperm]
        return [text.split(david.SEPARATOR) if text else [] for text in texts]

    def median(self, column: str) -> float | None:
        values = self._cells[column].to_numpy(float)[self._is_sperm]
        known = values[~np.isnan(values)]
        return round(float(np.median(known)), 2) if len(known) else None

    @property
    def reviewed(self) -> Array:
        if "reviewed" not in self._cells:
            return np.zeros(self.count, bool)
        return np.asarray(self._cells["reviewed"].to_numpy(bool)[self._is_sperm])

    @property
    def normals_are_reviewed(self) -> bool:
        return bool(self.reviewed.any() and self.reviewed[self.is_normal].all())


def figures(tables: Tables, setup: Setup[MorphologyParameters]) -> list[Figure]:
    sperm, model = _Sperm(tables), setup.model
    counts, defects = Counter(sperm.labels), sperm.names("defects")
    classes = ["abnormal"] if model.multi_label else model.classes or []
    labels = [name for name in ["normal", *classes, *counts] if name not in ("", "non-sperm")]
    flawless = sum(
        normal and not names for normal, names in zip(sperm.is_normal, defects, strict=True)
    )
    classed, corrected = _normal_share(sperm, model)
    return [
        classed,
        corrected,
        Figure("sperm", f"Sperm scored, of {NEEDED} needed", sperm.count),
        *(Figure(_key(name), name.capitalize(), counts[name]) for name in dict.fromkeys(labels)),
        Figure("flawless", "Normal, with no measured defect", int(flawless)),
        Figure("non_sperm", "Not sperm", counts["non-sperm"]),
        Figure("excluded", "Set aside", counts[""]),
        *_indices(defects, sperm.names("assessed")),
        Figure("length_um", "Median length", sperm.median("length_um"), "µm"),
        Figure("width_um", "Median width", sperm.median("width_um"), "µm"),
    ]


def _key(label: str) -> str:
    """A figure's key. A lab's own class gets a prefix, so that it cannot clash with another key."""
    usual = ("normal", "abnormal", "tapered", "pyriform", "amorphous")
    return label if label in usual else f"class {label}"


def _normal_share(sperm: _Sperm, model: ModelRecord) -> tuple[Figure, Figure]:
    """The share classed normal, and that share corrected for the model's known error rates.

    Both get the same interval, which spans the exact interval and the corrected one.
    """
    has_normal = model.multi_label or "normal" in (model.classes or ["normal"])
    normal, total = int(sperm.is_normal.sum()), sperm.count if has_normal else 0
    classed = share("normal_percent", "Classed normal", normal, total)
    corrected = Figure("normal_corrected_percent", "Normal, less the model's errors", None, "%")
    calls = model.normal_calls
    if not calls or not classed.interval or sperm.reviewed.all():
        return classed, corrected
    false = None if sperm.normals_are_reviewed else (calls["false"], calls["abnormal"])
    value, low, high = corrected_share((normal, total), (calls["found"], calls["normal"]), false)
    interval = min(low, classed.interval[0]), max(high, classed.interval[1])
    return replace(classed, interval=interval), replace(corrected, value=value, interval=interval)


def _indices(defects: Sequence[list[str]], assessed: Sequence[list[str]]) -> list[Figure]:
    """TZI, MAI and SDI. They are None unless every cell was assessed for every David class."""
    all_assessed = bool(assessed) and all(david.REGIONS.keys() <= set(cell) for cell in assessed)
    regions = [[david.REGIONS[n] for n in cell if n in david.REGIONS] for cell in defects]
    abnormal, anomalies = sum(map(bool, regions)), sum(map(len, regions))

    def ratio(numerator: int, denominator: int) -> float | None:
        return round(numerator / denominator, 2) if all_assessed and denominator else None

    return [
        Figure("tzi", "TZI", ratio(sum(len(set(cell)) for cell in regions), abnormal)),
        Figure("mai", "MAI", ratio(anomalies, abnormal)),
        Figure("sdi", "SDI", ratio(anomalies, len(regions))),
    ]


def defect_profile(tables: Tables) -> pd.DataFrame:
    sperm = _Sperm(tables)
    counts = Counter(chain.from_iterable(sperm.names("defects")))
    assessed = Counter(chain.from_iterable(sperm.names("assessed")))
    letters = {anomaly.name: letter for letter, anomaly in david.CLASSES.items()}
    rows: list[list[object]] = []
    for name in {**letters, **assessed}:
        percent = share("", "", counts[name], assessed[name])
        result: list[object] = ["not assessed", None, None]
        if percent.interval:
            result = [counts[name], percent.value, "{}–{}".format(*percent.interval)]
        rows.append([name.capitalize(), letters.get(name), assessed[name], *result])
    return pd.DataFrame(rows, columns=["Class", "Code", "Assessed", "Cells", "%", "95% CI"])


def findings(finished: Finished, setup: Setup[MorphologyParameters]) -> Findings:
    details = {"Defect profile": defect_profile(finished.tables)}
    return Findings(notes=notes(finished.tables, setup), details=details) + contact_sheets(finished)


def notes(tables: Tables, setup: Setup[MorphologyParameters]) -> list[str]:
    sperm, parameters = _Sperm(tables), setup.parameters
    classed, _ = _normal_share(sperm, setup.model)
    texts = []
    if classed.interval:
        texts.append(_interval_note(sperm, setup.model.normal_calls))
        if parameters.species == "human":
            texts.append(_limit_note(sperm, classed.interval))
    if parameters.model == "normality" and not sperm.normals_are_reviewed:
        texts.append(
            "This model learned from labels that call half of all sperm normal. By WHO's strict "
            "criteria, expect far fewer than it classes so."
        )
    if sperm.count < NEEDED:
        texts.append(f"{sperm.count} sperm were scored. WHO asks for {NEEDED}: add more fields.")
    if parameters.mpp is None:
        texts.append("No scale was given, so there are no lengths in µm and no classes by size.")
    if _indices(sperm.names("defects"), sperm.names("assessed"))[-1].value is None:
        texts.append("TZI, MAI and SDI need all twelve classes, and so a model of your own labels.")
    return texts


def _interval_note(sperm: _Sperm, calls: Mapping[str, int] | None) -> str:
    low, high = share("", "", int(sperm.is_normal.sum()), sperm.count).interval or (0, 0)
    if sperm.reviewed.all():
        return "Every cell was reviewed, so the interval is the exact one."
    if not calls:
        return "The model's error rate is not known, so the interval covers counting error only."
    errors = f"missed {1 - calls['found'] / calls['normal']:.1%} of normal cells"
    if not sperm.normals_are_reviewed:
        errors += f" and called {calls['false'] / calls['abnormal']:.1%} of abnormal ones normal"
    return (
        f"In its test the model {errors}. The interval allows for that; by counting alone it is "
        f"{low}–{high}%. On another stain or microscope the model may err far more."
    )


def _limit_note(sperm: _Sperm, interval: tuple[float, float]) -> str:
    limit = f"WHO's lower reference limit of {WHO_LIMIT}%"
    if not sperm.normals_are_reviewed:
        return f"It is compared with {limit} only once the cells classed normal are reviewed."
    low, high = interval
    place = "below" if high < WHO_LIMIT else "above" if low >= WHO_LIMIT else "across"
    return f"The cells classed normal were reviewed. The interval lies {place} {limit}."


def exported(tables: Tables) -> Tables:
    return tables


def rules(summary: Summary) -> Rules:
    return {"limits": summary.parameters.get("limits", "")}


def preparation(_summary: Summary, _figure: str) -> Rules:
    return {}


def describe_rules(rules: Rules) -> list[str]:
    return [f"limits {rules['limits']}"] if rules["limits"] else []


def methods(summaries: Sequence[Summary]) -> str:
    counts = [int((summary.total or {})["sperm"] or 0) for summary in summaries]
    span = "–".join(map(str, sorted({min(counts), max(counts)})))
    return (
        "Sperm heads were found, outlined and aligned automatically, and classified by a neural "
        f"network ({span} sperm for each sample). Debris, and cells that overlapped or were cut by "
        "the edge, were not counted."
    )
