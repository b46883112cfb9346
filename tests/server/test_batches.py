"""Overnight batches. The watcher is given the time, so that nights pass at once."""

import email
import email.policy
import os
import shutil
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from aiosmtpd.controller import Controller

from tests.support.night import ALL_DAY, SETTINGS, count, slide
from tests.support.program import PASSWORD, Server, gametrics
from tests.support.services import free_port
from tests.support.waiting import until
from workers.core import time_window
from workers.jobs.overnight import morning
from workers.jobs.overnight.batches import Watcher, open_windows

PARIS = ZoneInfo("Europe/Paris")


def test_each_slide_is_analysed_once_and_never_changed(night, portal):
    night.schedule()
    night.scan("Ovary 1/a.tif", 1)
    (night.folder / "bad.tif").write_text("broken")
    assert sorted(night.passes()) == ["Ovary 1/a.tif", "bad.tif"]
    assert night.morning[["sample", "state"]].to_numpy().tolist() == [
        ["bad", "failed"],
        ["Ovary 1", "done"],
    ]
    assert "not a readable slide" in portal.api.get("/morning").text
    os.utime(night.folder / "Ovary 1/a.tif", (0, 0))
    assert night.passes() == []

    night.scan("Ovary 1/b.tif", 2)
    night.scan("bad.tif", 3)
    assert sorted(night.passes()) == ["Ovary 1/b.tif", "bad.tif"]
    assert night.morning[["sample", "state", "follicles"]].to_numpy().tolist() == [
        ["Ovary 1", "done", count(1, 2)],
        ["bad", "done", count(3)],
    ]

    before = {path: path.stat().st_mtime_ns for path in night.folder.rglob("*")}
    for sample in (1, 2):
        assert portal.api.delete(f"/api/v1/samples/{sample}").status_code == 204
    assert night.passes() == []
    assert {path: path.stat().st_mtime_ns for path in night.folder.rglob("*")} == before


def test_a_slide_that_is_being_copied_waits(night):
    night.schedule()
    night.scan("whole.tif", 1)
    (night.folder / "slow.tif").write_bytes(slide(2)[:5000])
    assert night.passes(lambda: night.scan("slow.tif", 2)) == ["whole.tif"]
    assert night.notes == ["slow.tif: It waits until it has stopped changing."]
    assert night.passes() == ["slow.tif"]


def test_a_sample_sheet_sets_up_the_study(night, portal):
    night.schedule()
    for number, name in enumerate(("x.tif", "box/y.tif", "unlisted.tif")):
        night.scan(name, number)
    lines = [
        "Ageing",
        "File;Sample;Animal;Group;Slide order",
        "X;L;M1;old;2",
        "y.tif;l;;;1",
        "z.tif;R;M2;young;1",
    ]
    (night.folder / "Samples.csv").write_text("\n".join(lines), "utf-16")
    assert night.passes() == ["z.tif", "box/y.tif", "x.tif"]
    described = portal.sql("SELECT subject, treatment_group FROM samples ORDER BY id")
    assert described == [("M1", "old"), ("M2", "young")]
    assert sorted(note.split(":")[0] for note in night.notes) == ["unlisted.tif", "z.tif"]
    (night.folder / "Samples.csv").write_text("\n".join([*lines, "x.tif;R;M2;young;2"]))
    assert (night.passes(), "repeats a file" in night.notes[0]) == ([], True)
    assert "repeats a file" in night.totals["l"]


def test_nothing_outside_an_allowed_folder_is_read(night, portal, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "slide.tif").write_bytes(slide(1))
    (night.folder / "away").symlink_to(outside)
    (night.folder / "link.tif").symlink_to(outside / "slide.tif")
    for folder in (tmp_path, night.folder / "..", night.folder / "away", "scanner"):
        wanted = {"folder": str(folder), "kind": "follicles", "parameters": SETTINGS}
        assert (
            "not under" in portal.api.post("/api/v1/studies/1/schedules", json=wanted).json["error"]
        )
    assert portal.admin.post("/api/v1/roots", json={"path": str(tmp_path)}).status_code == 422
    night.schedule()
    assert (night.passes(), "not a plain file" in night.notes[0]) == ([], True)
    night.scan("a.tif", 1)
    portal.admin.delete("/api/v1/roots/1")
    assert (night.passes(), "not under" in night.notes[0]) == ([], True)


def test_batch_work_keeps_to_its_window_and_lets_uploads_go_first(night, portal, examples):
    hour = datetime.now(portal.lab.settings.time_zone).hour
    night.schedule(f"{(hour + 3) % 24}-{(hour + 6) % 24}")
    shutil.copy(examples["follicles"][0][0], night.folder / "a.tif")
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
    night.scan("=Ovary/a.tif", 1)
    night.sheet("a.tif,=Ovary,,", "absent.tif,Z,,")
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
    for days in (0, 1, 1):
        morning.send_reports(portal.lab.database, settings, night.now + days * 86400)
    server.stop()
    [mail] = mails
    assert (mail["To"], mail["Subject"][-27:]) == ("ada@lab.example", "1 done, 1 failed, 0 waiting")
    assert mail["Date"].datetime.timestamp() == pytest.approx(night.now + 86400, abs=86401)
    assert mail["Message-ID"].endswith("@localhost>")
    assert mail.get_body().get_content().count("absent.tif") == 1
    _, failed, done = next(mail.iter_attachments()).get_content().splitlines()
    assert (",Z,,,failed," in failed, ",'=Ovary," in done) == (True, True)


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
    opened, closes = time_window.latest(window, now, PARIS)
    assert opened <= now < closes == opened + hours * 3600


@pytest.mark.faults
def test_beat_drives_a_schedule_in_a_real_server(settings, examples, tmp_path):
    [path], parameters = examples["follicles"]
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
        shutil.copy(path, folder)
        until(lambda: ",done," in server.api.get("morning.csv").text)
        assert server.api.get("status").json()["problems"] == []
        assert gametrics("doctor", env=server.environment).returncode == 0
