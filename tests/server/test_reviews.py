from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from server.studies import uploads
from tests.support.tracks import from_one_point
from workers.motility.simulation.simulator import swimming_paths
from workers.store import rows as stored_rows
from workers.store.reviews import stamps


def on(mark, value, **more):
    return {"x": mark["x"], "y": mark["y"], "size": mark["about"]["size"], "value": value, **more}


@pytest.fixture
def slide(portal, examples):
    paths, settings = examples["follicles"]
    job = portal.analysed("follicles", paths, settings | {"interval": 5, "thickness": 4})
    marks = portal.marks(job)
    return job, [m for m in marks if m["tag"]], [m for m in marks if m["label"] == "primordial"]


def middle(section):
    return np.mean(section["path"], 0).tolist()


def test_corrections_update_the_figures_and_leave_the_predictions(portal, slide):
    job, sections, primordial = slide
    before, (x, y) = job["summary"]["total"], middle(sections[1])
    added = {"x": x, "y": y, "size": 3, "value": "antral", "key": "undo-this"}
    after = portal.review(
        job, on(primordial[0], "none"), on(primordial[1], "primary"), added, added
    )["total"]
    changes = {
        key: after[key] - before[key] for key in ("follicles", "primordial", "primary", "antral")
    }
    assert changes == {"follicles": 0, "primordial": -2, "primary": 1, "antral": 1}
    assert after["ovary_primordial_fractionator"] == before["ovary_primordial_fractionator"] - 10
    rows = portal.table(job, "follicles.csv")
    assert (len(rows), rows["reviewed"].sum()) == (after["follicles"], 2)
    assert rows.loc[rows["predicted"].isna(), "section"].tolist() == [2]
    assert portal.table(job, "ovary.csv")["antral"].sum() == after["antral"]
    assert "NaN" not in portal.get(f"jobs/{job['id']}/results/follicles.geojson").text
    assert (
        portal.table(job, "follicles.csv?predicted=true")["stage"] == "primordial"
    ).sum() == before["primordial"]
    assert portal.sql("SELECT count(*) FROM follicles WHERE stage = 'primordial'") == [
        (before["primordial"],)
    ]

    assert portal.api.delete(f"/api/v1/jobs/{job['id']}/reviews/undo-this").status_code == 204
    assert (
        len(portal.table(job, "follicles.csv"))
        == portal.job(job["id"])["summary"]["total"]["follicles"]
        == before["follicles"] - 1
    )
    listed = portal.get(f"jobs/{job['id']}/reviews").json["reviews"]
    assert [(review["author"], bool(review["undone_at"])) for review in listed] == [
        ("ada", True),
        *[("ada", False)] * 2,
    ]
    assert portal.sql("SELECT count(*) FROM events WHERE action = 'reviewed'") == [(1,)]


def test_reviews_survive_a_run_that_finds_slightly_other_places(portal, slide):
    job, _, primordial = slide
    portal.review(job, *(on(mark, "secondary") for mark in primordial[:3]))
    settings = {"mpp": 1.03 * portal.get(f"jobs/{job['id']}/inputs/1/marks").json["view"]["mpp"]}
    again = portal.post("jobs", sample_id=1, kind="follicles", parameters=settings)
    portal.worker.drain()
    rows = portal.table(again, "follicles.csv").query("reviewed")
    assert rows[["stage", "predicted"]].to_numpy().tolist() == [["secondary", "primordial"]] * 3


def test_an_added_follicle_is_not_counted_again_when_a_later_run_finds_it(portal, examples):
    job = portal.analysed("follicles", *examples["follicles"])
    [(key, x, y)] = portal.sql("SELECT id, x, y FROM follicles WHERE stage = 'secondary' LIMIT 1")
    portal.sql(f"DELETE FROM follicles WHERE id = {key}")
    count = job["summary"]["total"]["follicles"]
    added = {"x": x + 17 / 0.5, "y": y, "size": 45 / 0.5, "value": "secondary"}
    assert portal.review(job, added)["total"]["follicles"] == count
    again = portal.post("jobs", sample_id=1, kind="follicles")
    portal.worker.drain()
    assert portal.job(again["id"])["summary"]["total"]["follicles"] == count
    assert portal.table(again, "follicles.csv").query("reviewed")["x"].tolist() == [x]


def test_an_excluded_sections_follicles_are_drawn_as_not_counted(portal, slide):
    job, sections, _ = slide
    exclude = {"what": "section", "value": "exclude", "path": [middle(sections[1])]}
    before, after = job["summary"]["total"], portal.review(job, exclude)["total"]
    labels = [mark["label"] for mark in portal.marks(job)]
    assert labels.count("primordial") == after["primordial"] < before["primordial"]
    assert labels.count("not counted") == before["follicles"] - after["follicles"]
    assert "</span>not counted" in portal.get(f"jobs/{job['id']}/results/report.html").text


