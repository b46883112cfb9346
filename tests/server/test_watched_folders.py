"""Housekeeping in a watched folder: samples follow, and no total is stale, partial or doubled."""

import os
import shutil
from datetime import datetime

import pytest

from tests.support.night import SETTINGS, count, follicles, slide
from workers.jobs.overnight.batches import Watcher


@pytest.fixture
def two(night):
    """Two animals after their first night."""
    night.schedule()
    for number, name in enumerate(("M1/a.tif", "M1/b.tif", "M2/c.tif"), 1):
        night.scan(name, number)
    night.passes()
    assert night.totals == {"M1": count(1, 2), "M2": count(3)}
    return night


def remove_first_follicle(night, name, index, number):
    row = follicles(number).iloc[0]
    review = {"x": row.x, "y": row.y, "size": row.diameter_um / 0.75, "value": "none"}
    night.portal.review(night.newest(name), review, index=index)


def close_window(night):
    hour = datetime.now(night.portal.lab.settings.time_zone).hour
    window = {"night": f"{(hour + 3) % 24}-{(hour + 6) % 24}"}
    night.portal.api.patch("/api/v1/schedules/1", json=window)


def test_samples_follow_the_sheet(night, portal):
    night.schedule()
    for number, name in enumerate(("a.tif", "b.tif"), 1):
        night.scan(name, number)
    night.sheet("a.tif,L,M1,control", "b.tif,R,M2,control")
    night.passes()
    portal.api.patch("/api/v1/samples/1", json={"subject": "typed here"})
    night.sheet("a.tif,L,M1,control", "b.tif,R,M2,treated")
    assert night.passes() == []
    described = [(row["subject"], row["group"]) for row in night.compared()["samples"]]
    assert described == [("typed here", "control"), ("M2", "treated")]

    night.sheet("b.tif,L,M1,control", "a.tif,R,M2,Control")
    assert (night.passes(), night.totals) == ([], {"L": count(2), "R": count(1)})
    assert [group["n"] for group in night.compared()["groups"]] == [2]
    night.sheet("b.tif,L,M1,control", "a.tif,R,M2,control", "c.tif,R,,")
    night.passes()
    assert "c.tif: The sample sheet lists it" in night.totals["R"]
    night.scan("c.tif", 3)
    assert (night.passes(), night.totals) == (["c.tif"], {"L": count(2), "R": count(1, 3)})

    night.sheet("b.tif,L,M1,control", "c.tif,R,M2,control", "a.tif,R,,")
    assert night.passes() == []
    assert [used["name"] for used in night.newest("R")["inputs"]] == ["c.tif", "a.tif"]
    night.sheet("b.tif,Left,M1,control", "a.tif,R,,")
    assert (night.passes(), night.totals) == ([], {"Left": count(2), "R": count(1)})


def test_a_sheet_that_is_being_saved_changes_nothing(night, portal):
    night.schedule()
    night.scan("a.tif", 1)
    night.sheet("a.tif,L,M1,control")
    night.passes()
    watcher = Watcher(portal.lab.database, portal.lab.settings)
    for names in (None, ("samples.csv", ".saving"), (".saving", "samples.csv"), None):
        if names:
            night.move(*names)
        watcher.look(night.now)
        assert night.totals == {"L": count(1)}


def test_swapped_scans_are_followed_even_with_equal_sizes_and_times(two):
    for name in ("M1/a.tif", "M2/c.tif"):
        os.utime(two.folder / name, (0, 0))
    two.passes()
    two.swap("M1/a.tif", "M2/c.tif")
    assert (two.passes(), two.totals) == ([], {"M1": count(3, 2), "M2": count(1)})


@pytest.mark.parametrize("how", ["at once", "by a copy"])
def test_a_moved_slide_counts_once_and_keeps_its_reviews(two, how):
    remove_first_follicle(two, "M1", 1, 2)
    if how == "by a copy":
        shutil.copy(two.folder / "M1/b.tif", two.folder / "M2")
        two.passes()
        assert "more than one sample: M1 and M2." in two.compared()["notes"][-1]
        (two.folder / "M1/b.tif").unlink()
    else:
        two.move("M1/b.tif", "M2/b.tif")
    assert (two.passes(), two.totals) == ([], {"M1": count(1), "M2": count(2, 3) - 1})


