"""The contract that every analysis in the catalogue keeps."""

import json
import re
from io import BytesIO

import numpy as np
import pandas as pd
import pytest

from workers.catalogue import ANALYSES
from workers.core.provenance import Provenance
from workers.motility.simulation.simulator import swimming_paths

pytestmark = pytest.mark.parametrize("settings", ["default"], indirect=True)


def downloads(portal, job):
    names = portal.job(job["id"])["summary"]["outputs"]
    answers = {name: portal.get(f"jobs/{job['id']}/results/{name}") for name in names}
    assert {answer.status_code for answer in answers.values()} == {200}
    return {name: answer.data for name, answer in answers.items()}


def plots_on_the_page(portal, job):
    page = portal.api.get(f"/jobs/{job['id']}/figures").text
    images = re.findall(r'<img src="(.+?/results/(.+?)\?.+?)"', page)
    return {name: (address, portal.api.get(address).data) for address, name in images}


def overrule(portal, job, marks, value, index=0):
    """Gives the marks this verdict, under keys that can be undone."""
    reviews = []
    for number, mark in enumerate(marks):
        x, y, frame = mark["about"].get("at", (mark["x"], mark["y"], None))
        place = {"x": x, "y": y, "frame": frame, "size": mark["about"]["size"]}
        reviews.append(place | {"value": value, "key": f"review-{number:02}"})
    return portal.review(job, *reviews, index=index)


@pytest.mark.parametrize("kind", ANALYSES)
def test_an_analysis_keeps_the_contract(portal, examples, kind):
    analysis, job = ANALYSES[kind], portal.analysed(kind, *examples[kind])
    summary, before = job["summary"], downloads(portal, job)
    assert set(analysis.headline) - {"ovary_abercrombie"} <= set(summary["total"])
    for name, columns in analysis.tables.items():
        assert list(pd.read_csv(BytesIO(before[f"{name}.csv"]))) == ["file", *columns]
    assert set(analysis.recipes) == set(analysis.shipped)

    [(stored,)] = portal.sql("SELECT provenance FROM jobs")
    provenance = Provenance.model_validate_json(stored)
    assert [model.name for model in provenance.models] == [
        model["name"] for model in summary["models"]
    ]
    assert provenance.arithmetic
    assert provenance.is_reusable_for(analysis.parameters.row_settings(job["parameters"]))
    *others, last = provenance.models
    changed = [*others, last.model_copy(update={"checksum": "other"})]
    other = provenance.model_copy(update={"models": changed})
    assert provenance.series_key != other.series_key, "every model counts"
    assert provenance.rows_key != other.rows_key

    cards = portal.get(f"studies/1/cards?job={job['id']}")
    assert (cards.status_code == 200) == bool(analysis.gallery)
    for card in cards.json.get("cards", [])[:3]:
        place = "&".join(f"{name}={card[name]}" for name in ("x", "y", "size"))
        crops = [f"jobs/1/inputs/{card['input_id']}/crop?{place}&view={v}" for v in card["views"]]
        assert len({portal.get(address).data for address in crops}) == len(crops)
        assert portal.get(crops[0]).mimetype == "image/jpeg"
    assert (portal.get("jobs/1/inputs/1/tiles/0/0/0").status_code == 200) == bool(analysis.tiles)
    assert (portal.get("jobs/1/inputs/1/tracks").status_code == 200) == bool(analysis.player)


@pytest.mark.parametrize(
    ("kind", "label", "verdict", "figure", "unchanged"),
    [
        ("follicles", "primordial", "none", "primordial", set()),
        ("motility", "a: rapid", "exclude", "tracks", {"videos.csv", "windows.csv"}),
        ("morphology", "normal", "abnormal", "normal", {"cells-3.jpg"}),
    ],
)
def test_everything_follows_a_review(portal, examples, kind, label, verdict, figure, unchanged):
    job = portal.analysed(kind, *examples[kind])
    before, plots = downloads(portal, job), plots_on_the_page(portal, job)
    marks = [mark for mark in portal.marks(job) if mark["label"] == label][:3]
    summary = overrule(portal, job, marks, verdict)
    count = job["summary"]["total"][figure] - 3
    assert summary["total"][figure] == count < job["summary"]["total"][figure]
    assert (
        summary["files"][0]["figures"][figure] == job["summary"]["files"][0]["figures"][figure] - 3
    )

    after = downloads(portal, job)
    assert {name for name in after if after[name] == before.get(name)} <= unchanged
    assert json.loads(after["summary.json"]) == summary
    assert f'data-figure="{figure}">{count}<' in after["report.html"].decode()
    for name, (address, content) in plots_on_the_page(portal, job).items():
        assert content == after[name]
        assert address != plots.get(name, [""])[0], "a browser would keep the old plot"
    if kind == "morphology":
        assert summary["plots"]["cells-1.jpg"].startswith(f"Classed normal: {count} of {count}.")

    for number in range(3):
        portal.api.delete(f"/api/v1/jobs/{job['id']}/reviews/review-{number:02}")
    assert downloads(portal, job) == before


def test_hyperactivation_is_the_same_everywhere_after_a_review(portal, tmp_path):
    paths = [tmp_path / "control.csv", tmp_path / "treated.csv"]
    for path, count in zip(paths, (0, 20), strict=True):
        kinds = ["hyperactivated"] * count + ["progressive"] * (40 - count)
        swimming_paths(np.random.default_rng(count), kinds).to_csv(path)
    job = portal.analysed("motility", paths, {"species": "mouse", "control": ["control.csv"]})
    before = downloads(portal, job)
    marks = [mark for mark in portal.marks(job, 1) if mark["label"] == "hyperactivated"][:8]
    summary = overrule(portal, job, marks, "exclude", index=1)

    share = summary["total"]["hyperactivated_percent"]
    assert share == pytest.approx(37.5, abs=4)
    assert summary["details"][0]["rows"][1][:2] == ["treated.csv", share]
    assert summary["files"][1]["figures"]["hyperactivated_percent"] == share
    assert set(job["summary"]["fit_notes"]) < set(summary["notes"])
    assert job["summary"]["fit_notes"]
    after = downloads(portal, job)
    same = {name for name in after if after[name] == before[name]}
    assert same == {"videos.csv", "hyperactivation.json", "hyperactivation-pca.json"}
