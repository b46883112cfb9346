from base64 import b64encode

import numpy as np
import pytest

from tests.support.slides import write_mrxs


def begin(portal, sample, name, size):
    about = f"filename {b64encode(name.encode()).decode()}"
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


def test_a_file_is_never_overwritten(portal):
    sample = portal.sample()
    begin(portal, sample, "a/b.tif", 99)
    assert portal.put(sample, "a/b.tif", b"first").status_code == 201
    for name in ("a/b.tif", "A/B.TIF", "a", "a/b.tif/c"):
        assert portal.put(sample, name, b"second").status_code == 409
    assert stored(portal) == {"b.tif": b"first"}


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