def test_a_change_by_day_takes_the_old_total_out_at_once(two, portal):
    close_window(two)
    two.scan("M2/d.tif", 4)
    Watcher(portal.lab.database, portal.lab.settings).look(two.now)
    assert two.totals["M2"].startswith("M2/d.tif has been added")
    assert all("M2/d.tif has been added" in portal.api.get(page).text for page in PAGES)
    assert two.morning["state"].tolist() == ["done", "waiting"]
    assert two.morning["follicles"].isna().tolist() == [False, True]
    (two.folder / "M2/d.tif").unlink()
    assert (two.passes(), two.totals["M2"]) == ([], count(3))


PAGES = ("/studies/1", "/samples/2", "/jobs/2", "/studies/1/compare")


def test_renaming_makes_no_extra_animal(two, portal):
    portal.api.patch("/api/v1/samples/2", json={"name": "Mouse two"})
    two.move("M1", "M9")
    two.move("M2", "M8")
    two.move("M9/a.tif", "M9/a1.tif")
    assert (two.passes(), two.totals) == ([], {"M9": count(1, 2), "Mouse two": count(3)})
    assert portal.get("jobs/1/inputs/1/picture").status_code == 200
    two.scan("M8/d.tif", 4)
    assert (two.passes(), two.totals["Mouse two"]) == (["M8/d.tif"], count(3, 4))
    assert len(two.samples) == 2


def test_adding_a_schedule_again_is_harmless(two, portal):
    two.scan("M3/d.tif", 4)
    two.passes()
    portal.api.delete(f"/api/v1/samples/{two.samples['M3']['id']}")
    portal.api.delete("/api/v1/schedules/1")
    two.move("M2", "M7")
    two.schedule()
    assert (two.passes(), two.totals) == ([], {"M1": count(1, 2), "M7": count(3)})
    assert len(portal.get("jobs").json["jobs"]) == 2


def test_a_schedule_can_be_edited(two, portal, tmp_path):
    own = {"sample_id": 1, "kind": "follicles", "parameters": {"exclude": "2:1"}}
    portal.post("jobs", **own)
    portal.worker.drain()
    close_window(two)
    cut = {"parameters": SETTINGS | {"interval": 5, "thickness": 4}}
    assert portal.api.patch("/api/v1/schedules/1", json=cut).json["parameters"]["interval"] == 5
    two.passes()
    assert set(two.totals.values()) == {"Its newest analysis has not finished."}
    portal.api.patch("/api/v1/schedules/1", json={"night": "0-0"} | cut)
    assert (two.passes(), two.totals) == ([], {"M1": count(1), "M2": count(3)})
    assert two.newest("M2")["summary"]["total"]["ovary_fractionator"] == 5 * count(3)

    two.scan("M1/0.tif", 4)
    two.passes()
    assert (two.newest("M1")["parameters"]["exclude"], two.totals["M1"]) == ("3:1", count(4, 1))
    portal.allow(moved := shutil.copytree(two.folder, tmp_path / "new disk"))
    portal.api.patch("/api/v1/schedules/1", json={"folder": str(moved)})
    assert (two.passes(), two.totals) == ([], {"M1": count(4, 1), "M2": count(3)})


def test_another_folder_with_the_same_names_holds_other_animals(two, portal, tmp_path):
    (other := tmp_path / "cohort 2" / "M1").mkdir(parents=True)
    (other / "a.tif").write_bytes(slide(4))
    portal.allow(other.parent)
    portal.api.patch("/api/v1/schedules/1", json={"folder": str(other.parent)})
    two.passes()
    assert [row["value"] for row in two.compared()["samples"]] == [count(1, 2), count(3), count(4)]


