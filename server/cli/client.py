"""The side of the API that `gametrics submit` speaks."""

import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import httpx

from workers.core.errors import InputError
from workers.core.progress import Progress

_PATIENCE_S = 600
"""How long a server that has answered before may stay away."""
_CHUNK_BYTES = 2**23
_TRY_AGAIN = (408, 423, 502, 503, 504)


class Client:
    def __init__(self, url: str, token: str) -> None:
        self._url, self._has_answered = url, False
        if not token.isascii():
            raise InputError("The token is not valid. Copy it again.")
        try:
            self._http = httpx.Client(
                base_url=f"{url.rstrip('/')}/api/v1",
                headers={"Authorization": f"Bearer {token.strip()}", "Tus-Resumable": "1.0.0"},
                timeout=httpx.Timeout(120, connect=10),
            )
        except httpx.InvalidURL as error:
            raise InputError(f"{url}: The address is not valid ({error}). Check --url.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def add_sample(self, study: str, name: str, species: str, subject: str, group: str) -> int:
        known = self._send("GET", "studies", params={"name": study, "mine": True}).json()["studies"]
        found = known[0] if known else self._send("POST", "studies", json={"name": study}).json()
        sample = {"name": name, "species": species, "subject": subject, "treatment_group": group}
        return int(self._send("POST", f"studies/{found['id']}/samples", json=sample).json()["id"])

    def upload(
        self, sample_id: int, inputs: Mapping[str, Sequence[Path]], show: Progress
    ) -> dict[str, int]:
        """Send the files of each input, and return the id of each input's first file."""
        every = [path for paths in inputs.values() for path in paths]
        is_flat = len({path.name.casefold() for path in every}) == len(every) == len(inputs)
        stored: dict[str, str] = {}
        wanted: dict[str, Path] = {}
        for number, (name, paths) in enumerate(inputs.items(), 1):
            folder = "" if is_flat else f"{number}/"
            own = {folder + path.relative_to(paths[0].parent).as_posix(): path for path in paths}
            stored[name] = next(iter(own))
            wanted |= own
        sent, total = dict.fromkeys(wanted, 0), sum(path.stat().st_size for path in wanted.values())

        def send(name: str) -> int:
            size = wanted[name].stat().st_size
            encoded = b64encode(name.encode(errors="backslashreplace")).decode()
            about = {"Upload-Length": str(size), "Upload-Metadata": f"filename {encoded}"}
            begun = self._send("POST", f"samples/{sample_id}/files", repeat=True, headers=about)
            file_id = int(begun.headers["Location"].rpartition("/")[2])
            with wanted[name].open("rb") as file:
                while sent[name] < size:
                    file.seek(sent[name])
                    if not (chunk := file.read(min(_CHUNK_BYTES, size - sent[name]))):
                        raise InputError(f"{file.name}: It shrank while it was sent. Try again.")
                    sent[name] = self._append(file_id, sent[name], chunk)
                    show(sum(sent.values()) / total)
            return file_id

        with ThreadPoolExecutor(3) as pool:
            ids = dict(zip(wanted, pool.map(send, wanted), strict=True))
        return {name: ids[stored[name]] for name in inputs}

    def start(
        self,
        sample_id: int,
        kind: str,
        action: str,
        parameters: Mapping[str, Any],
        files: Mapping[str, int],
        **options: object,
    ) -> Any:
        chosen = [{"id": key, "name": name} for name, key in files.items()]
        job = {
            "sample_id": sample_id,
            "kind": kind,
            "action": action,
            "parameters": parameters,
            "files": chosen,
            **options,
        }
        return self._send("POST", "jobs", json=job).json()

    def wait(self, job_id: int, show: Progress) -> Any:
        pause_s = 0.05
        while not (job := self._send("GET", f"jobs/{job_id}").json())["finished_at"]:
            show(job["progress"])
            time.sleep(pause_s := min(pause_s * 1.05, 2))
        return job

    def download(self, job: Any, out: Path) -> None:
        """Nothing is written until everything has arrived."""
        address = f"jobs/{job['id']}/results"
        files = {
            name: self._send("GET", f"{address}/{name}").content
            for name in job["summary"]["outputs"]
        }
        for name, content in files.items():
            (out / Path(name).name).write_bytes(content)

    def _append(self, file_id: int, offset: int, chunk: bytes) -> int:
        address = f"files/{file_id}"
        about = {"Upload-Offset": str(offset), "Content-Type": "application/offset+octet-stream"}
        answer = self._send("PATCH", address, repeat=True, allow=409, headers=about, content=chunk)
        if answer.status_code == 409:  # some of it arrived before the connection broke
            answer = self._send("GET", address)
        return int(answer.headers["Upload-Offset"])

    def _send(
        self, method: str, address: str, repeat: bool = False, allow: int = 0, **options: Any
    ) -> httpx.Response:
        """A request that may have arrived is sent again only if it reads, or if `repeat`."""
        deadline = time.monotonic() + _PATIENCE_S * self._has_answered
        while True:
            try:
                answer = self._http.request(method, address, **options)
            except httpx.TransportError as error:
                cause, arrived = str(error), not isinstance(error, httpx.ConnectError)
            else:
                if answer.status_code not in _TRY_AGAIN:
                    return self._checked(answer, allow)
                cause, arrived = answer.reason_phrase, answer.status_code != 503
            if time.monotonic() > deadline or (arrived and not repeat and method != "GET"):
                raise InputError(
                    f"{self._url}: The server did not answer ({cause.rstrip('.')}). "
                    "Check the address, and that it is running."
                )
            time.sleep(0.5)

    def _checked(self, answer: httpx.Response, allow: int) -> httpx.Response:
        is_json = answer.headers.get("Content-Type") == "application/json"
        if answer.status_code == allow or (answer.is_success and (is_json or self._has_answered)):
            self._has_answered = True
            return answer
        cause = answer.json().get("error") if is_json else None
        other = f"This is not Gametrics's address (HTTP {answer.status_code}). Check --url."
        raise InputError(f"{self._url}: {cause or other}")
