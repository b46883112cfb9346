"""Kill real processes in the middle of a job. It must still end with the right rows."""

import os
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import select, text

from tests.support.program import Server, gametrics, same_results
from tests.support.waiting import until
from workers.follicles.simulation.simulator import on_one_slide, simulate
from workers.formats.slide_conversion import write_slide
from workers.jobs.queue.broker import celery_app, wake
from workers.store.database import Database
from workers.store.tables import Job, Part

pytestmark = pytest.mark.faults
OPTIONS = ["--species=mouse", "--out"]


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    """Eight sections that take some seconds, and the results that they should give."""
    folder = tmp_path_factory.mktemp("slide")
    section = simulate(np.random.default_rng(0), (2200, 2200), 0.75, 18, True, 0.1).image
    image = on_one_slide([np.rot90(section, turns) for turns in range(8)], 2)
    write_slide(image, folder / "slide.tif", 0.75)
    gametrics("follicles", folder / "slide.tif", *OPTIONS, folder / "out", check=True)
    return folder / "slide.tif"


class Run:
    """A job with two sections done and another begun, whose worker is held still."""

    def __init__(self, server, slide, out):
        self.server, self.slide, self.out = server, slide, out
        self.database = Database(server.settings.database)
        self.client = subprocess.Popen(server.submit("follicles", slide, *OPTIONS, out))
        until(lambda: len(self.parts("done")) >= 2)
        self.held = until(self._hold)
        self.done = {part.id: part.renewed_at for part in self.parts("done")}

    def _hold(self):
        with self.database.write() as session:  # a frozen writer would hold the locks that it has
            session.execute(select(Job.id).with_for_update())
            running = select(Part).where(Part.step == "run", Part.state == "running")
            if part := session.scalars(running.with_for_update()).first():
                self.worker = int(part.worker.rpartition(":")[2])
                assert self.worker in self.server.processes()
                os.kill(self.worker, signal.SIGSTOP)
                return part.id
        return None

    def let_go(self):
        os.kill(self.worker, signal.SIGCONT)

    def parts(self, state):
        with self.database.read() as session:
            return session.scalars(
                select(Part).where(Part.step == "run", Part.state == state)
            ).all()

    def part(self):
        with self.database.read() as session:
            return session.get(Part, self.held)

    def ends_right(self):
        assert self.client.wait(60) == 0
        same_results(self.out, self.slide.with_name("out"))
        assert self.done.items() <= {p.id: p.renewed_at for p in self.parts("done")}.items()
        with self.database.read() as session:
            stored = session.scalar(text("SELECT count(*) FROM follicles"))
        assert stored == len((self.out / "follicles.csv").read_text().splitlines()) - 1


@pytest.fixture
def run(settings, slide, tmp_path):
    with Server(settings) as server:
        server.add_user()
        running = Run(server, slide, tmp_path / "out")
        yield running
        running.client.kill()
        running.client.wait()


def test_a_worker_is_killed(run):
    os.kill(run.worker, signal.SIGKILL)
    run.ends_right()
    assert run.part().attempts == 1


def test_a_worker_freezes_and_wakes_after_another_took_over(run):
    until(lambda: run.part().attempts == 1)
    run.let_go()
    run.ends_right()


def test_everything_is_killed_and_the_broker_loses_all(run):
    run.server.kill()
    (run.server.settings.data / "broker.db").unlink(missing_ok=True)
    run.server.start()
    run.ends_right()
    assert run.part().attempts == 0


def test_ctrl_c_stops_every_process_and_hands_the_work_back(run):
    os.killpg(run.server.process.pid, signal.SIGINT)
    run.let_go()
    assert run.server.process.wait(30) == 0
    assert until(lambda: not run.server.processes(), 5)
    assert run.parts("running") == []
    assert {part.attempts for part in run.parts("queued")} == {0}
    assert "Traceback" not in run.server.log.read_text()
    run.server.start()
    run.ends_right()


def test_the_three_services_are_restarted(run):
    for pid in set(run.server.processes()) - {run.server.process.pid}:
        os.kill(pid, signal.SIGKILL)
    run.ends_right()


def test_no_process_outlives_a_killed_supervisor(run):
    run.let_go()
    run.server.process.kill()
    assert until(lambda: not run.server.processes(), 30)


def test_messages_are_delivered_twice(run):
    wake(celery_app(run.server.settings), {"slides": 20})
    run.let_go()
    run.ends_right()


@pytest.mark.parametrize("settings", ["default"], indirect=True)
def test_sqlite_is_unreachable_for_longer_than_a_lease_and_its_broker_is_emptied(run):
    with closing(sqlite3.connect(run.server.settings.data / "gametrics.db", timeout=30)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        run.let_go()
        with closing(sqlite3.connect(run.server.settings.data / "broker.db", timeout=30)) as broker:
            broker.executescript("DELETE FROM kombu_message")
        time.sleep(run.server.settings.lease_seconds + 1)
    run.ends_right()


@pytest.mark.parametrize("settings", ["redis+postgresql"], indirect=True)
def test_redis_and_postgresql_restart(run, redis, postgres):
    redis.kill()
    postgres.kill()
    run.let_go()
    try:
        until(lambda: "could not be" in run.server.log.read_text())
    finally:
        postgres.start()
        redis.start()
    run.ends_right()
    again = run.server.submit("follicles", run.slide, *OPTIONS, run.out)
    assert subprocess.run(again, timeout=180).returncode == 0


def test_an_input_that_kills_its_worker_fails_alone(settings, slide, examples, tmp_path):
    [sound], _ = examples["follicles"]
    deadly, kills = shutil.copy(slide, tmp_path / "deadly.tif"), set()
    with Server(settings) as server:
        server.add_user()
        database, command = (
            Database(settings.database),
            server.submit("follicles", sound, deadly, *OPTIONS, tmp_path),
        )
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as client:
            while client.poll() is None:
                with database.write() as session:
                    running = select(Part).where(Part.state == "running").with_for_update()
                    for part in session.scalars(running).all():
                        if "deadly" in str(part.pieces) and part.token not in kills:
                            kills.add(part.token)
                            os.kill(int(part.worker.rpartition(":")[2]), signal.SIGKILL)
                time.sleep(0.02)
            assert "deadly.tif: Its analysis stopped a worker 3 times" in client.stderr.read()
    assert len(kills) == 3
    assert (tmp_path / "follicles.csv").read_text().count(sound.name) > 10