def test_people_review_and_download_at_once(portal, slide):
    job, _, primordial = slide

    def review_and_download(mark):
        portal.review(job, on(mark, "none"))
        return portal.table(job, "follicles.csv")

    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(review_and_download, primordial[:8]))
    for mark, rows in zip(primordial, tables, strict=False):
        assert rows.query(f"x == {mark['x']} and y == {mark['y']}").empty
    assert len(portal.table(job, "follicles.csv")) == job["summary"]["total"]["follicles"] - 8


def test_undoing_does_not_bring_back_what_was_cached_before(portal, slide):
    """A result cached earlier may include the undone review, if that arrived as it was built."""
    job, _, primordial = slide

    def stamp():
        with portal.lab.database.read() as session:
            return stamps(session, [1])[1, "follicles"]

    portal.review(job, on(primordial[0], "none"))
    before = stamp()
    portal.review(job, on(primordial[1], "none", key="undo-this"))
    portal.api.delete("/api/v1/jobs/1/reviews/undo-this")
    assert stamp() != before


def test_sections_are_merged_split_and_excluded(portal, slide):
    job, sections, _ = slide
    before, (x, y) = job["summary"]["total"], middle(sections[2])
    merge = {
        "what": "section",
        "value": "merge",
        "path": [middle(sections[1]), middle(sections[0])],
    }
    split = {"what": "section", "value": "split", "path": [[x, y - 50], [x, y + 50]]}
    assert portal.review(job, merge)["total"]["sections"] == 2
    after = portal.review(job, split)["total"]
    assert (after["sections"], after["follicles"], after["area_mm2"]) == (
        3,
        before["follicles"],
        before["area_mm2"],
    )
    rows = portal.table(job, "follicles.csv")
    assert (rows.query("section == 3")["x"] < x).all() != (
        rows.query("section == 4")["x"] < x
    ).all()
    left = portal.review(
        job, {"what": "section", "value": "exclude", "path": [middle(sections[1])]}
    )
    assert left["total"]["follicles"] == (rows["section"] > 1).sum() > 0


def test_a_count_says_when_it_is_fully_reviewed(portal, slide):
    job, sections, _ = slide
    states = [portal.review(job, {"what": "region", "path": s["path"]}) for s in sections]
    assert [summary["checked"] for summary in states] == [
        "unchecked",
        "unchecked",
        "fully reviewed",
    ]
    assert states[-1]["total"] == job["summary"]["total"]
    assert "Fully reviewed." in portal.get(f"jobs/{job['id']}/results/report.html").text


@pytest.mark.parametrize(
    "review",
    [
        {"value": "ovum", "size": 9},
        {"value": "primary"},
        {"value": "primary", "size": 9, "x": -20, "y": 50},
        {"value": "primary", "size": 9, "x": 50, "y": 1e6},
        {"what": "section", "value": "exclude", "path": [[-20, 50]]},
        {"what": "region", "path": [[0, 0]]},
        {"what": "section", "value": "split", "path": [[1, 1], [1, 1]]},
        {"what": "section", "value": "split", "path": [[1, 1], [900, 900], [1, 1]]},
    ],
)
@pytest.mark.parametrize("settings", ["default"], indirect=True)
def test_a_review_that_makes_no_sense_is_refused(portal, slide, review):
    answer = portal.api.post("/api/v1/jobs/1/reviews", json={"reviews": [{"input_id": 1} | review]})
    assert (answer.status_code, portal.sql("SELECT * FROM reviews")) == (422, [])


def test_galleries_put_the_uncertain_first_or_hide_everything(portal, examples):
    for name in ("Treated one", "Control one"):
        job = portal.analysed(
            "morphology", *examples["morphology"], name=name, treatment_group=name
        )
    cards = portal.get(f"studies/1/cards?job={job['id']}").json["cards"]
    table = portal.table(job, "cells.csv").sort_values("confidence", kind="stable")
    assert [card["x"] for card in cards] == table["x"].tolist()
    blind = portal.get("studies/1/cards?blind=true")
    assert not any(word in blind.text for word in (" one", "smear", "normal", "heat"))
    assert len({card["job"] for card in blind.json["cards"][:12]}) == 2
    first = blind.json["cards"][0]
    crop = portal.api.get(
        f"/api/v1/jobs/{first['job']}/inputs/{first['input_id']}/crop",
        query_string={n: first[n] for n in ("x", "y", "size")},
    )
    assert crop.mimetype == "image/jpeg"


