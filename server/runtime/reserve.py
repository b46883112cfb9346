"""Reserve a little disk space in a file, so that users can log in and delete on a full disk.

Both write to the database, and SQLite needs room for its journal even to delete a row.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

RESERVE_BYTES = 4 * 2**20
OPENING_BYTES = 2**18
"""The free space that SQLite needs to open its database when the server starts."""


def release(data: Path, needed_bytes: int = RESERVE_BYTES) -> None:
    """If less than `needed_bytes` is free, shrink the reserve file by that many bytes."""
    if shutil.disk_usage(data).free < needed_bytes:
        with suppress(FileNotFoundError):
            reserve = data / "reserve"
            os.truncate(reserve, max(reserve.stat().st_size - needed_bytes, 0))


def refill(data: Path, spare_bytes: int = 0) -> None:
    """Grow the reserve file, but leave `spare_bytes` free. Random bytes cannot be compressed."""
    with suppress(OSError), (data / "reserve").open("ab", buffering=0) as file:
        room = shutil.disk_usage(data).free - spare_bytes
        file.write(os.urandom(max(min(RESERVE_BYTES - file.tell(), room), 0)))
