import subprocess
import sys
from io import BytesIO

import numpy as np
from PIL import Image

from tests.support.slides import write_mrxs
from workers.follicles.simulation.simulator import simulate

HOSTILE = "=<b onclick='x'>\"é\""


def test_users_text_stays_text(portal, examples):
    sample = portal.sample(name=HOSTILE)
    portal.put(sample, f"{HOSTILE}.jpg", examples["morphology"][0][0].read_bytes())
    job = portal.post("jobs", sample_id=sample, kind="morphology")["id"]
    portal.worker.drain()
    report = f"/api/v1/jobs/{job}/results/report.html"
    portal.api.patch(f"/api/v1/samples/{sample}", json={"treatment_group": HOSTILE})
    pages = ["/", "/studies/1", f"/samples/{sample}", f"/jobs/{job}", report]
    pages += [f"/studies/1/{tab}" for tab in ("settings", "compare", "review", "models")]
    for page in (*pages, "/api/v1/studies/1/comparison?kind=morphology&format=html"):
        assert "=&lt;b onclick=&#39;x&#39;&gt;&#34;é" in portal.api.get(page).text
        assert "<b onclick" not in portal.api.get(page).text
    assert portal.get(f"jobs/{job}/results/cells.csv").text.splitlines()[1].startswith("\"'=<b")


def test_tiles_start_at_the_scanned_area(portal, tmp_path):
    image = simulate(np.random.default_rng(0), (1024, 768), 0.75, 18).image
    slide = write_mrxs(image, tmp_path / "s.mrxs", 0.75, skip=(5, 3))
    sample = portal.sample(slide, species="mouse")
    for file in slide.with_suffix("").iterdir():
        portal.put(sample, f"s/{file.name}", file.read_bytes())
    job = portal.post("jobs", sample_id=sample, kind="follicles")["id"]
    portal.worker.drain()
    tile = np.asarray(Image.open(BytesIO(portal.get(f"jobs/{job}/inputs/1/tiles/0/1/1").data)))
    assert np.abs(tile - image[512:, 512:].astype(int)).mean() < 8
    assert portal.get(f"jobs/{job}/inputs/1/tiles/0/2/0").status_code == 404
    assert portal.get(f"jobs/{job}/inputs/1/marks").json["view"]["x"] == 5 * 256


def test_lists_come_in_pages(portal):
    for name in "abc":
        portal.post("studies", name=name)
    first = portal.get("studies?limit=2").json["studies"]
    rest = portal.get(f"studies?before={first[-1]['id']}").json["studies"]
    assert [study["name"] for study in first + rest] == ["c", "b", "a"]
    assert portal.get("studies/" + "9" * 30).status_code == 404


WEB_PROCESS = """
import sys
from server.app import create_app
client = create_app().test_client()
client.environ_base["HTTP_AUTHORIZATION"] = sys.argv[1]
assert client.post("/api/v1/examples").status_code == 201
for path in sys.argv[2:]:
    assert client.get(path).status_code == 200, path
print(*sys.modules)
"""


def test_examples_run_and_the_web_process_loads_neither_torch_nor_trackpy(portal):
    study = portal.post("examples")["id"]
    portal.worker.drain()
    paths = ["/", f"/studies/{study}", "/account", "/api/v1/jobs/1/inputs/1/tiles/0/0/0"]
    for job in map(portal.job, (1, 2, 3)):
        assert job["state"] == "done"
        assert ">simulated<" in portal.api.get(f"/jobs/{job['id']}").text
        shown = f"/api/v1/jobs/{job['id']}/inputs/{job['inputs'][0]['id']}"
        paths += [f"/jobs/{job['id']}", f"/samples/{job['sample_id']}"]
        paths += [f"{shown}/{view}" for view in ("marks", "picture", "thumbnail")]
        mark = next(mark for mark in portal.marks(job) if mark["about"])
        value = {"follicles": "none", "motility": "exclude", "morphology": "abnormal"}[job["kind"]]
        portal.review(job, {"x": mark["x"], "y": mark["y"], "size": 9, "frame": 0, "value": value})
        paths += [f"/api/v1/jobs/{job['id']}/results/report.html"]
        paths += [f"/api/v1/studies/1/comparison?kind={job['kind']}&format=html"]
    paths += [f"/studies/{study}/{tab}" for tab in ("review", "compare", "models", "gallery")]
    paths += ["/api/v1/studies/1/cards", "/api/v1/jobs/2/inputs/2/video"]
    command = [sys.executable, "-c", WEB_PROCESS, portal.api.environ_base["HTTP_AUTHORIZATION"]]
    environment = portal.lab.settings.as_environment()
    loaded = subprocess.check_output([*command, *paths], env=environment, text=True).split()
    assert "flask" in loaded
    assert not {"torch", "trackpy"} & set(loaded)
