"""A sample's morphology. Debris and cells that were set aside never enter the denominator."""

import pandas as pd

from workers.analysis import Figure, Tables
from workers.morphology import MorphologyParameters
from workers.statistics import share

_DEFECTS = {"normality": ["abnormal"], "head-shape": ["tapered", "pyriform", "amorphous"]}


def summarise(tables: Tables, parameters: MorphologyParameters) -> list[Figure]:
    cells, sperm = tables["cells"], _sperm(tables)
    counts = sperm["label"].value_counts()
    defects = _DEFECTS.get(parameters.model) or sorted(set(counts.index) - {"normal"})

    def median(column: str) -> float | None:
        return round(float(sperm[column].median()), 2) if sperm[column].notna().any() else None

    return [
        share("normal_percent", "Classed normal", int(counts.get("normal", 0)), len(sperm)),
        Figure("sperm", "Sperm scored", len(sperm)),
        *(
            Figure(name, name.capitalize(), int(counts.get(name, 0)))
            for name in ["normal", *defects]
        ),
        Figure("non_sperm", "Not sperm", int((cells["label"] == "non-sperm").sum())),
        Figure("excluded", "Set aside", int(cells["excluded"].notna().sum())),
        Figure("length_um", "Median length", median("length_um"), "µm"),
        Figure("width_um", "Median width", median("width_um"), "µm"),
    ]


def notes(tables: Tables, parameters: MorphologyParameters) -> list[str]:
    found = [
        "The interval covers counting error only, not the model's mistakes. Do not compare this "
        "share with WHO's 4% limit until a person has checked the cells classed normal."
    ]
    if (count := len(_sperm(tables))) < 200:
        found.append(f"{count} sperm were scored. WHO asks for 200: add more fields.")
    if parameters.mpp is None:
        found.append("No scale was given, so there are no lengths in µm.")
    return found


def _sperm(tables: Tables) -> pd.DataFrame:
    cells = tables["cells"]
    return cells[cells["excluded"].isna() & (cells["label"] != "non-sperm")]
