"""Renew a running part's lease each second, and end the process if the part stops progressing."""

import logging
import os
import time
from collections.abc import Callable
from threading import Event, Thread
from typing import Self

from sqlalchemy.exc import SQLAlchemyError

from workers.jobs.queue import claims
from workers.settings import Settings
from workers.store.database import Database
from workers.store.tables import Part

log = logging.getLogger(__name__)


class Interrupted(BaseException):
    """The part must stop. Like KeyboardInterrupt, this passes through `except Exception`."""


class Heartbeat:
    def __init__(
        self, database: Database, settings: Settings, part: Part, stopping: Callable[[], bool]
    ) -> None:
        self._database, self._settings, self._part = database, settings, part
        self._stopping = stopping
        self._share, self._progressed_at = 0.0, time.monotonic()
        self._lost, self._ended = False, Event()

    def __enter__(self) -> Self:
        Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def progress(self, done: float) -> None:
        if self._lost or self._stopping():
            raise Interrupted
        self._share, self._progressed_at = done, time.monotonic()

    def _beat(self) -> None:
        while not self._ended.wait(1):
            if time.monotonic() - self._progressed_at > self._settings.stall_seconds:
                # A call that hangs in a library cannot be interrupted. Celery starts a new process.
                log.error("Part %d has stalled; ending its process", self._part.id)
                os._exit(1)
            try:
                lease_s = self._settings.lease_seconds
                self._lost = not claims.renew(self._database, self._part, self._share, lease_s)
            except SQLAlchemyError as error:
                log.warning("The lease could not be renewed: %s", error)
