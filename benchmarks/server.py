"""The server under load, a very large upload, and two workers against one."""

import hashlib
import re
import socket
import time
from base64 import b64encode
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np

from benchmarks.follicles import MPP, section
from benchmarks.measuring import run_parts, timed
from benchmarks.serving import Served, finished, new_sample, running, serving
from workers.catalogue import ANALYSES
from workers.follicles.simulation.simulator import on_one_slide
from workers.formats.slide_conversion import write_slide
from workers.vision import model_files
from workers.vision.detector import detect

USERS, JOBS_EACH, STREAMS = 20, 10, 200


def load(folder: Path) -> None:
    """20 users upload, follow and pan slides while their 200 jobs drain."""
    examples = {kind: each.write_example(folder) for kind, each in ANALYSES.items()}
    times: dict[str, list[float]] = defaultdict(list)

    def start(api: httpx.Client, kind: str) -> int:
        paths, settings = examples[kind]
        seconds, sample = timed(lambda: new_sample(api, str(settings["species"]), *paths))
        times["sample with upload"].append(seconds)
        job = {"sample_id": sample["id"], "kind": kind, "parameters": settings}
        return int(api.post("jobs", json=job).json()["id"])

    with serving(folder) as server, ExitStack() as stack:
        shown = finished(first := server.client(), start(first, "follicles"))
        tiles = f"jobs/{shown['id']}/inputs/{shown['inputs'][0]['id']}/tiles/0"
        for _ in range(STREAMS):  # opened, and then never read
            stream = stack.enter_context(_connect(server))
            stream.sendall(_request(server, "GET", f"progress?jobs={shown['id']}"))

        def act(user: int) -> list[str]:
            api, kinds = server.client(), [*ANALYSES]
            jobs = [start(api, kinds[(user + n) % 3]) for n in range(JOBS_EACH)]
            asked = {"progress": f"progress?jobs={','.join(map(str, jobs))}"}
            asked |= {"tile": f"{tiles}/{user % 2}/0", "page": f"{server.url}/jobs/{shown['id']}"}
            while re.search("queued|running", api.get(asked["progress"]).text):
                for name, address in asked.items():
                    times[name].append(api.get(address).elapsed.total_seconds())
                time.sleep(2)
            return [finished(api, job)["state"] for job in jobs]

        with ThreadPoolExecutor(USERS) as pool:
            seconds, states = timed(
                lambda: Counter(s for own in pool.map(act, range(USERS)) for s in own)
            )
        print(f"{dict(states)} in {seconds:.0f} s, with no failed request")
        print(f"Lines in the server's log: {len(server.log.read_text().splitlines())}")
        print(server.log.read_text()[:2000], end="")
        for name, own in times.items():
            middle, slow = 1000 * np.percentile(own, (50, 95))
            print(
                f"{name}: {len(own)} times, median {middle:.0f} ms, 95th percentile {slow:.0f} ms"
            )


def upload(folder: Path) -> None:
    """5 GB by tus, with the connection cut twice."""
    block, size = np.random.default_rng(0).bytes(10**6 + 7), 5 * 10**9

    def content(start: int, end: int) -> bytes:
        return (block + block)[start % len(block) :][: min(end - start, 10**6)]

    with serving(folder, "web") as server:
        api, begun = server.client(), time.perf_counter()
        about = {
            "Upload-Length": str(size),
            "Upload-Metadata": f"filename {b64encode(b'a.bin').decode()}",
        }
        made = api.post(f"samples/{new_sample(api, 'mouse')['id']}/files", headers=about)
        address, held = made.headers["Location"].removeprefix("/api/v1/"), 0
        for cut in (1_700_000_123, 3_900_000_001, size):
            headers = {"Upload-Offset": held, "Content-Length": size - held}
            with _connect(server) as connection:
                connection.sendall(_request(server, "PATCH", address, **headers))
                for start in range(held, cut, 10**6):
                    connection.sendall(content(start, cut))
                if cut == size:
                    connection.recv(1000)
            time.sleep(1)
            held = int(api.head(address).headers["Upload-Offset"])
            print(f"Cut at {cut:,}; the server holds {held:,}")
        seconds, sent = time.perf_counter() - begun - 3, hashlib.sha256()
        for start in range(0, size, 10**6):
            sent.update(content(start, size))
        with next(folder.glob("data/files/*/a.bin")).open("rb") as file:
            same = hashlib.file_digest(file, "sha256").digest() == sent.digest()
        pid = server.process.pid
        [worker] = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{worker}/status").read_text())[0]
        print(f"{seconds:.0f} s; the checksums match: {same}; peak {int(peak) / 1024:.0f} MB")


def scaling(folder: Path) -> None:
    """One slide of 20 sections, on one one-core worker and on two."""
    image = section(0, 2150).image
    write_slide(on_one_slide([np.rot90(image, n) for n in range(20)], 4), folder / "s.tif", MPP)
    with serving(folder, "web") as server, ExitStack() as stack:
        api, seconds = server.client(), []
        job = {"sample_id": new_sample(api, "mouse", folder / "s.tif")["id"], "kind": "follicles"}
        stack.enter_context(running("scheduler", log=server.log))
        for count in (1, 2):
            stack.enter_context(running("worker", log=server.log, GAMETRICS_THREADS="1"))
            while api.get("status").json()["queues"][0]["pools"] < count:
                time.sleep(0.2)
            runs = (
                timed(lambda: finished(api, api.post("jobs", json=job).json()["id"], 0.25))
                for _ in range(2)
            )
            seconds.append(min(taken for taken, _ in runs))
        print(f"{seconds[0]:.1f} s and {seconds[1]:.1f} s: {seconds[0] / seconds[1]:.2f}×")
    model, tile = (
        model_files.load(model_files.shipped("follicles"), "follicles"),
        image[:1536, :1536],
    )

    def network(threads: int) -> float:
        with ThreadPoolExecutor(threads) as pool:
            return timed(
                lambda: list(
                    pool.map(lambda _: detect(model, tile, reduced_precision=True), range(30))
                )
            )[0]

    alone, both = (min(network(threads) for _ in range(2)) for threads in (1, 2))
    print(f"The network alone, on this machine's second core: {alone / both:.2f}×")


def _connect(server: Served) -> socket.socket:
    return socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])))


def _request(server: Served, method: str, address: str, **headers: object) -> bytes:
    headers |= {"Host": "localhost", "Authorization": f"Bearer {server.token}"}
    headers["Content-Type"] = "application/offset+octet-stream"
    lines = [f"{method} /api/v1/{address} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode()


if __name__ == "__main__":
    run_parts(load, upload, scaling)
