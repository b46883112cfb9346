"""Compare uses each sample's current result, and names every sample that it leaves out."""

from io import BytesIO

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.support.night import count, slide
from workers.follicles import checking
from workers.motility.simulation.simulator import swimming_paths


def ovary(portal, *numbers, name="Ovary", settings=None, **details):
    """Returns the id of an analysed sample of the first study."""
    if not portal.sql("SELECT id FROM studies"):
        portal.post("studies", name="Study")
    key = portal.post("studies/1/samples", name=name, species="mouse", **details)["id"]
    for number in numbers:
        portal.put(key, f"{number}.tif", slide(number))
    analyse(portal, key, **(settings or {}))
    return key


def analyse(portal, sample, kind="follicles", files=None, **parameters):
    job = portal.post("jobs", sample_id=sample, kind=kind, parameters=parameters, files=files)
    portal.worker.drain()
    return portal.job(job["id"])


def compared(portal, query=""):
    return portal.get(f"studies/1/comparison?{query}").json


def totals(portal, query=""):
    comparison = compared(portal, query)
    return {
        row["sample"]: row.get("value", row.get("reason"))
        for row in comparison["samples"] + comparison["left_out"]
    }


def tracks(seed, kind="progressive"):
    return swimming_paths(np.random.default_rng(seed), [kind] * 12).to_csv()


def test_an_older_result_never_stands_in_for_the_newest(portal):
    ovary(portal, 1, name="A")
    ovary(portal, 2, name="B")
    portal.post("studies/1/samples", name="=C", species="mouse")
    portal.put(2, "bad.tif", b"broken")
    assert totals(portal)["B"] == "bad.tif has been added or changed since this analysis began."
    failed = analyse(portal, 2)
    by_sample = totals(portal)
    assert (by_sample["A"], by_sample["=C"]) == (count(1), "It has no follicle count analysis.")
    assert by_sample["B"].startswith("Its newest analysis failed. bad.tif: ")

    table = pd.read_csv(BytesIO(portal.get("studies/1/comparison?format=csv").data))
    assert table["sample"].tolist() == ["A", "B", "'=C"]
    assert (table["value"].isna() == table["left_out"].notna()).all()
    book = openpyxl.load_workbook(BytesIO(portal.get("studies/1/comparison?format=xlsx").data))
    assert [cell.value for cell in book["Left out"]["A"]] == ["sample", "B", "=C"]
    for address in ("/api/v1/studies/1/comparison?format=html", "/studies/1/compare", "/samples/2"):
        assert "analysis failed. bad.tif" in portal.api.get(address).text

    portal.api.delete(f"/api/v1/jobs/{failed['id']}")
    assert "bad.tif has been added" in totals(portal)["B"]
    portal.api.delete("/api/v1/files/3")
    assert totals(portal)["B"] == count(2)


def test_a_study_whose_samples_all_failed_names_them(portal):
    ovary(portal, 1, settings={"mpp": 40})
    assert totals(portal)["Ovary"].startswith("Its newest analysis failed.")
    assert "too small" in portal.api.get("/studies/1/compare").text
    assert "Ovary: " in portal.get("studies/1/comparison?format=png").json["error"]


def test_a_file_that_was_left_out_stays_out_and_one_that_came_later_is_taken(portal):
    sample = ovary(portal, 1, 2)
    portal.put(sample, "notes.csv", "a table suits no follicle count")
    job = analyse(portal, sample, files=[{"id": 2}], exclude="")
    assert totals(portal) == {"Ovary": count(2)}
    portal.put(sample, "3.tif", slide(3))
    page = portal.api.get("/samples/1").text
    ticked = [row for row in page.split('name="file"')[1:] if "follicles" in row.split(">")[0]]
    assert [row.split('"')[1] for row in ticked] == ["2", "4"]
    stale = {"sample_id": sample, "kind": "follicles", "files": [{"id": 2}], "declined": [1, 3]}
    assert "3.tif has arrived since" in portal.api.post("/api/v1/jobs", json=stale).json["error"]
    portal.post(f"jobs/{job['id']}/retry")
    part = portal.worker.claim()
    portal.worker.do(part)
    portal.worker.drain()
    assert (part.pieces, totals(portal)) == ([["3.tif", {}]], {"Ovary": count(2, 3)})


def test_a_corrected_frame_rate_takes_the_old_figure_out(portal):
    portal.post("studies", name="Study")
    for key, name in enumerate("ABC", 1):
        portal.post("studies/1/samples", name=name, species="mouse")
        portal.put(key, "a.csv", tracks(key))
        analyse(portal, key, "motility")
    analyse(portal, 2, "motility", fps=30)
    frames = pd.read_csv(BytesIO(tracks(9).encode()))
    portal.put(3, "slow.csv", frames.assign(time_s=frames["time_s"] * 2).to_csv())
    analyse(portal, 3, "motility")
    series = compared(portal, "kind=motility")["series"]
    assert [one["title"].split(", ")[1] for one in series] == [
        "a mix of 30 and 60 frames a second",
        "about 30 frames a second",
        "about 60 frames a second",
    ]
    by_sample = totals(portal, f"kind=motility&figure=vcl&series={series[2]['key']}")
    assert ["another model or rules" in str(by_sample[name]) for name in "ABC"] == [
        False,
        True,
        True,
    ]


