"""Overnight batches. The watcher is given the time, so that nights pass at once."""

import email
import email.policy
import os
import shutil
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from aiosmtpd.controller import Controller

from tests.support.program import PASSWORD, Server, gametrics
from tests.support.services import free_port
from tests.support.waiting import until
from workers import nights
from workers.jobs import morning
from workers.jobs.batches import Watcher, open_windows

ALL_DAY, PARIS = "00:00-00:00", ZoneInfo("Europe/Paris")


class Night:
    def __init__(self, portal, folder, examples):
        self.portal, self.folder, self.now = portal, folder, time.time()
        [self.slide], self.settings = examples["follicles"]
        folder.mkdir()
        portal.allow(folder)
        portal.post("studies", name="Nights")

    def schedule(self, night=ALL_DAY):
        wanted = {"kind": "follicles", "parameters": self.settings, "night": night}
        self.portal.post("studies/1/schedules", folder=str(self.folder), **wanted)

    def copy(self, name):
        """Each copy differs a little, as two slides would."""
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(self.slide.read_bytes() + name.encode())

    def passes(self, meanwhile=lambda: None):
        """With a new watcher, as after a restart. Returns the slides that were analysed."""
        lab, planned = self.portal.lab, []
        watcher = Watcher(lab.database, lab.settings)
        watcher.look(self.now)
        meanwhile()
        watcher.look(self.now + 121)
        open_windows(lab.database, lab.settings, self.now + 121)
        while part := self.portal.worker.claim():
            planned += [name for name, _ in part.pieces if part.step == "plan"]
            self.portal.worker.do(part)
        return planned

    @property
    def notes(self):
        return self.portal.get("studies/1/schedules").json["schedules"][0]["notes"]


@pytest.fixture
def night(portal, tmp_path, examples):
    return Night(portal, tmp_path / "scanner", examples)


def test_each_slide_is_analysed_once_and_never_changed(night, portal):
    night.schedule()
    night.copy("Ovary 1/a.tif")
    (night.folder / "bad.tif").write_text("broken")
    assert sorted(night.passes()) == ["Ovary 1/a.tif", "bad.tif"]
    os.utime(night.folder / "Ovary 1/a.tif", (0, 0))
    assert night.passes() == []

    night.copy("Ovary 1/b.tif")
    night.copy("bad.tif")
    assert sorted(night.passes()) == ["Ovary 1/b.tif", "bad.tif"]
    rows = [line.split(",") for line in portal.get("morning.csv").text.splitlines()]
    table = [dict(zip(rows[0], row, strict=False)) for row in rows[1:]]
    assert sorted((row["sample"], row["state"]) for row in table) == [
        *[("Ovary 1", "done")] * 2,
        ("bad", "done"),
        ("bad", "failed"),
    ]
    one, both = (int(row["follicles"]) for row in table if row["sample"] == "Ovary 1")
    assert both == 2 * one > 0
    assert "not a readable slide" in portal.api.get("/morning").text

    before = {path: path.stat().st_mtime_ns for path in night.folder.rglob("*")}
    for sample in (1, 2):
        assert portal.api.delete(f"/api/v1/samples/{sample}").status_code == 204
    assert night.passes() == []
    assert {path: path.stat().st_mtime_ns for path in night.folder.rglob("*")} == before


def test_a_slide_that_is_being_copied_waits(night):
    night.schedule()
    night.copy("whole.tif")
    (night.folder / "slow.tif").write_bytes(night.slide.read_bytes()[:5000])
    assert night.passes(lambda: night.copy("slow.tif")) == ["whole.tif"]
    assert night.notes == ["slow.tif: It waits until it has stopped changing."]
    assert night.passes() == ["slow.tif"]


def test_a_sample_sheet_sets_up_the_study(night, portal):
    night.schedule()
    for name in ("x.tif", "box/y.tif", "unlisted.tif"):
        night.copy(name)
    lines = [
        "Ageing",
        "File;Sample;Animal;Group;Slide order",
        "X;L;M1;old;2",
        "y.tif;l;;;1",
        "z.tif;R;M2;young;1",
    ]
    (night.folder / "Samples.csv").write_text("\n".join(lines), "utf-16")
    assert night.passes() == ["box/y.tif", "x.tif"]
    assert portal.sql("SELECT subject, treatment_group FROM samples") == [("M1", "old")]
    assert sorted(note.split(":")[0] for note in night.notes) == ["unlisted.tif", "z.tif"]
    (night.folder / "Samples.csv").write_text("\n".join([*lines, "x.tif;R;M2;young;2"]))
    assert (night.passes(), "repeats a file" in night.notes[0]) == ([], True)


