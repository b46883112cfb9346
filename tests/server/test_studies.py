"""Checks, comparisons, exports, and models that a study trains and promotes."""

from io import BytesIO

import numpy as np
import openpyxl
import pytest

from workers.follicles import checking

pytestmark = pytest.mark.parametrize("settings", ["redis+postgresql"], indirect=True)


def compared(portal, query=""):
    return portal.get(f"studies/1/comparison?{query}").json


def test_a_check_corrects_its_group_and_the_comparison(portal, examples, monkeypatch):
    draw, rng = checking.draw, np.random.default_rng(0)  # a 95% interval misses one draw in twenty
    monkeypatch.setattr(checking, "draw", lambda *wanted: draw(*wanted[:-1], rng))
    jobs = [
        portal.analysed("follicles", *examples["follicles"], treatment_group=group)
        for group in ("treated", "treated", "control")
    ]
    detected = jobs[0]["summary"]["total"]["follicles"]
    check = portal.post("studies/1/checks", group="treated", detections=2000, fields=2000)["id"]
    left = portal.get(f"checks/{check}/cards").json
    for index, card in enumerate(left["cards"]):
        review = {key: card[key] for key in ("input_id", "x", "y", "size")}
        portal.post(
            f"jobs/{card['job']}/reviews",
            reviews=[review | {"value": ["none", "primary"][index % 2]}],
        )
    assert compared(portal)["groups"][0]["group"] == "treated"
    assert portal.job(1)["summary"]["checked"] == "unchecked"
    portal.api.delete(f"/api/v1/checks/{check}")

    check = portal.post("studies/1/checks", group="treated", detections=20, fields=10)
    assert (check["detections_left"], check["fields_left"], check["estimates"]) == (0, 10, {})
    for field in portal.get(f"checks/{check['id']}/cards").json["fields"]:
        x, y = np.add(field["path"][0], 1.0)  # its far side may lie beyond the slide
        missed = {"input_id": field["input_id"], "x": x, "y": y, "size": 2, "value": "antral"}
        region = {"input_id": field["input_id"], "what": "region", "path": field["path"]}
        portal.post(f"jobs/{field['job']}/reviews", reviews=[missed, region])
    estimates = portal.get(f"checks/{check['id']}").json["estimates"]
    assert estimates["precision"]["interval"][0] < 0.5 < estimates["precision"]["interval"][1]
    assert estimates["antral"]["value"] >= 10
    summaries = [portal.job(job["id"])["summary"] for job in jobs]
    assert [summary["checked"] for summary in summaries] == ["sample-checked"] * 2 + ["unchecked"]
    result = compared(portal)
    assert result["groups"][0]["mean"] == pytest.approx(estimates["follicles"]["value"] / 2, abs=1)
    assert (result["groups"][1]["mean"], result["differences"][0]["against"]) == (
        detected,
        "control",
    )
    assert "Some samples are unchecked" in " ".join(result["notes"])
    assert "corrected" in portal.get("jobs/1/results/report.html").text

    portal.api.patch("/api/v1/samples/2", json={"treatment_group": "control"})
    assert portal.job(1)["summary"]["checked"] == "unchecked"


def test_results_of_different_models_are_never_pooled(portal, examples):
    paths, settings = examples["morphology"]
    for index, model in enumerate(("normality", "normality", "head-shape")):
        details = {"name": "=1+1", "subject": "P1", "treatment_group": "=A"}
        portal.analysed("morphology", [paths[index]], settings | {"model": model}, **details)
    result = compared(portal, "kind=morphology&figure=sperm")
    assert [len(result[key]) for key in ("series", "samples", "groups")] == [2, 2, 1]
    assert result["groups"][0]["n"] == 1, "two samples of one patient are one unit"
    assert (
        len(compared(portal, f"kind=morphology&series={result['series'][1]['key']}")["samples"])
        == 1
    )

    book = openpyxl.load_workbook(
        BytesIO(portal.get("studies/1/comparison?kind=morphology&format=xlsx").data)
    )
    assert (book["Samples"]["A2"].value, book["Samples"]["A2"].data_type) == ("=1+1", "s")
    assert "\n'=1+1,'=A," in portal.get("studies/1/comparison?kind=morphology&format=csv").text
    report = portal.get("studies/1/comparison?kind=morphology&format=html").text
    assert all(
        text in report
        for text in ("data:image/png", "SHA-256", "Methods", "Scale (µm per pixel): 0.1")
    )


