"""Apply reviews to follicles and sections. The most recent review of each one counts."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from workers.core.data import Findings, Setup, Tables
from workers.core.interfaces import StoredInput
from workers.core.reviews import (
    NOTHING,
    Choice,
    Review,
    Reviews,
    ReviewStatus,
    group_marks,
    match_marks,
)
from workers.core.species import SPECIES
from workers.core.tables import in_order
from workers.core.types import Array
from workers.follicles import SMALLEST, FollicleParameters, outlines
from workers.follicles.marking import SlidePlacer
from workers.follicles.picture import colour_of
from workers.follicles.summary import classes, counted_follicles, counted_sections
from workers.reports.overlays import GREY

_Section = dict[Any, Any]


def choices(setup: Setup[FollicleParameters]) -> list[Choice]:
    primordial_um = SPECIES[setup.parameters.species].primordial_diameter_um
    sizes = {name: primordial_um * max(SMALLEST.get(name, 2), 1) for name in classes(setup.model)}
    stages = [Choice(name, name.capitalize(), colour_of(name), um) for name, um in sizes.items()]
    return [*stages, Choice(NOTHING, "Not a follicle", GREY)]


def placer(stored: StoredInput) -> SlidePlacer:
    return SlidePlacer(stored)


def apply(tables: Tables, reviews: Reviews, _: Setup[FollicleParameters]) -> Tables:
    rows, sections = tables["follicles"], tables["sections"].assign(reviewed=False)
    scale = rows["file"].map(sections.groupby("file")["um_per_px"].first()).astype(float)
    rows = rows.assign(size=rows["diameter_um"] / scale, predicted=rows["stage"], said=None)
    rows = rows.assign(rejected=False, reviewed=False)
    all_follicles = [rows[~rows["file"].isin(list(reviews))]]
    all_sections = [sections[~sections["file"].isin(list(reviews))]]
    for name, file_reviews in reviews.items():
        on_slide = sections[sections["file"] == name].to_dict("records")
        follicles = _review_follicles(rows[rows["file"] == name], name, on_slide, file_reviews)
        follicles["section"] = _review_sections(on_slide, follicles, file_reviews)
        all_follicles.append(follicles)
        all_sections.append(pd.DataFrame(on_slide).sort_values("section"))
    joined = {"follicles": pd.concat(all_follicles), "sections": pd.concat(all_sections)}
    return in_order(joined, list(sections["file"].unique()))


def _review_follicles(
    rows: pd.DataFrame, name: str, sections: Sequence[_Section], reviews: Sequence[Review]
) -> pd.DataFrame:
    marked, rows = group_marks(reviews), rows.reset_index(drop=True)
    xy = rows[["x", "y"]].to_numpy()
    matches = match_marks([place.latest for place in marked], xy, rows["size"].to_numpy())
    stage, verdicts = rows["stage"].to_numpy(object).copy(), np.full(len(rows), None)
    # In a region that a person declared complete, any detection without a mark is false.
    for region in (review for review in reviews if review.what == "region"):
        stage[outlines.inside(region.path, xy)] = NOTHING
    added = []
    for place, index in zip(marked, matches, strict=True):
        mark = place.latest
        if index >= 0:
            stage[index], verdicts[index] = mark.value, place.said
        elif mark.value != NOTHING:
            section = _section_at(sections, [mark.x, mark.y])["section"]
            where = {"file": name, "section": section, "x": mark.x, "y": mark.y, "size": mark.size}
            added.append(where | {"stage": mark.value, "said": place.said})
    rows = pd.concat(
        [rows.assign(stage=stage, said=verdicts), pd.DataFrame(added)], ignore_index=True
    )
    rejected = rows["stage"] == NOTHING
    rows = rows.assign(rejected=rejected, reviewed=rejected | rows["said"].notna())
    return rows.astype({"stage": "str", "file": "str"})


def _review_sections(
    sections: list[_Section], follicles: pd.DataFrame, reviews: Sequence[Review]
) -> Array:
    """Change `sections` in place, and return the section of each follicle.

    Numbers stay as they are: merged sections take the lower one, and a piece split off a new one.
    """
    numbers, xy = follicles["section"].to_numpy(int).copy(), follicles[["x", "y"]].to_numpy()
    for review in (review for review in reviews if review.what == "section"):
        points = np.array(review.path)
        section = _section_at(sections, points.mean(0) if review.value == "split" else points[0])
        if review.value == "merge":
            _merge(sections, numbers, section, _section_at(sections, points[-1]))
        elif review.value == "split":
            _split(sections, numbers, section, points, xy)
        else:
            section["excluded"] = review.value == "exclude"
    regions = [review.path for review in reviews if review.what == "region"]
    for section in sections:
        section["follicles"] = int(((numbers == section["section"]) & ~follicles["rejected"]).sum())
        section["reviewed"] = _is_covered(_outline(section), regions, section["um_per_px"])
    return numbers


def _outline(section: _Section) -> Array:
    return np.array(json.loads(section["outline"]))


def _merge(sections: list[_Section], numbers: Array, *both: _Section) -> None:
    kept, other = sorted(both, key=lambda section: section["section"])
    if other is not kept:
        kept["outline"] = json.dumps(outlines.bridged(_outline(kept), _outline(other)).tolist())
        kept["area_um2"] += other["area_um2"]
        numbers[numbers == other["section"]] = kept["section"]
        sections.remove(other)


def _split(
    sections: list[_Section], numbers: Array, section: _Section, line: Array, xy: Array
) -> None:
    halves = [outlines.clipped(_outline(section), side) for side in (line, line[::-1])]
    if min(map(len, halves)) < 3:
        return
    new = section | {"section": max(other["section"] for other in sections) + 1}
    areas = np.array([outlines.area(half) for half in halves])
    for part, half, share in zip((new, section), halves, areas / areas.sum(), strict=True):
        part |= {"outline": json.dumps(half.tolist()), "area_um2": part["area_um2"] * share}
    numbers[(numbers == section["section"]) & (outlines.side_of(line, xy) > 0)] = new["section"]
    sections.append(new)


def _is_covered(outline: Array, regions: Sequence[Any], mpp: float) -> bool:
    """Whether the regions, widened by 20 µm, cover a grid of points within the outline."""
    if not regions:
        return False
    low, high = np.min(outline, 0), np.max(outline, 0)
    grid = np.mgrid[low[0] : high[0] : 24j, low[1] : high[1] : 24j].reshape(2, -1).T
    uncovered = grid[outlines.inside(outline, grid)]
    for region in regions:
        uncovered = uncovered[~outlines.inside(region, uncovered, 20 / mpp)]
    return not len(uncovered)


def _section_at(sections: Sequence[_Section], xy: Any) -> _Section:
    """The section that holds a point, or else the nearest."""

    def distance(section: _Section) -> float:
        outline = _outline(section)
        is_in = outlines.inside(outline, np.array([xy]))[0]
        return 0 if is_in else float(np.hypot(*(outline - xy).T).min())

    return min(sections, key=distance)


def status(tables: Tables) -> ReviewStatus:
    counted = counted_sections(tables)
    return "fully reviewed" if len(counted) and counted["reviewed"].all() else "unchecked"


def findings(tables: Tables) -> Findings:
    rows = counted_follicles(tables)
    added = int(rows["predicted"].isna().sum())
    restaged = int((rows["predicted"].notna() & (rows["predicted"] != rows["stage"])).sum())
    note = (
        f"Of these follicles, {int(rows['reviewed'].sum())} were reviewed: {added} added and "
        f"{restaged} given another stage. Those that were removed are not counted."
    )
    return Findings(notes=[note])