def test_raw_counts_of_different_intervals_are_not_pooled(portal):
    for name, interval in {"A": 5, "B": 5, "C": 10}.items():
        ovary(portal, 1, name=name, settings={"interval": interval, "thickness": 4})
    assert compared(portal)["figure"] == "ovary_abercrombie"
    assert totals(portal)["C"] == pytest.approx(2 * totals(portal)["A"], abs=1)
    raw = totals(portal, "figure=follicles")
    assert (raw["A"], "one section in 10, 4 µm thick, where others" in raw["C"]) == (count(1), True)
    assert totals(portal, "figure=ovary_fractionator")["C"] == 10 * count(1)


def test_ids_are_paired_only_on_request_and_groups_ignore_letter_case(portal):
    for number, group in enumerate(("control", "Control ", "treated", "TREATED")):
        ovary(portal, number, subject=f"{'mM'[number // 2]}{number % 2}", treatment_group=group)
    comparison = compared(portal)
    assert [(row["group"], row["n"]) for row in comparison["groups"]] == [
        ("control", 2),
        ("treated", 2),
    ]
    assert comparison["differences"][0]["test"] == "Welch's t"
    assert any("ask for a paired test" in note for note in comparison["notes"])
    assert compared(portal, "paired=true")["differences"][0]["test"] == "paired t, 2 pairs"
    assert '<option value="treated">' in portal.api.get("/studies/1").text
    moved = portal.api.patch("/api/v1/samples/1", json={"treatment_group": "Treated"})
    assert moved.json["treatment_group"] == "treated"


@pytest.fixture
def checked_job(portal, examples, monkeypatch):
    """A job with a finished check that found no error."""
    draw, rng = checking.draw, np.random.default_rng(0)
    monkeypatch.setattr(checking, "draw", lambda *wanted: draw(*wanted[:-1], rng))
    job = portal.analysed("follicles", *examples["follicles"], name="Left")
    portal.post("studies/1/checks", detections=20, fields=10)
    left = portal.get("checks/1/cards").json
    stages = {(mark["x"], mark["y"]): mark["label"] for mark in portal.marks(job)}
    portal.review(
        job,
        *(
            {k: c[k] for k in ("x", "y", "size")} | {"value": stages[c["x"], c["y"]]}
            for c in left["cards"]
        ),
        *({"what": "region", "path": field["path"]} for field in left["fields"]),
    )
    assert totals(portal) == {"Left": job["summary"]["total"]["follicles"]}
    assert "Guided checks correct 1 of the 1" in compared(portal)["notes"][0]
    return job


def test_corrections_after_a_check_reach_the_comparison(portal, checked_job):
    detected = checked_job["summary"]["total"]["follicles"]
    rows = portal.table(checked_job, "follicles.csv").query("not reviewed").head(30)
    portal.review(
        checked_job, *({"x": r.x, "y": r.y, "size": 20, "value": "none"} for r in rows.itertuples())
    )
    assert totals(portal) == {"Left": detected - 30}
    assert portal.get("checks/1").json["estimates"]["follicles"]["value"] == detected - 30
    x, y = np.mean(portal.marks(checked_job)[0]["path"], 0)
    added = portal.review(checked_job, {"x": x, "y": y, "size": 2, "value": "antral"})["total"]
    assert totals(portal) == {"Left": added["follicles"]} == {"Left": detected - 29}


@pytest.mark.parametrize("event", ["full review", "other slides", "other group"])
def test_a_check_says_when_it_is_no_longer_used(portal, checked_job, event):
    assert "of Left use the corrected counts" in portal.api.get("/checks/1").text
    if event == "full review":
        sections = [mark for mark in portal.marks(checked_job) if mark["tag"]]
        portal.review(
            checked_job, *({"what": "region", "path": section["path"]} for section in sections)
        )
    elif event == "other slides":
        portal.put(1, "more.tif", slide(1))
        analyse(portal, 1)
    else:
        portal.api.patch("/api/v1/samples/1", json={"treatment_group": "B"})
    page, comparison = portal.api.get("/checks/1").text, compared(portal)
    assert ("This check is not used." in page, "use the corrected" in page) == (True, False)
    assert "correct" not in " ".join([*comparison["notes"], comparison["methods"]])


def test_the_form_keeps_the_control_and_a_profile_only_fills_gaps(portal, examples):
    portal.post("microscopes", name="Fast", mpp=0.5, fps=200)
    sample = portal.sample(*examples["motility"][0])
    profiled = portal.post("jobs", sample_id=sample, kind="motility", microscope="Fast")
    typed = portal.post(
        "jobs", sample_id=sample, kind="motility", microscope="Fast", parameters={"fps": 30}
    )
    portal.worker.drain()
    assert [portal.job(job["id"])["summary"]["total"]["fps"] for job in (profiled, typed)] == [
        60,
        30,
    ]
    assert "200 frames a second, gave way to the 60" in portal.api.get("/jobs/1").text

    sample = portal.sample(species="mouse")
    for name in ("before", "after"):
        portal.put(sample, f"day 1/{name}.csv", tracks(len(name)))
    analyse(portal, sample, "motility", control=["day 1/before.csv"])
    page = portal.api.get(f"/samples/{sample}").text
    assert ('"day 1/before.csv" selected' in page, '"day 1/after.csv" selected' in page) == (
        True,
        False,
    )