def test_a_comparison_follows_every_change(portal, examples):
    paths, settings = examples["morphology"]
    jobs = [portal.analysed("morphology", [path], settings, subject="P1") for path in paths[:2]]
    first, second = (job["summary"]["total"]["sperm"] for job in jobs)

    def groups():
        groups = compared(portal, "kind=morphology&figure=sperm")["groups"]
        return [(group["group"], group["n"], group["mean"]) for group in groups]

    assert groups() == [("(no group)", 1, (first + second) / 2)]
    portal.api.patch("/api/v1/samples/2", json={"subject": "P2"})
    assert groups() == [("(no group)", 2, (first + second) / 2)]
    portal.api.patch("/api/v1/samples/2", json={"treatment_group": "B"})
    assert groups() == [("(no group)", 1, first), ("B", 1, second)]
    mark = next(m for m in portal.marks(jobs[0]) if m["label"] in ("normal", "abnormal"))
    portal.review(jobs[0], {"x": mark["x"], "y": mark["y"], "size": 40, "value": "non-sperm"})
    assert groups() == [("(no group)", 1, first - 1), ("B", 1, second)]
    portal.api.delete("/api/v1/jobs/1")
    assert groups() == [("B", 1, second)]


@pytest.mark.parametrize("kind", ["follicles", "morphology"])
def test_a_model_is_trained_on_reviews_promoted_and_rolled_back(portal, examples, kind):
    paths, settings = examples[kind]
    scope = {"kind": kind, "species": settings["species"]}
    for number in range(2):
        (copy := portal.lab.disk.root / f"{number}{paths[0].suffix}").write_bytes(
            paths[number % len(paths)].read_bytes() + bytes(number)
        )
        job = portal.analysed(kind, [copy], settings)
        marks = [mark for mark in portal.marks(job) if not mark["tag"]][:12]
        values = ["none", "primordial"] if kind == "follicles" else ["normal", "abnormal"]
        portal.review(
            job,
            *(
                {"x": m["x"], "y": m["y"], "size": m["about"]["size"], "value": values[n % 2]}
                for n, m in enumerate(marks)
            ),
        )
    trained = portal.post("studies/1/training", effort=0.05, **scope)["id"]
    portal.worker.drain()
    assert portal.job(trained)["error"] is None
    table = portal.job(trained)["summary"]["details"][0]
    assert [row[0].split(":")[0] for row in table["rows"]] == ["current", "new"]
    assert "current: " in portal.api.get("/studies/1/models").text
    if kind == "follicles":  # what nobody reviewed is neither right nor wrong
        clicked, detected, matched = table["rows"][0][1:4]
        assert clicked == matched == 6 < detected <= 12

    def new_job():
        return portal.post("jobs", sample_id=1, kind=kind)["parameters"]["model"]

    shipped = new_job()
    portal.post("studies/1/promote", model=f"job-{trained}", **scope)
    assert (new_job(), portal.job(1)["parameters"]["model"]) == (f"job-{trained}", shipped)
    portal.post("studies/1/roll-back", **scope)
    assert new_job() == shipped != f"job-{trained}"


def test_a_microscope_profile_fills_in_the_settings(portal, examples):
    portal.post("microscopes", name="20×", mpp="0,5", fps="", depth=20)
    sample = portal.sample(*examples["motility"][0])
    job = portal.post(
        "jobs", sample_id=sample, kind="motility", microscope="20×", parameters={"depth": 10}
    )
    assert [job["parameters"][key] for key in ("mpp", "fps", "depth")] == [0.5, None, 10]
    assert portal.user("bob").delete("/api/v1/microscopes/1").status_code == 403


def test_pages_are_searched_and_turned(portal):
    for number in range(55):
        portal.post("studies", name=f"Study {number} {'100%' * (number == 7)}")
    assert [
        portal.api.get(f"/?{q}").text.count('href="/studies/') for q in ("", "page=2", "q=0%25")
    ] == [50, 5, 1]
