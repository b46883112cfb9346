import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.support.program import gametrics
from tests.support.slides import write_mrxs, write_tiff
from workers.follicles.simulation.simulator import simulate


@pytest.fixture
def study(portal, tmp_path):
    study = portal.post("studies", name="Labelled")["id"]
    for seed in (1, 2):
        ovary = simulate(np.random.default_rng(seed), (512, 512), 0.75, 18)
        sample = portal.post(f"studies/{study}/samples", name=f"Ovary {seed}", species="mouse")[
            "id"
        ]
        portal.put(sample, "s.tif", write_tiff(ovary.image, tmp_path / "s.tif", 0.75).read_bytes())
        portal.put(sample, "s.csv", pd.DataFrame(ovary.follicles[:, :2], columns=[*"xy"]).to_csv())
    return study


def train(portal, study, **parameters):
    request = {"study_id": study, "kind": "follicles", "action": "train", "parameters": parameters}
    return portal.post("jobs", **request)["id"]


def test_a_trained_model_serves_those_who_may_see_its_study(portal, study):
    job = train(portal, study, effort=0.01)
    portal.worker.drain()
    trained = portal.job(job)
    assert (trained["state"], trained["made_model"]) == ("done", True)
    assert "Scored on Ovary 2/s.tif" in portal.api.get(f"/jobs/{job}").text
    assert f"job-{job}" in portal.api.get("/samples/1").text
    request = {"kind": "follicles", "parameters": {"model": f"job-{job}"}}
    used = portal.post("jobs", sample_id=1, **request)["id"]
    portal.worker.drain()
    assert portal.job(used)["summary"]["models"] == trained["summary"]["models"][:1]

    portal.api.delete(f"/api/v1/jobs/{job}")
    assert (portal.lab.disk.root / "models" / f"job-{job}").exists(), "a result depends on it"
    job = train(portal, study, effort=0.01)
    portal.sql("UPDATE jobs SET made_model = true")
    request["parameters"]["model"] = f"job-{job}"
    portal.api = portal.user("bob")
    refused = portal.api.post("/api/v1/jobs", json={"sample_id": portal.sample(), **request})
    assert f"no model job-{job}" in refused.json["error"]


def test_a_host_trains_one_model_at_a_time(portal, study):
    for _ in range(2):
        train(portal, study)
    trainer = replace(portal.worker, queues=["training"])
    assert trainer.claim().step == "learn"
    assert trainer.claim() is None


def test_bad_labels_fail_the_job_by_name(portal, study):
    portal.put(2, "s.geojson", "{")
    job = train(portal, study)
    portal.worker.drain()
    assert portal.job(job)["error"].startswith("Ovary 2/s.geojson: The file is damaged")


def test_a_zipped_slide_counts_like_the_slide(portal, tmp_path):
    (folder := tmp_path / "scan").mkdir()
    write_mrxs(
        simulate(np.random.default_rng(1), (512, 512), 0.75, 18).image, folder / "s.mrxs", 0.75
    )
    shutil.make_archive(tmp_path / "s", "zip", folder)
    sample = portal.sample(tmp_path / "s.zip", species="mouse")
    assert "zip is damaged" in portal.put(sample, "bad.zip", b"bad").json["error"]
    [stored] = portal.get(f"samples/{sample}/files").json["files"]
    assert stored["name"] == "s.zip/s.mrxs"
    job = portal.post("jobs", sample_id=sample, kind="follicles")["id"]
    portal.worker.drain()
    gametrics("follicles", "s.zip", "--species=mouse", "--out=out", cwd=tmp_path, check=True)
    local = (tmp_path / "out/follicles.csv").read_text()
    assert local.count("s.zip,") > 5
    assert portal.get(f"jobs/{job}/results/follicles.csv").text == local.replace("s.zip", "s.mrxs")
