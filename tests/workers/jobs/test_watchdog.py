"""A worker process ends itself when its part stops reporting progress, and only then."""

import subprocess
import sys

import pytest

from workers.jobs.queue.sweep import Sweeper

pytestmark = pytest.mark.parametrize("settings", ["default"], indirect=True)

# One part that lasts 1.2 times the stall limit by the watchdog's clock, which the script sets.
SLOW_WORKER = """
import sys
from types import SimpleNamespace

from tests.support.waiting import until
from workers.catalogue import QUEUES
from workers.jobs.queue import heartbeat
from workers.jobs.queue.steps import Work
from workers.jobs.queue.worker import Worker
from workers.settings import Settings
from workers.store.database import Database
from workers.store.tables import Part

settings = Settings()
worker = Worker(Database(settings.database), settings, QUEUES)
part, do = worker.claim(), Work.do
heartbeat.time = clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)


def renewed_at():
    with worker.database.read() as session:
        return session.get_one(Part, part.id).renewed_at


def do_slowly(work, progress):
    for _ in range(2):
        clock.now += 0.6 * settings.stall_seconds
        if sys.argv[1] == "reporting":
            progress(0)
    for _ in range(2):  # the watchdog runs between any two renewals
        before = renewed_at()
        until(lambda: renewed_at() > before)
    return do(work, progress)


Work.do = do_slowly
worker.do(part)
"""


@pytest.fixture
def job(portal, examples):
    [photograph, *_], settings = examples["morphology"]
    return portal.queue("morphology", [photograph], settings)


@pytest.fixture
def slow_worker(portal, pytestconfig):
    def run(behaviour):
        command = [sys.executable, "-c", SLOW_WORKER, behaviour]
        options = {"env": portal.lab.settings.as_environment(), "cwd": pytestconfig.rootpath}
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    return run


def test_a_stalled_part_ends_its_process_and_at_last_fails_its_input(portal, job, slow_worker):
    sweeper = Sweeper(portal.lab.database, portal.lab.settings)
    sweeper.sweep()
    for attempt in (1, 2, 3):
        ended = slow_worker("silent")
        assert (ended.returncode, "has stalled" in ended.stderr) == (1, True), ended.stderr
        # The lease lapses. Its last renewal is moved on, so that a long pause is no outage.
        portal.sql("UPDATE parts SET lease_until = 0, renewed_at = 1e12 WHERE state = 'running'")
        sweeper.sweep()
        assert portal.sql("SELECT state, attempts FROM parts WHERE step = 'plan'") == [
            ("queued" if attempt < 3 else "failed", attempt)
        ]
    portal.worker.drain()
    failed = portal.job(job)
    assert (failed["state"], failed["summary"]["total"]) == ("failed", None)
    assert failed["error"].startswith(
        "simulated-smear-1.jpg: Its analysis stopped a worker 3 times"
    )


def test_a_slow_part_that_reports_progress_is_left_alone(portal, job, slow_worker):
    ended = slow_worker("reporting")
    assert ended.returncode == 0, ended.stderr
    assert portal.sql("SELECT state, attempts FROM parts WHERE step = 'plan'") == [("done", 0)]
    portal.worker.drain()
    assert portal.job(job)["state"] == "done"
