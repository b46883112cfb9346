import json
import shutil
from dataclasses import replace
from io import BytesIO

import pandas as pd
import pytest

from tests.support.analysing import finish
from workers.core.data import Finished, Input
from workers.follicles import STAGES, FollicleParameters, engine, ovary

COUNTS = {("a", 1): 10, ("a", 2): 100, ("a", 3): 30, ("b", 1): 50}


def estimate(**settings):
    about = {"area_um2": 2e6, "counting_rule": "nucleus", "excluded": False}
    sections = pd.DataFrame([{"file": file, "section": n, **about} for file, n in COUNTS])
    rows = [(*place, "primordial") for place, count in COUNTS.items() for _ in range(count)]
    tables = {
        "sections": sections,
        "follicles": pd.DataFrame(rows, columns=["file", "section", "stage"]),
    }
    parameters = FollicleParameters(species="mouse", **settings)
    slides = [Input(name, None, None) for name in "ab"]
    found = Finished(slides, tables, tables, True, None)
    concluded = tables | engine.conclude(found, parameters).changed
    findings = ovary.findings(replace(found, tables=concluded), parameters, STAGES)
    series = pd.read_csv(BytesIO(findings.files["ovary.csv"]()))
    return series, {figure.key: figure.value for figure in findings.figures}, findings


def test_fractionator_and_abercrombie():
    _, figures, _ = estimate(interval=5, thickness=4, height=6)
    assert (figures["ovary_fractionator"], figures["ovary_abercrombie"]) == (950, 380)
    assert figures["volume_mm3"] == 8 * 5 * 0.004


def test_interval_and_thickness_have_no_defaults():
    assert estimate()[1] == {}
    with pytest.raises(ValueError, match="needs both"):
        estimate(interval=5)


def test_lost_and_excluded_sections_are_interpolated_and_shown():
    series, figures, _ = estimate(interval=1, thickness=4, exclude="2", lost="2:0")
    assert series["primordial"].tolist() == [10, 20, 30, 40, 50]
    assert series["status"].str.contains("interpolated").tolist() == [
        False,
        True,
        False,
        True,
        False,
    ]
    assert figures["ovary_fractionator"] == 150


def test_a_section_that_does_not_exist_withholds_the_estimate():
    _, figures, findings = estimate(interval=5, thickness=4, exclude="2:7")
    assert figures == {}
    assert "no section 2:7" in " ".join(findings.notes)


def test_an_excluded_section_leaves_the_raw_count(examples, tmp_path):
    summary = finish("follicles", tmp_path, *examples["follicles"][0], species="mouse", exclude="2")
    rows = pd.read_csv(tmp_path / "follicles.csv")
    assert (len(rows), set(rows["section"])) == (summary.total["follicles"], {1, 3})
    features = json.loads((tmp_path / "follicles.geojson").read_text())["features"]
    assert sum(each["geometry"]["type"] == "Point" for each in features) == len(rows)
    assert features[1]["properties"]["name"] == "Section 2, excluded"
    features = json.loads((tmp_path / "follicles.geojson").read_text())["features"]
    assert len(features) == len(rows) + 3


@pytest.mark.parametrize("fault", ["twice", "failed"])
def test_there_is_no_total_from_a_flawed_series(examples, tmp_path, fault):
    [slide], other = examples["follicles"][0], tmp_path / "other.tif"
    shutil.copy(slide, other) if fault == "twice" else other.write_text("bad")
    series = {"species": "mouse", "interval": 5, "thickness": 4}
    summary = finish("follicles", tmp_path / "out", slide, other, **series)
    assert summary.total is None
    assert [table.title for table in summary.details] == ["Sections"]
    assert summary.files[0].figures["follicles"] > 0
