"""A script that uses a released Gametrics as a lab would, and prints what it answered.

It runs with that release's code and test helpers, so it may use only what they offered.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from workers.follicles.simulator import simulate
from workers.motility.simulator import swimming_paths

from tests.support.portal import Portal
from tests.support.slides import write_tiff
from workers import __version__
from workers.settings import Settings


def use(portal, folder):
    def ovary(seed, path):
        side = 1536 if seed == 1 else 512  # large enough that a check leaves some of it unseen
        simulated = simulate(np.random.default_rng(seed), (side, side), 0.75, 18)
        path.parent.mkdir(parents=True, exist_ok=True)
        return write_tiff(simulated.image, path, 0.75).read_bytes(), simulated.follicles[:, :2]

    def sample(name, group):
        about = {"name": name, "species": "mouse", "treatment_group": group}
        return portal.post("studies/1/samples", **about)["id"]

    def run(**job):
        key = portal.post("jobs", **{"kind": "follicles"} | job)["id"]
        portal.worker.drain()
        return portal.job(key)

    portal.post("studies", name="Uploads")
    for seed, (name, group) in enumerate({"A": "treated", "B": "Treated"}.items(), 1):
        key, (content, clicks) = sample(name, group), ovary(seed, folder / "s.tif")
        portal.put(key, "s.tif", content)
        portal.put(key, "s.csv", pd.DataFrame(clicks, columns=[*"xy"]).to_csv())
    first = run(sample_id=1)
    trained = run(study_id=1, action="train", parameters={"effort": 0.01})
    for _ in range(2):
        run(sample_id=2, parameters={"model": f"job-{trained['id']}"})
    portal.put(key := sample("Grown", "control"), "1.tif", ovary(3, folder / "s.tif")[0])
    run(sample_id=key)
    portal.put(key, "2.tif", ovary(4, folder / "s.tif")[0])
    tracks = swimming_paths(np.random.default_rng(0), ["progressive"] * 10).to_csv()
    portal.put(key := sample("Sperm", "control"), "tracks.csv", tracks)
    run(sample_id=key, kind="motility")
    if __version__ == "0.1.0":  # it had no reviews and no schedules
        return
    from workers.jobs.batches import Watcher, open_windows

    ring = next(mark for mark in portal.marks(first) if not mark["tag"])
    portal.review(first, {"x": ring["x"], "y": ring["y"], "size": 24, "value": "none"})
    offered = portal.get("studies/1/comparison").json["series"]
    series = next(each["key"] for each in offered if "tuned" not in each["title"])
    check = portal.post(
        "studies/1/checks", group="treated", series=series, detections=20, fields=10
    )["id"]
    left = portal.get(f"checks/{check}/cards").json
    answers = [
        {n: card[n] for n in ("x", "y", "size")} | {"value": "primary"} for card in left["cards"]
    ]
    portal.review(first, *answers, *({"what": "region", "path": f["path"]} for f in left["fields"]))
    for name, kind in {"before": "progressive", "after": "hyperactivated"}.items():
        portal.put(4, f"{name}.csv", swimming_paths(np.random.default_rng(1), [kind] * 15).to_csv())
    fit = run(sample_id=4, kind="motility", parameters={"control": ["before.csv"]})
    applied = run(sample_id=4, kind="motility", parameters={"model": f"job-{fit['id']}"})
    x, y, frame = portal.marks(applied)[3]["about"]["at"]
    portal.review(applied, {"x": x, "y": y, "frame": frame, "size": 4, "value": "exclude"})
    for seed, name in enumerate(("M1/a.tif", "M1/b.tif", "M2/c.tif", "M3/d.tif"), 5):
        ovary(seed, folder / "scanner" / name)
    portal.allow(folder / "scanner")
    portal.post("studies", name="Nights")
    wanted = {"kind": "follicles", "parameters": {"species": "mouse"}, "night": "0-0"}
    portal.post("studies/2/schedules", folder=str(folder / "scanner"), **wanted)
    watcher = Watcher(portal.lab.database, portal.lab.settings)
    for seconds in (0, 121):
        watcher.look(time.time() + seconds)
    open_windows(portal.lab.database, portal.lab.settings, time.time())
    portal.worker.drain()
    portal.api.patch("/api/v1/samples/6", json={"name": "Renamed"})
    portal.api.delete("/api/v1/samples/7")


if __name__ == "__main__":
    old = Portal(Settings())
    use(old, Path(sys.argv[1]))
    jobs = [old.job(job["id"]) for job in old.get("jobs").json["jobs"]]
    print(json.dumps({"token": old.api.environ_base["HTTP_AUTHORIZATION"], "jobs": jobs}))
