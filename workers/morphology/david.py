"""The modified David classes of sperm anomalies, and rules that assign them by measurement."""

import re
from collections.abc import Mapping
from math import isnan
from typing import NamedTuple


class Anomaly(NamedTuple):
    name: str
    region: str


CLASSES = {
    "a": Anomaly("tapered", "head"),
    "b": Anomaly("thin", "head"),
    "c": Anomaly("microcephalous", "head"),
    "d": Anomaly("macrocephalous", "head"),
    "e": Anomaly("multiple heads", "head"),
    "f": Anomaly("abnormal post-acrosomal region", "head"),
    "g": Anomaly("abnormal acrosome", "head"),
    "h": Anomaly("cytoplasmic droplet", "cytoplasm"),
    "j": Anomaly("bent", "midpiece"),
    "l": Anomaly("short tail", "tail"),
    "n": Anomaly("coiled tail", "tail"),
    "o": Anomaly("multiple tails", "tail"),
}
REGIONS = {anomaly.name: anomaly.region for anomaly in CLASSES.values()}
SEVERAL = "several anomalies"
"""The class of the code CN, which says that there are several anomalies but not which."""
SEPARATOR = "; "

Limits = Mapping[str, tuple[float, ...]]
HUMAN: Limits = {
    "length": (3.7, 4.7),
    "width": (2.5, 3.2),
    "ratio": (1.8,),
    "acrosome": (40, 70),
    "bend": (45,),
    "tail": (5,),
    "straightness": (0.5,),
}
"""The head's limits are WHO's, for Papanicolaou stain. The tail's length is in head lengths."""
_NUMBER = r"\d{1,4}(?:[.,]\d{1,4})?"
_LIMIT = re.compile(rf"([a-z]+)\s*[=:]?\s*({_NUMBER})(?:\s*[-–]\s*({_NUMBER}))?[\s,;]*")


def read_limits(text: str) -> Limits:
    """Parse limits from text such as `length=4.0-5.5, ratio=1.9`."""
    limits, text = {}, text.strip().lower()
    if _LIMIT.sub("", text):
        raise ValueError("write them like length=4.0-5.5, width=2.5-3.5, ratio=1.9")
    for name, *numbers in _LIMIT.findall(text):
        values = tuple(float(number.replace(",", ".")) for number in numbers if number)
        if name not in HUMAN:
            raise ValueError(f"{name} is none of {', '.join(HUMAN)}")
        if len(values) != len(HUMAN[name]) or values[0] > values[-1]:
            example = "-".join(map(str, HUMAN[name]))
            raise ValueError(f"write that limit like {name}={example}")
        limits[name] = values
    return limits


def by_rules(cell: Mapping[str, float], limits: Limits) -> dict[str, bool]:
    """For each class that the measurements can decide, return whether the cell has it."""

    def compare(column: str, limit: str) -> int | None:
        """Return -1 below the limits, 0 within, 1 above, and None with no value or limit."""
        if limit not in limits or isnan(value := cell.get(column, float("nan"))):
            return None
        return (value > limits[limit][-1]) - (value < limits[limit][0])

    has: dict[str, bool] = {}
    length, width = compare("length_um", "length"), compare("width_um", "width")
    if length is not None and width is not None:
        has["thin"] = width < 0 <= length
        has["microcephalous"] = length < 0 and width < 0
        has["macrocephalous"] = length > 0 and width > 0
    if (ratio := compare("ellipticity", "ratio")) is not None:
        has["tapered"] = ratio > 0 and not has.get("thin")
    if (acrosome := compare("acrosome_percent", "acrosome")) is not None:
        has["abnormal acrosome"] = acrosome != 0
    if (bend := compare("bend", "bend")) is not None:
        has["bent"] = bend > 0
    if (straightness := compare("tail_straightness", "straightness")) is not None:
        has["coiled tail"] = straightness < 0
    if (tail := compare("tail_heads", "tail")) is not None:
        has["short tail"] = tail < 0 and not has.get("coiled tail")
    return {name: has[name] for name in REGIONS if name in has}


def from_letters(code: str) -> frozenset[str] | None:
    """Return the classes of a code such as `NR`, `g` or `A+J`, or None if it is not a code."""
    letters = re.sub(r"[\s,;+/&|]", "", code).lower()
    if letters == "nr":
        return frozenset()
    if code.strip().lower() == "cn":
        return frozenset({SEVERAL})
    if letters and len(set(letters)) == len(letters) and set(letters) <= CLASSES.keys():
        return frozenset(CLASSES[letter].name for letter in letters)
    return None
