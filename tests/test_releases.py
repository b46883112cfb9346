"""What each released version stored opens whole. That version's own code writes the data."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from server.app import create_app
from workers.catalogue import QUEUES
from workers.jobs.overnight.batches import Watcher
from workers.jobs.queue.worker import Worker

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[1]
RELEASES = {"0.1.0": "78f6bf5", "0.2.0": "e9cb0e9", "0.3.0": "9c490d2"}


def written_by(version, settings, folder):
    packed = subprocess.run(["git", "archive", RELEASES[version]], cwd=ROOT, capture_output=True)
    if packed.returncode:
        pytest.skip("This copy of the project lacks its git history")
    (code := folder / "code").mkdir()
    subprocess.run(["tar", "-x"], input=packed.stdout, cwd=code, check=True)
    environment = os.environ | settings.as_environment() | {"PYTHONPATH": str(code)}
    script = [sys.executable, "-P", ROOT / "tests/support/old_lab.py", folder]
    return json.loads(subprocess.check_output(script, cwd=code, env=environment))


@pytest.mark.parametrize(
    ("version", "settings"),
    [*((version, "default") for version in RELEASES), ("0.3.0", "redis+postgresql")],
    indirect=["settings"],
)
def test_a_released_versions_data_opens_whole(version, settings, tmp_path):
    old = written_by(version, settings, tmp_path)
    app = create_app(settings)
    api, lab = app.test_client(), app.extensions["lab"]
    api.environ_base["HTTP_AUTHORIZATION"] = old["token"]

    def get(address):
        answer = api.get(address if address.startswith("/") else f"/api/v1/{address}")
        assert answer.status_code == 200, address
        return answer

    for job in old["jobs"]:
        assert job["summary"]["version"] == version
        now = get(f"jobs/{job['id']}").json
        # Corrected counts may move, as they now allow for every review.
        for key, value in job["summary"]["total"].items():
            assert now["summary"]["total"][key] == value or key.endswith("_corrected")
        assert now["summary"]["checked"] == job["summary"].get("checked", "unchecked")
        fitted = [note for note in job["summary"]["notes"] if "model was fitted" in note]
        assert set(fitted) <= set(now["summary"]["notes"])
        get(f"/jobs/{job['id']}")
        for name in job["summary"]["outputs"]:
            get(f"jobs/{job['id']}/results/{name}?predicted=true")
        for name in now["summary"]["outputs"]:
            get(f"jobs/{job['id']}/results/{name}")
        for used in now["inputs"] if job["sample_id"] else []:
            get(f"jobs/{job['id']}/inputs/{used['id']}/marks")
    standings = [get(f"jobs/{key}").json["standing"] for key in (1, 3, 4, 5)]
    assert standings == ["latest", "replaced", "latest", "outdated"]
    assert [get(f"samples/{key}").json["treatment_group"] for key in (1, 2)] == ["treated"] * 2
    assert get("studies/1/comparison?kind=motility").json["samples"][0]["sample"] == "Sperm"

    again = {"sample_id": 2, "kind": "follicles", "parameters": {"model": "job-2"}}
    key = api.post("/api/v1/jobs", json=again).json["id"]
    Worker(lab.database, settings, QUEUES).drain()
    [new], [stored] = (get(f"jobs/{each}").json["summary"]["models"] for each in (key, 4))
    assert new["sha256"] == stored["sha256"]
    if version != "0.1.0":
        assert get("checks/1").json["applies_to"] == ["A"]
        assert get("jobs/1").json["summary"]["checked"] == "sample-checked"
        before = get("studies/2/comparison").json["samples"]
        (tmp_path / "scanner/M1").rename(tmp_path / "scanner/M9")
        watcher = Watcher(lab.database, settings)
        for seconds in (0, 121):
            watcher.look(time.time() + seconds)
        after = get("studies/2/comparison").json
        assert [row["sample"] for row in before] == ["M1", "Renamed"]
        assert after["samples"] == [before[0] | {"sample": "M9"}, before[1]]
        assert after["left_out"] == [], "the deleted sample stays deleted"
    lab.database.engine.dispose()
