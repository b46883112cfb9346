"""Keep a little disk space back, so that people can log in and delete when the disk is full.

Both write to the database, and SQLite needs room for its journal even to delete a row.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from flask import Flask, g, request

RESERVE_BYTES = 4 * 2**20
_LOGGING_IN_OR_OUT = ("account.log_in", "account.log_out")


def install(app: Flask, data: Path) -> None:
    """The space is taken back after each request, so that workers do not use it up."""
    reserve = data / "reserve"
    _fill(reserve)

    @app.before_request
    def lend() -> None:
        is_login = request.method == "POST" and request.endpoint in _LOGGING_IN_OR_OUT
        g.may_use_reserve = is_login or request.method == "DELETE"
        if g.may_use_reserve and shutil.disk_usage(data).free < RESERVE_BYTES:
            reserve.unlink(missing_ok=True)

    @app.teardown_request
    def take_back(_: BaseException | None) -> None:
        if g.get("may_use_reserve"):
            _fill(reserve)


def _fill(reserve: Path) -> None:
    """As far as there is room. Random bytes take up space even where the disk compresses."""
    with suppress(OSError), reserve.open("ab", buffering=0) as file:
        file.write(os.urandom(max(RESERVE_BYTES - file.tell(), 0)))