@pytest.mark.parametrize(("still_count", "numbers"), [(True, (3, 4)), (False, (4,))])
def test_a_person_says_whether_an_archived_slide_counts(two, portal, still_count, numbers):
    remove_first_follicle(two, "M2", 0, 3)
    old = two.newest("M2")
    (two.folder / "M2/c.tif").unlink()
    two.scan("M2/d.tif", 4)
    two.passes()
    assert "M2/c.tif: It is no longer in the watched folder" in two.totals["M2"]
    assert two.morning[["sample", "state"]].iloc[0].tolist() == ["M2", "failed"]
    shown = portal.get(f"jobs/{old['id']}/inputs/{old['inputs'][0]['id']}/marks")
    assert (shown.status_code, "M2/c.tif cannot be shown" in shown.json["error"]) == (409, True)
    for name in old["summary"]["outputs"]:
        assert portal.get(f"jobs/{old['id']}/results/{name}").status_code == 200
    assert len(portal.table(old, "follicles.csv")) == count(3) - 1

    portal.post("samples/2/missing-files", still_count=still_count)
    assert (two.passes(), two.totals["M2"]) == ([], count(*numbers) - still_count)


def test_a_whole_study_can_be_archived_without_another_analysis(two, portal, tmp_path):
    away = two.folder.rename(tmp_path / "archive")
    two.passes()
    assert all("has no folder" in reason for reason in two.totals.values())
    two.folder.mkdir()
    two.passes()
    assert all("no longer in the watched folder" in reason for reason in two.totals.values())
    (away / "M1").rename(two.folder / "M1")
    two.passes()
    portal.post("schedules/1/archived")
    assert (two.passes(), two.totals) == ([], {"M1": count(1, 2), "M2": count(3)})
    assert len(portal.get("jobs").json["jobs"]) == 2


@pytest.mark.parametrize("new", [1, 4], ids=["by the same", "by another"])
def test_a_slide_that_is_replaced_while_its_job_runs_gives_no_result(night, portal, new):
    night.schedule()
    night.scan("a.tif", 1)
    night.looks()
    portal.worker.do(portal.worker.claim())
    night.scan("a.tif", new)
    night.looks()
    portal.worker.drain()
    assert (portal.job(1)["state"], portal.job(1)["summary"]["total"]) == ("failed", None)
    assert (night.passes(), night.totals) == (["a.tif"], {"a": count(new)})


def test_a_result_does_not_show_another_slide_under_its_marks(two, portal):
    portal.api.delete("/api/v1/schedules/1")
    os.utime(two.folder / "M1/a.tif", (0, 0))
    two.scan("M1/b.tif", 4)
    answers = [portal.get(f"jobs/1/inputs/{n}/picture").status_code for n in (1, 2)]
    assert answers == [200, 409]


def test_trying_again_does_not_drop_a_listed_slide(night, portal):
    night.schedule()
    night.scan("a.tif", 1)
    night.sheet("a.tif,L,,", "b.tif,L,,", "../c.tif,R,,")
    night.passes()
    assert night.morning[["sample", "state"]].to_numpy().tolist() == [
        ["L", "failed"],
        ["R", "failed"],
    ]
    again = portal.post("jobs/1/retry")["id"]
    fresh = portal.post("jobs", sample_id=1, kind="follicles")["id"]
    portal.worker.drain()
    assert [portal.job(job)["summary"]["total"] for job in (again, fresh)] == [None, None]
    assert "Remove its row" in portal.api.delete("/api/v1/files/2").json["error"]
    night.sheet("a.tif,L,,")
    night.passes()
    assert night.totals["L"] == count(1)


def test_a_paused_schedule_analyses_nothing_but_shows_no_stale_total(two, portal):
    portal.api.patch("/api/v1/schedules/1", json={"is_paused": True})
    two.scan("M2/c.tif", 4)
    two.scan("M3/e.tif", 5)
    assert two.passes() == []
    assert two.totals == {
        "M1": count(1, 2),
        "M2": "M2/c.tif has been removed or replaced since this analysis began.",
    }
