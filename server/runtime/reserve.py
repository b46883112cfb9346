"""Keep a little disk space back, so that people can log in and delete when the disk is full.

Both write to the database, and SQLite needs room for its journal even to delete a row.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

RESERVE_BYTES = 4 * 2**20
OPENING_BYTES = 2**18
"""Enough for SQLite to open its database, and for the server to start."""


def release(data: Path, needed_bytes: int = RESERVE_BYTES) -> None:
    """If less than this much is free, give up as much of the reserve."""
    if shutil.disk_usage(data).free < needed_bytes:
        with suppress(FileNotFoundError):
            reserve = data / "reserve"
            os.truncate(reserve, max(reserve.stat().st_size - needed_bytes, 0))


def refill(data: Path, spare_bytes: int = 0) -> None:
    """As far as that leaves `spare_bytes` free. Random bytes fill a disk that compresses, too."""
    with suppress(OSError), (data / "reserve").open("ab", buffering=0) as file:
        room = shutil.disk_usage(data).free - spare_bytes
        file.write(os.urandom(max(min(RESERVE_BYTES - file.tell(), room), 0)))
