"""Kill real processes in the middle of a job. It must still end with the right rows."""

import os
import signal
import subprocess

import numpy as np
import pytest
from sqlalchemy import select

from tests.support.program import Server, gametrics, same_results
from tests.support.waiting import until
from workers.motility.simulator import Chamber, write_video
from workers.store.database import Database
from workers.store.tables import Part

pytestmark = pytest.mark.faults
OPTIONS = ["--species=human", "--mpp=0.5", "--out"]


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """A video that takes some seconds, and the results that it should give."""
    folder = tmp_path_factory.mktemp("film")
    chamber = Chamber(np.random.default_rng(0), (640, 480), 0.5, 20)
    frames = [chamber.frame(index / 60) for index in range(20)]
    write_video((frames + frames[::-1]) * 24, folder / "film.mp4", 60)
    gametrics("motility", folder / "film.mp4", *OPTIONS, folder / "out", check=True)
    return folder / "film.mp4"


class Run:
    def __init__(self, server, film, out):
        self.server, self.film, self.out = server, film, out
        self.database = Database(server.settings.database)
        self.client = subprocess.Popen(server.submit("motility", film, *OPTIONS, out))
        self.worker = int(until(lambda: self.part().worker).rpartition(":")[2])
        assert self.worker in server.processes()

    def part(self):
        with self.database.read() as session:
            return session.scalar(select(Part).where(Part.step == "run")) or Part()

    def ends_right(self):
        assert self.client.wait(180) == 0
        same_results(self.out, self.film.with_name("out"))


@pytest.fixture
def run(settings, film, tmp_path):
    with Server(settings) as server:
        server.add_user()
        running = Run(server, film, tmp_path / "out")
        yield running
        running.client.kill()
        running.client.wait()


def test_a_worker_is_killed(run):
    os.kill(run.worker, signal.SIGKILL)
    run.ends_right()
    assert run.part().attempts == 1


def test_a_worker_freezes_and_wakes_after_another_took_over(run):
    with run.database.write():  # a frozen writer would hold SQLite's one lock
        os.kill(run.worker, signal.SIGSTOP)
    until(lambda: run.part().attempts == 1)
    os.kill(run.worker, signal.SIGCONT)
    run.ends_right()


def test_everything_is_killed_and_the_broker_loses_all(run):
    run.server.kill()
    (run.server.settings.data / "broker.db").unlink(missing_ok=True)
    run.server.start()
    run.ends_right()
    assert run.part().attempts == 0


def test_ctrl_c_stops_every_process_and_hands_the_work_back(run):
    os.killpg(run.server.process.pid, signal.SIGINT)
    assert run.server.process.wait(30) == 0
    assert until(lambda: not run.server.processes(), 5)
    assert (run.part().state, run.part().attempts) == ("queued", 0)
    assert "Traceback" not in run.server.log.read_text()
    run.server.start()
    run.ends_right()


def test_the_three_services_are_restarted(run):
    for pid in set(run.server.processes()) - {run.server.process.pid}:
        os.kill(pid, signal.SIGKILL)
    run.ends_right()


def test_no_process_outlives_a_killed_supervisor(run):
    run.server.process.kill()
    assert until(lambda: not run.server.processes(), 30)


@pytest.mark.parametrize("settings", ["redis+postgresql"], indirect=True)
def test_redis_and_postgresql_restart(run, redis, postgres):
    redis.kill()
    postgres.kill()
    try:
        until(lambda: "could not be" in run.server.log.read_text())
    finally:
        postgres.start()
        redis.start()
    run.ends_right()
    again = run.server.submit("motility", run.film, *OPTIONS, run.out)
    assert subprocess.run(again, timeout=180).returncode == 0
