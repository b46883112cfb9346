import os
import shutil
import time
from base64 import b64encode
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest

from server.studies import uploads
from tests.support.slides import write_mrxs
from tracker.video import open_video
from workers.follicles.simulation.simulator import simulate
from workers.jobs.janitor import tidy


def begin(portal, sample, name, size, replace=False):
    about = f"filename {b64encode(name.encode()).decode()}" + ",replace dHJ1ZQ==" * replace
    headers = {"Upload-Length": str(size), "Upload-Metadata": about}
    return portal.api.post(f"/api/v1/samples/{sample}/files", headers=headers)


def append(portal, location, offset, content):
    headers = {"Upload-Offset": str(offset), "Content-Type": "application/offset+octet-stream"}
    return portal.api.patch(location, headers=headers, data=content)


def stored(portal):
    files = (portal.lab.disk.root / "files").rglob("*")
    return {file.name: file.read_bytes() for file in files if file.is_file()}


def test_an_upload_resumes_where_it_stopped(portal):
    sample = portal.sample()
    location = begin(portal, sample, "vidéo 1.MP4", 10).location
    assert append(portal, location, 0, b"0123").headers["Upload-Offset"] == "4"
    assert append(portal, location, 2, b"2345").status_code == 409
    assert append(portal, location, 4, b"too many bytes").status_code == 413
    assert portal.api.head(location).headers["Upload-Offset"] == "4"
    early = portal.api.post("/api/v1/jobs", json={"sample_id": sample, "kind": "motility"})
    assert "not fully uploaded" in early.json["error"]
    assert stored(portal) == {}
    assert append(portal, location, 4, b"456789").status_code == 204
    assert stored(portal) == {"vidéo 1.MP4": b"0123456789"}


def test_a_browser_may_send_more_than_a_form_holds(portal):
    sample, content = portal.sample(), bytes(2**24 + 1)
    portal.api = portal.browser()
    assert portal.put(sample, "whole.bin", content).status_code == 400
    portal.api.environ_base["HTTP_X_CSRFTOKEN"] = portal.csrf(portal.api)
    location = begin(portal, sample, "resumed.bin", len(content)).location
    assert append(portal, location, 0, content).status_code == 204
    as_form = {"data": content, "content_type": "application/x-www-form-urlencoded"}
    assert portal.api.put(f"/api/v1/samples/{sample}/files/whole.bin", **as_form).status_code == 201
    assert stored(portal) == {"resumed.bin": content, "whole.bin": content}


def test_a_sound_file_is_replaced_only_on_request(portal):
    sample = portal.sample()
    begin(portal, sample, "a/b.bin", 99)
    assert portal.put(sample, "a/b.bin", b"first").status_code == 201
    for name in ("a/b.bin", "A/B.BIN", "a", "a/b.bin/c"):
        for content in (b"other", b"longer"):
            assert portal.put(sample, name, content).status_code == 409
    assert portal.put(sample, "a/b.bin", b"first").status_code == 201
    assert (stored(portal), portal.sql("SELECT name FROM files")) == (
        {"b.bin": b"first"},
        [("a/b.bin",)],
    )

    location = begin(portal, sample, "A/B.bin", 6, replace=True).location
    append(portal, location, 0, b"sec")
    assert stored(portal) == {"b.bin": b"first"}, "it stays until the new one is whole"
    append(portal, location, 3, b"ond")
    assert stored(portal) == {"b.bin": b"second"}


