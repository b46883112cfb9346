"""The claim, lease, sweep and cancel rules, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.support.analysing import tables
from tests.support.waiting import until
from workers.jobs.queue import claims
from workers.jobs.queue.heartbeat import Heartbeat, Interrupted
from workers.jobs.queue.pool import share_cores
from workers.jobs.queue.sweep import Sweeper
from workers.morphology import engine


@pytest.fixture
def smear(portal, examples):
    return portal.queue("morphology", *examples["morphology"])


@pytest.fixture
def scheduler(portal):
    watching = Sweeper(portal.lab.database, portal.lab.settings)
    watching.sweep()
    return watching


def lapse(portal, scheduler):
    portal.sql(
        "UPDATE parts SET lease_until = 0, renewed_at = renewed_at + 1 WHERE state = 'running'"
    )
    scheduler.sweep()


def count(portal, table):
    return portal.sql(f"SELECT count(*) FROM {table}")[0][0]


def test_a_job_stores_what_the_analysis_gives(portal, smear, examples):
    portal.worker.drain()
    paths, settings = examples["morphology"]
    expected = tables("morphology", *paths, **settings)["cells"]
    assert portal.sql("SELECT file, x, y FROM cells ORDER BY id") == [
        *expected[["file", "x", "y"]].itertuples(index=False, name=None)
    ]
    assert (portal.job(smear)["state"], portal.job(smear)["progress"]) == ("done", 1)
    [(model, version)] = portal.sql("SELECT model_sha256, version FROM jobs")
    assert (len(model), version) == (64, portal.job(smear)["summary"]["version"])
    assert len(set(portal.sql("SELECT sha256 FROM job_inputs"))) == 3


def test_workers_share_a_slide_and_finishing_waits_for_them(portal, examples):
    job = portal.queue("follicles", *examples["follicles"])
    plan = portal.worker.claim()
    assert portal.worker.claim() is None
    portal.worker.do(plan)
    with ThreadPoolExecutor(8) as pool:
        parts = [part for part in pool.map(lambda _: portal.worker.claim(), range(8)) if part]
    assert (len(parts), len({part.id for part in parts})) == (3, 3)
    seen = [portal.job(job)["progress"]]
    for part in sorted(parts, key=lambda part: -part.id):
        assert portal.worker.claim() is None
        portal.worker.do(part)
        seen.append(portal.job(job)["progress"])
    assert seen == sorted(set(seen))
    assert portal.job(job)["summary"] is None
    assert portal.get(f"jobs/{job}/results/follicles.csv").status_code == 409
    portal.worker.drain()
    sections = [
        line.split(",")[1] for line in portal.get(f"jobs/{job}/results/sections.csv").text.split()
    ]
    assert sections == ["section", "1", "2", "3"]


def test_a_worker_takes_only_its_own_queues(portal, smear):
    assert replace(portal.worker, queues=["slides", "videos"]).claim() is None
    assert replace(portal.worker, queues=["morphology"]).claim().job_id == smear


def test_a_worker_that_lost_its_lease_writes_nothing(portal, smear, scheduler):
    portal.worker.do(portal.worker.claim())
    slow = portal.worker.claim()
    scheduler.sweep()
    assert portal.worker.claim() is None, "a live lease must hold"
    lapse(portal, scheduler)
    assert not claims.renew(portal.lab.database, slow, 0.5, 10)
    portal.worker.do(slow)
    assert count(portal, "cells") == 0
    portal.worker.drain()
    rows = count(portal, "cells")
    portal.worker.do(slow)
    assert (portal.job(smear)["state"], count(portal, "cells")) == ("done", rows)


def test_only_the_input_that_kills_workers_fails(portal, smear, scheduler):
    portal.worker.do(portal.worker.claim())
    deaths = 0
    while part := portal.worker.claim():
        if any(name == "simulated-smear-2.jpg" for name, _ in part.pieces):
            deaths += 1
            lapse(portal, scheduler)
        else:
            portal.worker.do(part)
    job = portal.job(smear)
    assert (deaths, job["state"], job["summary"]["total"]) == (3, "failed", None)
    assert job["error"].startswith("simulated-smear-2.jpg: Its analysis stopped a worker 3 times.")
    assert len(portal.sql("SELECT DISTINCT file FROM cells")) == 2


def test_an_outage_or_a_clean_stop_costs_no_attempt(portal, smear):
    portal.worker.claim()
    portal.sql("UPDATE parts SET lease_until = 1, renewed_at = 1 WHERE state = 'running'")
    Sweeper(portal.lab.database, portal.lab.settings).sweep()
    replace(portal.worker, stopping=lambda: True).do(portal.worker.claim())
    assert portal.sql("SELECT DISTINCT state, attempts FROM parts") == [("queued", 0)]


def test_the_heartbeat_keeps_the_lease_and_hears_a_cancel(portal, smear):
    part = portal.worker.claim()
    with Heartbeat(portal.lab.database, portal.lab.settings, part, lambda: False) as heartbeat:
        heartbeat.progress(0.5)
        until(lambda: portal.sql("SELECT max(lease_until) FROM parts")[0][0] > part.lease_until)
        assert portal.job(smear)["progress"] == 0.05
        portal.post(f"jobs/{smear}/cancel")
        with pytest.raises(Interrupted):
            until(lambda: heartbeat.progress(0.6))


def test_cancelling_leaves_no_rows(portal, examples):
    job = portal.queue("follicles", *examples["follicles"])
    for _ in range(2):
        portal.worker.do(portal.worker.claim())
    running = portal.worker.claim()
    assert count(portal, "follicles") > 0
    assert portal.post(f"jobs/{job}/cancel")["state"] == "cancelled"
    portal.worker.do(running)
    portal.worker.drain()
    assert (portal.job(job)["state"], count(portal, "follicles")) == ("cancelled", 0)


def test_cancelling_a_finished_job_changes_nothing(portal, smear):
    portal.worker.drain()
    assert portal.post(f"jobs/{smear}/cancel")["state"] == "done"
    assert count(portal, "cells") > 0


@pytest.mark.parametrize("content", [b"", b"not an image"])
def test_a_bad_file_fails_its_own_job(portal, examples, tmp_path, content):
    jobs = {}
    for kind, ([good, *_], settings) in examples.items():
        (bad := tmp_path / f"bad{good.suffix}").write_bytes(content)
        jobs[bad.name] = portal.queue(kind, [bad], settings)
    sound = portal.queue("morphology", *examples["morphology"])
    portal.worker.drain()
    for name, job in jobs.items():
        assert portal.job(job)["state"] == "failed"
        assert portal.job(job)["error"].startswith(f"{name}: The file is ")
        assert name in portal.api.get(f"/jobs/{job}").text
    assert portal.job(sound)["state"] == "done"


def test_a_retry_does_only_what_failed(portal, examples, tmp_path):
    (first, second, third), settings = examples["morphology"]
    (tmp_path / second.name).write_bytes(b"broken")
    failed = portal.queue("morphology", [first, tmp_path / second.name, third], settings)
    portal.worker.drain()
    portal.api.delete("/api/v1/files/2")
    portal.put(1, second.name, second.read_bytes())
    again = portal.post(f"jobs/{failed}/retry")["id"]
    part = portal.worker.claim()
    assert [name for name, _ in part.pieces] == [second.name]
    portal.worker.do(part)
    whole = portal.post("jobs", sample_id=1, kind="morphology", parameters=settings)["id"]
    portal.worker.drain()
    assert portal.job(again)["summary"]["total"] == portal.job(whole)["summary"]["total"]
    assert portal.job(again)["state"] == "done"
    assert portal.api.post(f"/api/v1/jobs/{again}/retry").status_code == 409


def test_a_slide_that_breaks_in_its_last_section_leaves_no_rows(portal, examples):
    job = portal.queue("follicles", *examples["follicles"])
    for _ in range(3):
        portal.worker.do(portal.worker.claim())
    assert count(portal, "follicles") > 0
    [stored] = portal.lab.disk.root.glob("files/*/*")
    stored.write_bytes(stored.read_bytes()[:1000])
    portal.worker.drain()
    assert (portal.job(job)["state"], count(portal, "follicles")) == ("failed", 0)


def test_a_fault_in_the_program_fails_the_job_and_not_the_worker(portal, smear, monkeypatch):
    monkeypatch.setattr(engine, "run_batch", lambda *_: 1 / 0)
    portal.worker.drain()
    assert "ZeroDivisionError" in portal.job(smear)["error"]


@pytest.mark.parametrize("cores", [1, 2, 6, 64])
@pytest.mark.parametrize("wanted", [None, 1, 100])
def test_processes_times_threads_fit_the_cores(cores, wanted):
    processes, threads = share_cores(cores, wanted)
    assert 1 <= processes * threads <= cores
