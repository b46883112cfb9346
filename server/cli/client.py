"""The HTTP client that `gametrics submit` uses to upload files, run a job and get its results."""

import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import httpx

from workers.core.errors import InputError
from workers.core.progress import Progress

_RETRY_FOR_S = 600
"""For how many seconds a request is retried, once the server has answered an earlier one."""
_CHUNK_BYTES = 2**23
_RETRY_STATUSES = (408, 423, 502, 503, 504)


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
        mine = self._send("GET", "studies", params={"name": study, "mine": True}).json()["studies"]
        record = mine[0] if mine else self._send("POST", "studies", json={"name": study}).json()
        sample = {"name": name, "species": species, "subject": subject, "treatment_group": group}
        return int(self._send("POST", f"studies/{record['id']}/samples", json=sample).json()["id"])

    def upload(
        self, sample_id: int, inputs: Mapping[str, Sequence[Path]], progress: Progress
    ) -> dict[str, int]:
        """Send the files of each input, and return the id of each input's first file."""
        all_paths = [path for paths in inputs.values() for path in paths]
        is_flat = len({path.name.casefold() for path in all_paths}) == len(all_paths) == len(inputs)
        first_names: dict[str, str] = {}
        files: dict[str, Path] = {}
        for number, (name, paths) in enumerate(inputs.items(), 1):
            folder = "" if is_flat else f"{number}/"
            named = {folder + path.relative_to(paths[0].parent).as_posix(): path for path in paths}
            first_names[name] = next(iter(named))
            files |= named
        sent, total = dict.fromkeys(files, 0), sum(path.stat().st_size for path in files.values())

        def send(name: str) -> int:
            size = files[name].stat().st_size
            encoded = b64encode(name.encode(errors="backslashreplace")).decode()
            headers = {"Upload-Length": str(size), "Upload-Metadata": f"filename {encoded}"}
            created = self._send("POST", f"samples/{sample_id}/files", repeat=True, headers=headers)
            file_id = int(created.headers["Location"].rpartition("/")[2])
            with files[name].open("rb") as file:
                while sent[name] < size:
                    file.seek(sent[name])
                    if not (chunk := file.read(min(_CHUNK_BYTES, size - sent[name]))):
                        raise InputError(f"{file.name}: It shrank while it was sent. Try again.")
                    sent[name] = self._append(file_id, sent[name], chunk)
                    progress(sum(sent.values()) / total)
            return file_id

        with ThreadPoolExecutor(3) as pool:
            ids = dict(zip(files, pool.map(send, files), strict=True))
        return {name: ids[first_names[name]] for name in inputs}

    def start(
        self,
        sample_id: int,
        kind: str,
        action: str,
        parameters: Mapping[str, Any],
        files: Mapping[str, int],
        **options: object,
    ) -> Any:
        inputs = [{"id": file_id, "name": name} for name, file_id in files.items()]
        job = {"sample_id": sample_id, "kind": kind, "action": action, "parameters": parameters}
        return self._send("POST", "jobs", json={**job, "files": inputs, **options}).json()

    def wait(self, job_id: int, progress: Progress) -> Any:
        pause_s = 0.05
        while not (job := self._send("GET", f"jobs/{job_id}").json())["finished_at"]:
            progress(job["progress"])
            time.sleep(pause_s := min(pause_s * 1.05, 2))
        return job

    def download(self, job: Any, out: Path) -> None:
        """Save a job's output files in `out`. None is written until all have arrived."""
        address = f"jobs/{job['id']}/results"
        files = {
            name: self._send("GET", f"{address}/{name}").content
            for name in job["summary"]["outputs"]
        }
        for name, content in files.items():
            (out / Path(name).name).write_bytes(content)

    def _append(self, file_id: int, offset: int, chunk: bytes) -> int:
        address = f"files/{file_id}"
        headers = {"Upload-Offset": str(offset), "Content-Type": "application/offset+octet-stream"}
        reply = self._send("PATCH", address, repeat=True, allow=409, headers=headers, content=chunk)
        if reply.status_code == 409:  # part of the chunk arrived before the connection broke
            reply = self._send("GET", address)
        return int(reply.headers["Upload-Offset"])

    def _send(
        self, method: str, address: str, repeat: bool = False, allow: int = 0, **options: Any
    ) -> httpx.Response:
        """Send with retries. If it may have arrived, only a GET or a `repeat` is sent again."""
        deadline = time.monotonic() + _RETRY_FOR_S * self._has_answered
        while True:
            try:
                reply = self._http.request(method, address, **options)
            except httpx.TransportError as error:
                cause, arrived = str(error), not isinstance(error, httpx.ConnectError)
            else:
                if reply.status_code not in _RETRY_STATUSES:
                    return self._validated(reply, allow)
                cause, arrived = reply.reason_phrase, reply.status_code != 503
            if time.monotonic() > deadline or (arrived and not repeat and method != "GET"):
                raise InputError(
                    f"{self._url}: The server did not answer ({cause.rstrip('.')}). "
                    "Check the address, and that it is running."
                )
            time.sleep(0.5)

    def _validated(self, reply: httpx.Response, allow: int) -> httpx.Response:
        is_json = reply.headers.get("Content-Type") == "application/json"
        if reply.status_code == allow or (reply.is_success and (is_json or self._has_answered)):
            self._has_answered = True
            return reply
        cause = reply.json().get("error") if is_json else None
        fallback = f"This is not Gametrics's address (HTTP {reply.status_code}). Check --url."
        raise InputError(f"{self._url}: {cause or fallback}")
