"""A server's processes, for the benchmarks that need one."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from playwright.sync_api import Page, sync_playwright

from benchmarks.measuring import GAMETRICS


@dataclass(frozen=True)
class Served:
    url: str
    token: str
    process: "subprocess.Popen[str]"
    log: Path

    @property
    def options(self) -> tuple[str, ...]:
        return "--url", self.url, "--token", self.token

    def client(self) -> httpx.Client:
        return httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=600,
            event_hooks={"response": [httpx.Response.raise_for_status]},
        )


@contextmanager
def running(*arguments: str, log: Path, **variables: str) -> "Iterator[subprocess.Popen[str]]":
    line, environment = [*GAMETRICS, *arguments], os.environ | variables
    with (
        log.open("a") as errors,
        subprocess.Popen(
            line, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment
        ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def serving(folder: Path, command: str = "serve") -> Iterator[Served]:
    """GAMETRICS_DATABASE_URL and GAMETRICS_BROKER_URL may name an empty database and a broker."""
    os.environ["GAMETRICS_DATA"], name = str(folder / "data"), folder.name
    adding = [*GAMETRICS, "user", "add", name, "--admin", "--password-stdin"]
    subprocess.run(adding, input=b"benchmark", check=True)
    token = subprocess.check_output([*GAMETRICS, "user", "token", name], text=True).strip()
    with running(command, "--port=0", log=folder / "log") as process:
        assert process.stdout
        url = re.findall(r"http://\S+", process.stdout.readline())[0]
        yield Served(url, token, process, folder / "log")


@contextmanager
def chromium(server: Served) -> Iterator[Page]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_extra_http_headers({"Authorization": f"Bearer {server.token}"})
        page.set_default_timeout(600_000)
        yield page


def new_sample(api: httpx.Client, species: str, *paths: Path, **about: Any) -> dict[str, Any]:
    study = about.pop("study", None) or api.post("studies", json={"name": "Benchmark"}).json()["id"]
    wanted = {"name": "Sample", "species": species, **about}
    sample: dict[str, Any] = api.post(f"studies/{study}/samples", json=wanted).json()
    for path in paths:
        with path.open("rb") as file:
            api.put(f"samples/{sample['id']}/files/{path.name}", content=file)
    return sample


def finished(api: httpx.Client, job_id: int, pause_s: float = 0.1) -> dict[str, Any]:
    while True:
        job: dict[str, Any] = api.get(f"jobs/{job_id}").json()
        if job["finished_at"]:
            return job
        time.sleep(pause_s)