def test_nothing_outside_an_allowed_folder_is_read(night, portal, tmp_path):
    (night.folder / "away").symlink_to(night.slide.parent)
    (night.folder / "link.tif").symlink_to(night.slide)
    for folder in (tmp_path, night.folder / "..", night.folder / "away", "scanner"):
        wanted = {"folder": str(folder), "kind": "follicles", "parameters": night.settings}
        assert (
            "not under" in portal.api.post("/api/v1/studies/1/schedules", json=wanted).json["error"]
        )
    assert portal.admin.post("/api/v1/roots", json={"path": str(tmp_path)}).status_code == 422
    night.schedule()
    assert (night.passes(), "not a plain file" in night.notes[0]) == ([], True)
    night.copy("a.tif")
    portal.admin.delete("/api/v1/roots/1")
    assert (night.passes(), "not under" in night.notes[0]) == ([], True)


def test_batch_work_keeps_to_its_window_and_lets_uploads_go_first(night, portal, examples):
    hour = datetime.now(portal.lab.settings.time_zone).hour
    night.schedule(f"{(hour + 3) % 24}-{(hour + 6) % 24}")
    night.copy("a.tif")
    (night.folder / "bad.tif").write_text("broken")
    assert (night.passes(), [note[:8] for note in night.notes]) == ([], ["bad.tif:"])
    (night.folder / "bad.tif").unlink()

    night.now += 4 * 3600
    lab, watcher = portal.lab, Watcher(portal.lab.database, portal.lab.settings)
    for seconds in (0, 121):
        watcher.look(night.now + seconds)
    assert portal.worker.claim() is None
    open_windows(lab.database, lab.settings, night.now)
    for _ in range(2):
        portal.worker.do(portal.worker.claim())
    upload = portal.queue("morphology", *examples["morphology"])
    part = portal.worker.claim()
    assert part.job_id == upload
    portal.worker.do(part)
    portal.sql("UPDATE jobs SET open_until = 0")  # the window closes
    portal.worker.drain()
    assert [portal.job(job)["state"] for job in (1, upload)] == ["running", "done"]
    night.now += 24 * 3600
    assert (night.passes(), portal.job(1)["state"]) == ([], "done")
    assert portal.sql("SELECT count(*) FROM sections") == [(3,)]


def test_the_morning_mail_is_sent_once(night, portal):
    night.schedule()
    night.copy("=Ovary/a.tif")
    night.passes()
    portal.sql("UPDATE schedules SET email = 'ada@lab.example'")
    mails = []

    class Inbox:
        async def handle_DATA(self, _server, _session, envelope):
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    (server := Controller(Inbox(), "127.0.0.1", free_port())).start()
    settings = portal.lab.settings.model_copy(
        update={"smtp_url": f"smtp://127.0.0.1:{server.port}"}
    )
    for days in (0, 1, 1, 2):
        morning.send_reports(portal.lab.database, settings, night.now + days * 86400)
    server.stop()
    [mail] = mails
    assert (mail["To"], mail["Subject"][-27:]) == ("ada@lab.example", "1 done, 0 failed, 0 waiting")
    assert ",'=Ovary," in next(mail.iter_attachments()).get_content()


@pytest.mark.parametrize(
    ("window", "now", "hours"),
    [
        ("22:00-06:00", "2027-03-28 04:00", 7),
        ("22:00-06:00", "2027-10-31 04:00", 9),
        ("02:30-03:00", "2027-03-28 03:45", 0.5),
        ("08:00-08:00", "2027-06-01 07:59", 24),
    ],
)
def test_windows_follow_the_wall_clock(window, now, hours):
    now = datetime.fromisoformat(now).replace(tzinfo=PARIS).timestamp()
    opened, closes = nights.latest(window, now, PARIS)
    assert opened <= now < closes == opened + hours * 3600


@pytest.mark.faults
def test_beat_drives_a_schedule_in_a_real_server(settings, examples, tmp_path):
    [slide], parameters = examples["follicles"]
    (folder := tmp_path / "scanner").mkdir()
    with Server(settings.model_copy(update={"settle_seconds": 1, "night": ALL_DAY})) as server:
        gametrics(
            "user",
            "add",
            "root",
            "--admin",
            "--password-stdin",
            input=PASSWORD,
            env=server.environment,
        )
        server.log_in("root")
        server.api.post("roots", json={"path": str(folder)})
        server.api.post("studies", json={"name": "Nights"})
        wanted = {"folder": str(folder), "kind": "follicles", "parameters": parameters}
        server.api.post("studies/1/schedules", json=wanted).raise_for_status()
        shutil.copy(slide, folder)
        until(lambda: ",done," in server.api.get("morning.csv").text)
        assert server.api.get("status").json()["problems"] == []
        assert gametrics("doctor", env=server.environment).returncode == 0