@pytest.mark.parametrize("packed", [False, True], ids=["folder", "zip"])
def test_a_repaired_slide_replaces_the_damaged_one(portal, tmp_path, packed):
    sample = portal.sample(species="mouse")

    def upload(seed, cut=False):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        image = simulate(np.random.default_rng(seed), (512, 512), 0.75, 18).image
        write_mrxs(image, folder / "s.mrxs", 0.75)
        if cut:
            os.truncate(folder / "s" / "Data0000.dat", 1000)
        files = {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*.*"))}
        if packed:
            files = {"s.zip": Path(shutil.make_archive(str(folder), "zip", folder))}
        return {
            portal.put(sample, name, path.read_bytes()).status_code for name, path in files.items()
        }

    def analysed():
        job = portal.post("jobs", sample_id=sample, kind="follicles")["id"]
        portal.worker.drain()
        return portal.job(job)

    upload(1, cut=True)
    assert analysed()["state"] == "failed"
    assert upload(2) == {201}, "it was scanned again, so every file differs"
    [file] = portal.get(f"samples/{sample}/files").json["files"]
    job = analysed()
    assert (file["problem"], job["state"]) == (None, "done")
    assert (upload(2), 409 in upload(3)) == ({201}, True)
    assert portal.job(job["id"])["standing"] == "latest"
    assert (
        portal.get(f"jobs/{job['id']}/inputs/{job['inputs'][0]['id']}/picture").status_code == 200
    )


def test_replacing_or_removing_one_frame_touches_its_video(portal, examples, tmp_path):
    [video], settings = examples["motility"]
    sample, frames = portal.sample(), {}
    for frame in islice(open_video(video), 20):
        frames[f"clip/{frame.index}.png"] = cv2.imencode(".png", frame.image)[1].tobytes()
        portal.put(sample, *[*frames.items()][-1])
    portal.post("jobs", sample_id=sample, kind="motility", parameters=settings | {"fps": 60})
    portal.worker.drain()
    assert portal.api.delete("/api/v1/files/5").status_code == 409
    portal.put(sample, "clip/5.png?replace=true", frames["clip/6.png"])
    assert portal.job(1)["standing"] == "outdated"
    assert portal.get("jobs/1/inputs/1/picture").status_code == 409
    again = portal.post("jobs/1/retry")["id"]
    portal.worker.drain()
    assert portal.table(portal.job(again), "videos.csv")["frames"].tolist() == [20]


def test_a_name_cannot_lead_out_of_the_sample(portal):
    sample = portal.sample()
    for name in ("../x", "/x", "a/../../x", "a\0b", "a" * 300, "a//b"):
        assert begin(portal, sample, name, 0).status_code == 422
    assert stored(portal) == {}


def test_an_upload_that_cannot_fit_is_refused_at_once(portal):
    assert begin(portal, portal.sample(), "huge.tif", 10**30).status_code == 413


def test_an_mrxs_slide_with_its_folder_is_one_file(portal, tmp_path):
    slide = write_mrxs(np.zeros((9, 9, 3), np.uint8), tmp_path / "s_1.mrxs", 0.25)
    sample = portal.sample(slide)
    for file in slide.with_suffix("").iterdir():
        portal.put(sample, f"s_1/{file.name}", file.read_bytes())
    portal.put(sample, "sx1/other.tif", b"x")
    first, _ = portal.get(f"samples/{sample}/files").json["files"]
    assert (first["name"], first["size"]) == (
        "s_1.mrxs",
        sum(map(len, stored(portal).values())) - 1,
    )
    assert portal.api.delete(f"/api/v1/files/{first['id']}").status_code == 204
    assert stored(portal) == {"other.tif": b"x"}


def test_a_file_stays_while_a_result_needs_it(portal, examples, tmp_path):
    (bad := tmp_path / "bad.jpg").write_text("bad")
    paths, settings = examples["morphology"]
    job = portal.queue("morphology", [paths[0], bad], settings)
    assert portal.api.delete("/api/v1/files/2").status_code == 409
    portal.worker.drain()
    assert portal.api.delete("/api/v1/files/1").status_code == 409
    assert portal.api.delete("/api/v1/files/2").status_code == 204
    assert portal.api.get(f"/jobs/{job}").status_code == 200


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"parameters": {"mpp": -1}}, "mpp"),
        ({"parameters": {"mpp": "1,000"}}, "could mean"),
        ({"parameters": {"colour": 1}}, "colour"),
        ({"parameters": {"model": "/some/file"}}, "choose normality or head-shape"),
        ({"kind": "follicles", "parameters": {"species": "cat"}}, "is human, not cat"),
        ({"files": []}, "no photographs"),
        ({"kind": "other"}, "kind"),
        ({"files": [{"id": 1}, {"id": 1}]}, "named twice"),
        ({"files": [{"id": 2}]}, "not one of this sample's"),
    ],
)
def test_a_job_that_cannot_run_is_refused(portal, change, cause):
    for sample in (portal.sample(), portal.sample()):
        portal.put(sample, "cell.png", b"x")
    answer = portal.api.post("/api/v1/jobs", json={"sample_id": 1, "kind": "morphology"} | change)
    assert answer.status_code == 422
    assert cause in answer.json["error"]


