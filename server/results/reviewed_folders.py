"""Results folders with reviews applied, which any number of threads and processes may share.

Every request that uses one of a job's folders holds a shared lock on a file beside them. Outdated
folders are deleted only under the exclusive lock, so never while one is about to be sent.
"""

import fcntl
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import IO

from flask import Response, after_this_request

from workers import __version__
from workers.store.disk import discard

_WRITING = Lock()
"""One at a time, as writing a folder can take much memory."""


def reviewed_folder(original: Path, state: str, write: Callable[[Path], None]) -> Path:
    """The folder for this state of a result. If there is none yet, `write` fills a new one."""
    digest = hashlib.sha256(f"{__version__} {state}".encode()).hexdigest()
    wanted = original.with_name(f"reviewed-{digest[:16]}")
    lock = original.with_name("reviewed.lock").open("a+b")

    @after_this_request
    def release(response: Response) -> Response:
        lock.close()  # the response has opened its file, which it can then read even if deleted
        return response

    _discard_others(wanted, lock)
    fcntl.flock(lock, fcntl.LOCK_SH)
    if not wanted.exists():
        _write_once(wanted, write)
    os.utime(wanted)  # the janitor deletes folders that have long been idle
    return wanted


def _discard_others(wanted: Path, lock: IO[bytes]) -> None:
    """While another request holds the lock, they are left for a later one."""
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for outdated in set(wanted.parent.glob("reviewed-*")) - {wanted}:
            discard(outdated)


def _write_once(wanted: Path, write: Callable[[Path], None]) -> None:
    with _WRITING:
        if wanted.exists():
            return
        with TemporaryDirectory(dir=wanted.parent) as scratch:
            (partial := Path(scratch, "results")).mkdir()
            write(partial)
            with suppress(OSError):  # another web process was first
                partial.rename(wanted)