def test_several_people_label_the_same_cells(portal, examples):
    job = portal.analysed("morphology", *examples["morphology"])
    marks = [mark for mark in portal.marks(job) if mark["label"] != "set aside"][:4]
    for name, said in {"bob": "nnaa", "cy": "nnan", "di": "nnna"}.items():
        client, portal.api = portal.api, portal.user(name)
        client.post("/api/v1/studies/1/members", json={"name": name})
        words = [{"n": "normal", "a": "abnormal"}[letter] for letter in said]
        summary = portal.review(job, *map(on, marks, words))
    labels = portal.table(job, "cells.csv").query("reviewed")["label"].tolist()
    assert labels == ["normal", "normal", "abnormal", "abnormal"]
    assert (summary["total"]["agreement_total"], summary["total"]["agreement_partial"]) == (2, 2)
    assert summary["details"][-1]["rows"][0][:6] == ["bob", "cy", "all", 4, 0.75, 0.5]
    assert portal.get("studies/1/cards").json["count"] == len(portal.table(job, "cells.csv")) - 4

    for index in range(3):
        normal = [mark for mark in portal.marks(job, index) if mark["label"] == "normal"]
        summary = portal.review(job, *(on(mark, "normal") for mark in normal), index=index)
    assert "were reviewed. The interval lies" in summary["notes"][1]


def test_a_track_is_excluded_and_put_back(portal, examples, tmp_path):
    job = portal.analysed("motility", *examples["motility"])
    address = f"jobs/{job['id']}/inputs/1"
    track = next(
        t
        for t in portal.get(f"{address}/tracks?first=60&last=90").json["tracks"]
        if "VCL" in t["text"]
    )
    name, (x, y) = track["about"]["track"], track["path"][0]
    whole = portal.get(f"{address}/track?track={name}").json
    assert (
        np.abs(np.diff(whole["smoothed"], 2, 0)).mean()
        < np.abs(np.diff(whole["path"], 2, 0)).mean()
    )
    review = {"x": x, "y": y, "frame": track["frames"][0], "size": 18}
    assert (
        portal.review(job, review | {"value": "exclude"})["total"]["tracks"]
        == job["summary"]["total"]["tracks"] - 1
    )
    assert int(name) not in portal.table(job, "points.csv")["track"].tolist()
    assert portal.review(job, review | {"value": "include"})["total"] == job["summary"]["total"]

    assert "published gate" in " ".join(portal.job(job["id"])["summary"]["notes"])

    (tmp_path / "copy.mp4").write_bytes(portal.get(f"{address}/video").data)
    with av.open(tmp_path / "copy.mp4") as copy:
        assert [round(frame.time * 30, 3) for frame in copy.decode(video=0)] == list(range(120))


def test_of_tracks_that_start_at_one_point_the_one_meant_is_excluded(portal, tmp_path):
    job = portal.analysed("motility", [from_one_point(tmp_path)], {"species": "mouse"})
    start = {"input_id": 1, "x": 0, "y": 0, "frame": 0, "size": 4, "value": "exclude"}
    for unclear in (start, start | {"track": "9"}):
        answer = portal.api.post("/api/v1/jobs/1/reviews", json={"reviews": [unclear]})
        assert answer.status_code == 422
    portal.review(job, start | {"track": "2"}, start | {"track": "0"})
    own_point = dict(zip(("x", "y", "frame"), portal.marks(job)[3]["about"]["at"], strict=True))
    portal.review(job, start | own_point)
    assert portal.table(job, "tracks.csv")["track"].tolist() == [1]
    assert set(portal.table(job, "points.csv")["track"]) == {1}
    later = portal.get("jobs/1/inputs/1/tracks?first=50&last=60").json["tracks"]
    assert [track["label"] == "excluded" for track in later] == [True, False, True, True]


def test_the_player_reads_only_the_points_that_it_asks_for(portal, tmp_path, monkeypatch):
    job = portal.analysed("motility", [from_one_point(tmp_path)], {"species": "mouse"})
    counts = []

    def read_table(session, analysis, name, *more, read=stored_rows._read):
        rows = read(session, analysis, name, *more)
        counts.append(len(rows) if name == "points" else 0)
        return rows

    def points_read(address):
        counts.clear()
        assert portal.get(address).status_code == 200
        return sum(counts)

    monkeypatch.setattr(stored_rows, "_read", read_table)
    monkeypatch.setattr(stored_rows, "_BATCH_ROWS", 7)
    monkeypatch.setattr("workers.motility.picture.MOST_IMPORTED", 2)
    assert points_read("jobs/1/inputs/1/tracks?first=10&last=19") == 4 * 10
    assert points_read(f"jobs/1/inputs/1/tracks?first=120&last={10**30}") == 4
    assert points_read("jobs/1/inputs/1/track?track=1") == 121
    assert points_read("jobs/1/inputs/1/marks") == 2 * 121
    review = {"input_id": 1, "x": 0, "y": 0, "frame": 0, "size": 4, "track": "1"}
    portal.post("jobs/1/reviews", reviews=[review | {"value": "exclude"}])
    assert points_read("jobs/1") == 4
    assert len(portal.table(job, "points.csv")) == 3 * 121