def test_a_file_is_checked_when_it_arrives(portal, examples):
    sample = portal.sample()
    for [path, *_], _ in examples.values():
        content = path.read_bytes()
        assert portal.put(sample, path.name, content).json["problem"] is None
        cut = portal.put(sample, f"cut{path.suffix}", content[: len(content) // 2])
        assert "cut short" in cut.json["problem"]
    assert "cut short" in portal.api.get(f"/samples/{sample}").text
    tonight = {"sample_id": sample, "kind": "motility", "tonight": True}
    assert portal.api.post("/api/v1/jobs", json=tonight).json["error"].startswith("cut.")


def test_an_mrxs_slide_is_checked_as_its_files_arrive(portal, tmp_path):
    image = np.random.default_rng(0).integers(0, 255, (600, 600, 3), np.uint8)
    slide = write_mrxs(image, tmp_path / "s.mrxs", 0.25)
    for cut in (0, 100):
        sample, problems = portal.sample(slide), []
        for file in sorted(slide.with_suffix("").iterdir(), reverse=True):
            end = -cut if cut and file.name.startswith("Data") else None
            portal.put(sample, f"s/{file.name}", file.read_bytes()[:end])
            problems.append(portal.get(f"samples/{sample}/files").json["files"][0]["problem"])
        assert "lacks" in problems[0]
        assert "is cut short" in problems[-1] if cut else problems[-1] is None


def test_a_full_disk_damages_nothing(portal, monkeypatch):
    sample = portal.sample()
    location = begin(portal, sample, "a.bin", 10).location
    append(portal, location, 0, b"01234")
    with monkeypatch.context() as patch:
        patch.setattr(uploads, "SPARE_BYTES", shutil.disk_usage(portal.lab.disk.root).total)
        refused = append(portal, location, 5, b"56789")
        assert (refused.status_code, "disk is full" in refused.json["error"]) == (507, True)
        assert begin(portal, sample, "b.bin", 10).status_code == 413
    assert append(portal, location, 5, b"56789").status_code == 204
    assert stored(portal) == {"a.bin": b"0123456789"}


def test_abandoned_uploads_expire(portal):
    sample, later = portal.sample(), time.time() + 8 * 86400
    portal.put(sample, "whole.bin", b"x")
    for name in ("left.bin", "slow.bin"):
        append(portal, begin(portal, sample, name, 10).location, 0, b"01234")
    os.utime(portal.lab.disk.root / "uploads" / "3", (later, later))
    tidy(portal.lab.database, portal.lab.settings, later)
    assert portal.sql("SELECT name FROM files ORDER BY id") == [("whole.bin",), ("slow.bin",)]
    assert [path.name for path in portal.lab.disk.root.glob("uploads/*")] == ["3"]


def test_deleting_a_sample_frees_its_space_even_while_it_is_analysed(portal, examples):
    portal.queue("morphology", *examples["morphology"])
    portal.worker.drain()
    portal.post("jobs", sample_id=1, kind="morphology")
    begin(portal, 1, "unfinished.png", 10)
    running = portal.worker.claim()
    assert portal.api.delete("/api/v1/samples/1").status_code == 204
    portal.worker.do(running)
    assert list(portal.lab.disk.root.glob("*/*")) == []
    assert all(portal.sql(f"SELECT * FROM {name}") == [] for name in ("cells", "jobs", "files"))
