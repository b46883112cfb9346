"""What the player asks of the server, for a recording with two million points."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measuring import run_parts, timed
from benchmarks.serving import finished, new_sample, serving
from workers.motility.simulation.simulator import swimming_paths

_WAVES, _CELLS = 166, 100


def store_recording(folder: Path) -> None:
    """Job 1 gets imported tracks of 100 cells, which give way to 100 others every two seconds."""
    wave = swimming_paths(np.random.default_rng(79), ["progressive"] * _CELLS)
    waves = (
        wave.assign(track=wave["track"] + _CELLS * n, time_s=wave["time_s"] + 2 * n)
        for n in range(_WAVES)
    )
    pd.concat(waves).to_csv(folder / "tracks.csv", index=False)
    with serving(folder) as server:
        api = server.client()
        sample = new_sample(api, "mouse", folder / "tracks.csv")
        api.post("jobs", json={"sample_id": sample["id"], "kind": "motility"})
        finished(api, 1)


def _peak_mb(pid: int) -> float:
    """The most memory that a process, or any that it started, has held."""
    process = Path("/proc", str(pid))
    own = int(re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())[0]) / 1024
    children = (process / "task" / str(pid) / "children").read_text().split()
    return max([own, *(_peak_mb(int(child)) for child in children)])


def time_requests(folder: Path) -> None:
    with serving(folder, "web") as server, ThreadPoolExecutor(2) as pool:
        api, shown = server.client(), "jobs/1/inputs/1"

        def report(title: str, *addresses: str) -> Any:
            seconds, answers = timed(lambda: list(pool.map(api.get, addresses)))
            print(f"{title}: {seconds:.2f} s, {_peak_mb(server.process.pid):.0f} MB", flush=True)
            return answers[0]

        def frames(first: int) -> str:
            return f"{shown}/tracks?first={first}&last={first + 360}"

        report("Start", "jobs/1")
        report("360 frames", frames(0))
        report("360 frames, twice at once", frames(9000), frames(18000))
        report("One track", f"{shown}/track?track=8000")
        [mark, *_] = report("Marks", f"{shown}/marks").json()["marks"]
        review = dict(zip(("x", "y", "frame"), mark["about"]["at"], strict=True))
        review |= {"input_id": 1, "size": 4, "value": "exclude"}
        api.post("jobs/1/reviews", json={"reviews": [review]})
        report("Figures after a review", "jobs/1")
        report("360 frames after a review", frames(0))
        for name in ("tracks.csv", "points.csv"):
            report(f"{name} after a review", f"jobs/1/results/{name}")


def playback(folder: Path) -> None:
    """Seconds for each request, and the web process's peak memory until then. Linux only."""
    store_recording(folder)
    (again := folder / "again").mkdir()
    (folder / "data").rename(again / "data")  # `serving` adds a user with its folder's name
    time_requests(again)


if __name__ == "__main__":
    run_parts(playback)
