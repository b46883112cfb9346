"""From counts on some sections to an estimate for the whole ovary."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from workers.core.data import Figure, Findings, Finished, Input
from workers.core.species import SPECIES
from workers.follicles import STAGES, FollicleParameters, parse_sections
from workers.reports.tables import csv_file

_NUCLEUS_GROWTH = dict(zip(STAGES, (1, 1.3, 1.9, 2.2), strict=True))
"""An oocyte's nucleus and nucleolus at each stage, as typical multiples of a primordial one's."""
_NUCLEOLUS_SHARE = 0.25


def places_of(sections: pd.DataFrame, slides: Sequence[Input]) -> list[tuple[int, int]]:
    """The slide number and the section number of each section."""
    numbers = {slide.name: number for number, slide in enumerate(slides, 1)}
    return [
        (numbers[file], n) for file, n in zip(sections["file"], sections["section"], strict=True)
    ]


def findings(
    finished: Finished, parameters: FollicleParameters, classes: Sequence[str]
) -> Findings:
    """The table of sections and the whole-ovary estimate. Slides are in the order of cutting."""
    sections, slides = finished.tables["sections"], [source.name for source in finished.sources]
    rule = sections["counting_rule"].iloc[0]
    findings = Findings(
        notes=[f"A follicle counts only in a section that shows its oocyte's {rule}."]
    )
    # The settings number the sections as they were detected, before a review merged any.
    detected = set(places_of(finished.predicted["sections"], finished.sources))
    starts = {(slide, 0) for slide, _ in detected}  # a lost section may precede a slide's first
    lost = parse_sections(parameters.lost)
    unknown = sorted(
        (set(parse_sections(parameters.exclude)) - detected) | (set(lost) - detected - starts)
    )
    if unknown and finished.is_complete:
        listed = ", ".join(f"{slide}:{section}" for slide, section in unknown)
        findings.notes.append(f"There is no section {listed}, so there is no whole-ovary estimate.")
    can_estimate = finished.is_complete and not unknown

    numbered = sections.assign(slide=[slide for slide, _ in places_of(sections, finished.sources)])
    follicles = finished.tables["follicles"]
    series = _series(numbered, follicles, classes, lost if can_estimate else [], slides)
    findings.files["ovary.csv"] = partial(csv_file, series)
    counted = series["status"] == "counted"
    if not counted.all():
        findings.notes.append(
            f"{(~counted).sum()} lost or excluded sections are left out of the raw counts. The "
            "table of sections and the estimate interpolate them from their neighbours."
        )
    findings.details["Sections"] = series.rename(columns=_heading)
    if not (parameters.interval and parameters.thickness):
        findings.notes.append(
            "These are raw counts. For a whole-ovary estimate, give the section interval and "
            "thickness."
        )
    elif can_estimate and counted.any():
        _add_estimate(findings, series, classes, rule, parameters)
    return findings


def _series(
    sections: pd.DataFrame,
    follicles: pd.DataFrame,
    classes: Sequence[str],
    lost: Sequence[tuple[int, int]],
    slides: Sequence[str],
) -> pd.DataFrame:
    counts = follicles.groupby(["file", "section", "stage"]).size().to_dict()
    rows = []
    for section in sections.to_dict("records"):
        row = {name: section[name] for name in ("file", "slide", "section")}
        row["status"] = "excluded, interpolated" if section["excluded"] else "counted"
        if not section["excluded"]:
            row |= {
                name: counts.get((section["file"], section["section"], name), 0) for name in classes
            }
            row["area_mm2"] = section["area_um2"] / 1e6
        rows.append(row)
    for slide, after in lost:
        place = {"file": slides[slide - 1], "slide": slide, "section": after + 0.5}
        rows.append(place | {"status": "lost, interpolated"})
    measures = [*classes, "area_mm2"]
    series = pd.DataFrame(rows, columns=["file", "slide", "section", "status", *measures])
    series = series.sort_values(["slide", "section"], ignore_index=True, kind="stable")
    series["section"] = series["section"].where(series["section"] % 1 == 0).astype("Int64")
    series[measures] = series[measures].astype(float).interpolate(limit_direction="both")
    series["per_mm2"] = (series[list(classes)].sum(axis=1) / series["area_mm2"]).round(1)
    return series.round(3).convert_dtypes().astype({"file": "str", "status": "str"})


def _add_estimate(
    findings: Findings,
    series: pd.DataFrame,
    classes: Sequence[str],
    rule: str,
    parameters: FollicleParameters,
) -> None:
    interval, thickness = parameters.interval, parameters.thickness
    assert interval
    assert thickness
    typical = SPECIES[parameters.species].oocyte_nucleus_um
    height = parameters.height or typical * (_NUCLEOLUS_SHARE if rule == "nucleolus" else 1)
    heights = np.array([height * _NUCLEUS_GROWTH.get(name, 1) for name in classes])
    raw = series.loc[series["status"] == "counted", list(classes)].sum().to_numpy(int)
    fractionator = series[list(classes)].sum().to_numpy(float) * interval
    abercrombie = fractionator * thickness / (thickness + heights)
    volume_mm3 = float(series["area_mm2"].sum()) * interval * thickness / 1000
    findings.details = {
        "Whole ovary": pd.DataFrame(
            {
                "Stage": classes,
                "Raw count": raw,
                "Fractionator": fractionator.round().astype(int),
                f"Diameter of {rule} (µm)": heights.round(1),
                "Abercrombie": abercrombie.round().astype(int),
                "Abercrombie per mm³": (abercrombie / volume_mm3).round(1),
            }
        )
    } | findings.details
    for name, values in (("fractionator", fractionator), ("abercrombie", abercrombie)):
        label = f"per ovary, {name.capitalize()}"
        findings.figures += [
            Figure(f"ovary_{name}", f"Follicles {label}", round(values.sum())),
            Figure(f"ovary_primordial_{name}", f"Primordial {label}", round(values[0])),
        ]
    findings.figures.append(Figure("volume_mm3", "Ovary volume", round(volume_mm3, 3), "mm³"))
    findings.notes.append(
        f"Fractionator: the count times {interval}. A {rule} shows in more than one section, so "
        f"that overstates. Abercrombie corrects it by T / (T + h), with T = {thickness:g} µm and "
        f"h = {height:g} µm for primordial follicles "
        f"({'as given' if parameters.height else 'assumed; measure and give it to publish'})."
    )


def _heading(column: str) -> str:
    return {"area_mm2": "Area (mm²)", "per_mm2": "Per mm²"}.get(column, column.capitalize())
