import shutil
import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest
from playwright.sync_api import expect

from server.app import create_app
from server.runtime.reserve import RESERVE_BYTES
from tests.support.browser import press
from tests.support.network import logged_in
from tests.support.portal import Portal
from tests.support.program import Server
from tests.support.services import file_system
from workers.motility.simulation.simulator import swimming_paths
from workers.settings import Settings
from workers.store import inventory
from workers.store.tables import RESULTS

MOUSE = {"kind": "motility", "species": "mouse"}


def fit_and_promote(portal, folder):
    """Job 1, of the first study's sample, makes a model that the study promotes."""
    for count in (0, 20):
        kinds = ["hyperactivated"] * count + ["progressive"] * (40 - count)
        swimming_paths(np.random.default_rng(count), kinds).to_csv(folder / f"{count}.csv")
    settings = {"species": "mouse", "control": ["0.csv"]}
    portal.analysed("motility", [folder / "0.csv", folder / "20.csv"], settings)
    portal.post("studies/1/promote", model="job-1", **MOUSE)


@pytest.mark.parametrize("holder", ["jobs/1", "samples/1", "studies/1"])
def test_deleting_a_promoted_model_warns_and_changes_no_default(portal, tmp_path, holder):
    fit_and_promote(portal, tmp_path)
    ada, portal.api = portal.api, portal.admin
    sample = portal.sample(tmp_path / "20.csv", species="mouse", name="Confidential")
    portal.post("studies/2/promote", model="job-1", **MOUSE)

    warned = ada.delete(f"/api/v1/{holder}")
    assert (warned.status_code, portal.job(1)["state"]) == (409, "done")
    assert "job-1, which is the default of the study Study and of 1 study not" in warned.text
    assert "?confirm=true" in warned.json["error"]
    assert "Confidential" not in warned.text
    assert ada.delete(f"/api/v1/{holder}?confirm=true").status_code == 204

    request = {"sample_id": sample, "kind": "motility"}
    refused = portal.api.post("/api/v1/jobs", json=request)
    assert (refused.status_code, "job-1" in refused.json["error"]) == (422, True)
    assert portal.api.get(f"/samples/{sample}").status_code == 200
    assert portal.post("studies/2/roll-back", **MOUSE) == {"model": None}
    assert portal.post("jobs", **request)["parameters"]["model"] is None


def test_a_superseded_model_is_deleted_without_a_warning(portal, tmp_path):
    fit_and_promote(portal, tmp_path)
    portal.post("jobs", sample_id=1, kind="motility", parameters={"control": ["0.csv"]})
    portal.worker.drain()
    portal.post("studies/1/promote", model="job-2", **MOUSE)
    assert portal.api.delete("/api/v1/jobs/1").status_code == 204
    assert portal.post("studies/1/roll-back", **MOUSE) == {"model": None}


@pytest.mark.browser
def test_the_page_asks_before_it_deletes_a_promoted_model(tmp_path):
    portal = Portal(settings := Settings(data=tmp_path / "data", port=0))
    fit_and_promote(portal, tmp_path)
    with Server(settings) as server, logged_in(server.url) as page:
        questions, answers = [], iter([True, False, True, True])

        def answer(dialog):
            questions.append(dialog.message)
            dialog.accept() if next(answers) else dialog.dismiss()

        page.on("dialog", answer)
        page.goto(f"{server.url}/jobs/1")
        press(page, "Delete this result")
        expect(page.get_by_role("button", name="Delete this result")).to_be_enabled()
        assert "promoted model job-1" in questions[1]
        assert portal.job(1)["state"] == "done"
        press(page, "Delete this result")
        page.wait_for_url("**/studies/1")
        assert portal.get("jobs/1").status_code == 404


@pytest.fixture
def small(tmp_path, monkeypatch):
    """A portal whose data folder is a file system of its own."""
    monkeypatch.setattr("server.studies.uploads.SPARE_BYTES", 0)
    with file_system(tmp_path / "small", 10**8) as data:
        yield Portal(Settings(data=data))


def use_up_space(portal):
    with (portal.lab.disk.root / "other").open("ab", buffering=0) as other, suppress(OSError):
        while True:
            other.write(bytes(2**20))


def fill(portal):
    use_up_space(portal)
    assert portal.api.post("/api/v1/studies", json={"name": "x"}).status_code == 507


def free_bytes(portal):
    return shutil.disk_usage(portal.lab.disk.root).free


@pytest.mark.parametrize("record", ["files/1", "samples/1", "studies/1"])
def test_one_can_log_in_and_free_space_on_a_full_disk(small, record):
    small.put(small.sample(), "a.bin", bytes(10**7))
    for _ in range(2):  # the first login must not leave the reserve for others to fill
        fill(small)
        browser = small.browser()
    headers = {"X-CSRFToken": small.csrf(browser)}
    assert browser.delete(f"/api/v1/{record}", headers=headers).status_code == 204
    assert free_bytes(small) > 9 * 10**6
    assert (small.lab.disk.root / "reserve").stat().st_size == RESERVE_BYTES
    assert small.post("studies", name="Next")["name"] == "Next"


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_the_portal_starts_on_a_full_disk(small, journal):
    small.put(small.sample(), "a.bin", bytes(10**7))
    small.lab.database.engine.dispose()
    with closing(sqlite3.connect(small.lab.disk.root / "gametrics.db")) as connection:
        connection.execute(f"PRAGMA journal_mode={journal}")
    use_up_space(small)
    small.app = create_app(small.lab.settings)
    browser = small.browser()
    headers = {"X-CSRFToken": small.csrf(browser)}
    assert browser.delete("/api/v1/samples/1", headers=headers).status_code == 204


@pytest.mark.parametrize("has_reserve", [True, False])
def test_a_result_too_large_for_the_journal_is_deleted_on_a_full_disk(small, tmp_path, has_reserve):
    fit_and_promote(small, tmp_path)
    small.post(
        "jobs",
        sample_id=small.sample(tmp_path / "20.csv", species="mouse"),
        kind="motility",
        parameters={"model": "job-1"},
    )
    small.worker.drain()
    columns = ", ".join(f'"{c.name}"' for c in RESULTS["points"].c if c.name != "id")
    while (small.lab.disk.root / "gametrics.db").stat().st_size < 4 * RESERVE_BYTES:
        small.sql(f"INSERT INTO points ({columns}) SELECT {columns} FROM points WHERE job_id = 1")
    if not has_reserve:
        (small.lab.disk.root / "reserve").unlink()
    fill(small)
    assert small.api.delete("/api/v1/samples/1?confirm=true").status_code == 204
    assert small.sql("SELECT DISTINCT job_id FROM points") == [(2,)]
    assert not small.lab.disk.results(1).exists()
    with small.lab.database.read() as session:
        assert inventory.faults(session, small.lab.disk) == {}, "job 2 still has its model"
