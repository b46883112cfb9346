"""The modified David classes, and the limits by which some follow from measurements."""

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
"""The code CN, which does not say which."""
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
"""Those of the head are WHO's, for Papanicolaou stain. The tail's length is in head lengths."""
_NUMBER = r"\d{1,4}(?:[.,]\d{1,4})?"
_LIMIT = re.compile(rf"([a-z]+)\s*[=:]?\s*({_NUMBER})(?:\s*[-–]\s*({_NUMBER}))?[\s,;]*")


def read_limits(text: str) -> Limits:
    """From text such as `length=4.0-5.5, ratio=1.9`."""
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
    """The classes that the cell's measurements decide, each with whether it has it."""

    def side(column: str, limit: str) -> int | None:
        """-1 below the limits, 1 above, and None if there is no measurement or no limit."""
        if limit not in limits or isnan(value := cell.get(column, float("nan"))):
            return None
        return (value > limits[limit][-1]) - (value < limits[limit][0])

    found: dict[str, bool] = {}
    length, width = side("length_um", "length"), side("width_um", "width")
    if length is not None and width is not None:
        found["thin"] = width < 0 <= length
        found["microcephalous"] = length < 0 and width < 0
        found["macrocephalous"] = length > 0 and width > 0
    if (ratio := side("ellipticity", "ratio")) is not None:
        found["tapered"] = ratio > 0 and not found.get("thin")
    if (acrosome := side("acrosome_percent", "acrosome")) is not None:
        found["abnormal acrosome"] = acrosome != 0
    if (bend := side("bend", "bend")) is not None:
        found["bent"] = bend > 0
    if (straightness := side("tail_straightness", "straightness")) is not None:
        found["coiled tail"] = straightness < 0
    if (tail := side("tail_heads", "tail")) is not None:
        found["short tail"] = tail < 0 and not found.get("coiled tail")
    return {name: found[name] for name in REGIONS if name in found}


def from_letters(code: str) -> frozenset[str] | None:
    """The classes that a code such as `NR`, `g` or `A+J` stands for, if it is one."""
    letters = re.sub(r"[\s,;+/&|]", "", code).lower()
    if letters == "nr":
        return frozenset()
    if code.strip().lower() == "cn":
        return frozenset({SEVERAL})
    if letters and len(set(letters)) == len(letters) and set(letters) <= CLASSES.keys():
        return frozenset(CLASSES[letter].name for letter in letters)
    return None