def test_a_hyperactivation_model_is_fitted_to_two_groups(portal, tmp_path):
    for group, count in (("control", 0), ("control", 0), ("treated", 20), ("other", 40)):
        kinds = ["hyperactivated"] * count + ["progressive"] * (40 - count)
        swimming_paths(np.random.default_rng(len(portal.sql("SELECT * FROM jobs"))), kinds).to_csv(
            tmp_path / "t.csv"
        )
        portal.analysed(
            "motility", [tmp_path / "t.csv"], {"species": "mouse"}, treatment_group=group
        )
    fit = portal.post(
        "studies/1/hyperactivation", species="mouse", control="control", treated="treated"
    )["id"]
    portal.worker.drain()
    summary = portal.job(fit)["summary"]
    assert summary["total"]["hyperactivated_percent"] == pytest.approx(50, abs=5)
    assert "pca.png" in portal.api.get(f"/jobs/{fit}").text
    portal.post("studies/1/promote", kind="motility", species="mouse", model=f"job-{fit}")
    later = portal.post("jobs", sample_id=4, kind="motility")["id"]
    portal.worker.drain()
    assert portal.job(later)["summary"]["total"]["hyperactivated_percent"] > 90


def test_groups_are_fitted_on_their_newest_jobs_and_keep_their_own_controls(portal, tmp_path):
    rng, paths = np.random.default_rng(0), [tmp_path / "before.csv", tmp_path / "after.csv"]
    for path, kind in zip(paths, ("progressive", "hyperactivated"), strict=True):
        swimming_paths(rng, [kind] * 20).to_csv(path)
    for group in ("control", "other", "treated"):
        portal.analysed("motility", paths[:1], {"species": "mouse"}, treatment_group=group)
    portal.put(3, "after.csv", paths[1].read_bytes())
    portal.post("jobs", sample_id=3, kind="motility", parameters={"control": ["before.csv"]})
    portal.worker.drain()
    groups = {"species": "mouse", "control": "control", "treated": "treated"}
    fit = portal.post("studies/1/hyperactivation", **groups)
    portal.worker.drain()
    assert portal.table(fit, "videos.csv")[["file", "control"]].to_numpy().tolist() == [
        ["control/Sample (1) before.csv", True],
        ["treated/Sample (3) after.csv", False],
        ["control/Sample (3) before.csv", True],
    ]


def test_a_cancelled_fit_is_not_retried_on_other_tracks(portal, tmp_path):
    """Cancelling drops the copied tracks. The files would bring the excluded ones back."""
    for group, kind in (("control", "progressive"), ("treated", "hyperactivated")):
        swimming_paths(np.random.default_rng(0), [kind] * 20).to_csv(path := tmp_path / "t.csv")
        job = portal.analysed("motility", [path], {"species": "mouse"}, treatment_group=group)
    x, y, frame = portal.marks(job)[0]["about"]["at"]
    portal.review(job, {"x": x, "y": y, "frame": frame, "size": 4, "value": "exclude"})
    groups = {"species": "mouse", "control": "control", "treated": "treated"}
    fit = portal.post("studies/1/hyperactivation", **groups)["id"]
    portal.post(f"jobs/{fit}/cancel")
    answer = portal.api.post(f"/api/v1/jobs/{fit}/retry", json={})
    assert (answer.status_code, "Fit the model again" in answer.text) == (409, True)


def test_a_reviewed_summary_lists_only_the_files_that_can_be_downloaded(portal, examples):
    paths, settings = examples["morphology"]
    job = portal.analysed("morphology", paths[:1], settings)
    assert "cells-1.jpg" in portal.review(job, on(portal.marks(job)[0], "abnormal"))["outputs"]
    with paths[1].open("rb") as other:
        file = uploads.reserve(portal.lab, 1, paths[0].name, paths[1].stat().st_size, replace=True)
        uploads.receive(portal.lab, file, 0, other)
    for name in portal.job(job["id"])["summary"]["outputs"]:
        assert portal.get(f"jobs/{job['id']}/results/{name}").status_code == 200, name
