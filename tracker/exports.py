"""Parse the track files that other programs write. `tracker.imports` converts their units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from tracker.errors import InputError
from tracker.tables import Table, find, read_bytes, read_table, read_text, simplified

_LENGTH = r"(?: (px|pix|pixels?|nm|um|mm|microns?|micromet(?:er|re)s?))?"
_AXIS = "(?:(?:position|pos|centroid|location) )?{}(?: position| pos)?" + _LENGTH
_TRACK = (
    "(?:track|trajectory) ?(?:id|no|n|number|index)?",
    "tid|particle|(?:sperm|cell|object)(?: id)?",
    "parent",
    "id",
)
_FRAME = "(?:frame|slice)(?: ?(?:id|no|n|number|index))?|time ?(?:point|index)"
_TIME = "(?:position )?(?:t|time)(?: (s|secs?|seconds?|ms|msec|min|frames?))?"


@dataclass(frozen=True)
class Export:
    points: pd.DataFrame
    """The columns are track, x, y, perhaps z, and frame, time or both."""
    length_unit: str = ""
    time_unit: str = ""
    branches: bool = False
    """Whether the program that wrote the file lets tracks split and merge."""


def parse(path: Path) -> Export:
    if path.suffix.lower() == ".mdf":
        return _from_mtrackj(read_text(path))
    if path.suffix.lower() != ".xml":
        return _from_table(read_table(path, _is_header, "track, frame or time, x and y"))
    try:
        return _from_trackmate(ElementTree.fromstring(read_bytes(path)))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(
            "The file is damaged, or is not TrackMate's XML. Save it again."
        ) from error


def _is_header(headings: Sequence[str]) -> bool:
    wanted = _TRACK, (_FRAME, _TIME), (_AXIS.format("x"),), (_AXIS.format("y"),)
    return all(find(headings, *patterns) for patterns in wanted)


def _from_table(table: Table) -> Export:
    axes = {axis: table.find(_AXIS.format(axis)) for axis in "xyz"}
    track, frame, time = str(table.find(*_TRACK)), table.find(_FRAME), table.find(_TIME)
    x = str(axes["x"])
    table, units = table.below_headings(x, str(axes["y"]))  # TrackMate 7 has three such rows
    cells = table.cells
    in_column = simplified(cells["unit"].iloc[0]) if "unit" in cells and len(cells) else ""
    length_unit = _unit(_AXIS.format("x"), x) or units.get(x) or in_column
    time_unit = _unit(_TIME, time) or units.get(str(time), "")
    is_trackmate, is_imaris = x == "position x" and time == "position t", "collection" in cells
    table = replace(table, cells=cells[~cells[track].str.lower().isin(["", "none", "nan"])])

    points = pd.DataFrame({"track": table.cells[track].str.replace(r"\.0$", "", regex=True)})
    for name, heading in (axes | {"frame": frame, "time": time}).items():
        if heading:
            points[name] = table.numbers(heading, optional=name in axes)
    if is_imaris and not frame and not time_unit:  # Imaris's Time counts frames from 1
        points["frame"] = points.pop("time") - 1
    if "z" in points and points["z"].isna().all():
        del points["z"]
    return Export(points.dropna(), length_unit, time_unit, is_trackmate)


def _unit(pattern: str, heading: str | None) -> str:
    match = re.fullmatch(pattern, heading or "")
    return (match and match[1]) or ""


def _from_trackmate(root: ElementTree.Element) -> Export:
    if root.tag == "Tracks":  # TrackMate's simple export
        rows = [
            (str(track), *(float(spot.attrib[name]) for name in "txyz"))
            for track, particle in enumerate(root.iter("particle"))
            for spot in particle
        ]
        points = pd.DataFrame(rows, columns=["track", "frame", *"xyz"])
        points["time"] = points["frame"] * float(root.get("frameInterval", 1))
        return Export(points, simplified(root.get("spaceUnits")), simplified(root.get("timeUnits")))
    [model] = root.findall("Model")
    spots = {spot.attrib["ID"]: spot.attrib for spot in model.iter("Spot")}
    visible = {element.attrib["TRACK_ID"] for element in model.iter("TrackID")}
    track_of = {
        edge.attrib[end]: track.attrib["TRACK_ID"]
        for track in model.iter("Track")
        if track.attrib["TRACK_ID"] in visible or model.find("FilteredTracks") is None
        for edge in track
        for end in ("SPOT_SOURCE_ID", "SPOT_TARGET_ID")
    }
    names = "FRAME", "POSITION_T", "POSITION_X", "POSITION_Y", "POSITION_Z"
    rows = [(track, *(float(spots[spot][n]) for n in names)) for spot, track in track_of.items()]
    points = pd.DataFrame(rows, columns=["track", "frame", "time", *"xyz"])
    units = simplified(model.get("spatialunits")), simplified(model.get("timeunits"))
    return Export(points, *units, branches=True)


def _from_mtrackj(text: str) -> Export:
    if not text.lstrip().startswith("MTrackJ") or "End of MTrackJ" not in text:
        raise InputError("The file is cut short, or is not MTrackJ's. Save it again.")
    rows, current = [], {"Cluster": "1", "Track": ""}
    try:
        for kind, *values in filter(None, map(str.split, text.splitlines())):
            if kind in current:
                current[kind] = values[0]
            elif kind == "Point":
                rows.append((*current.values(), *map(float, values[1:5])))
        points = pd.DataFrame(rows, columns=["cluster", "track", *"xyz", "frame"])
    except (ValueError, IndexError) as error:
        raise InputError("A point in the file is damaged. Save it again.") from error
    if points["cluster"].nunique() > 1:  # each cluster numbers its tracks from 1
        points["track"] = points["cluster"] + "-" + points["track"]
    points["frame"] -= 1
    return Export(points.drop(columns="cluster").replace([np.inf, -np.inf], np.nan).dropna())
