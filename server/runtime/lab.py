"""One lab's server: its settings, database, files and broker."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from sqlalchemy import select
from sqlalchemy.exc import ArgumentError, DBAPIError

from server.runtime import reserve
from workers.core.errors import InputError
from workers.settings import Settings
from workers.store.database import Database
from workers.store.disk import Disk
from workers.store.tables import User

if TYPE_CHECKING:
    from celery import Celery


@dataclass(frozen=True)
class Lab:
    settings: Settings
    database: Database
    disk: Disk

    @classmethod
    def open(cls, settings: Settings) -> Self:
        """Make the data folder and bring the tables up to date. No connection is left open."""
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        reserve.release(settings.data, reserve.OPENING_BYTES)
        with _connected(settings) as database:
            database.migrate()
        return cls(settings, database, Disk(settings.data))

    @staticmethod
    def exists(settings: Settings) -> bool:
        """Whether a server has used this data folder and database. Nothing is created."""
        with _connected(settings) as database:
            if database.is_sqlite and not Path(database.engine.url.database or "").is_file():
                return False
            if not database.revision():
                return False
            # Any command makes empty tables, but only the portal makes secret.key.
            if (settings.data / "secret.key").exists():
                return True
            with database.read() as session:
                return not settings.database_url and bool(session.scalar(select(User.id).limit(1)))

    def wake(self, queue: str, parts: int) -> None:
        from workers.jobs.queue import broker

        broker.wake(self._celery, {queue: parts})

    @cached_property
    def _celery(self) -> "Celery":
        from workers.jobs.queue import broker

        return broker.celery_app(self.settings)


@contextmanager
def _connected(settings: Settings) -> Iterator[Database]:
    try:
        database = Database(settings.database)
        yield database
    except (ArgumentError, DBAPIError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise InputError(
            f"The database cannot be opened ({cause}). Check GAMETRICS_DATABASE_URL."
        ) from error
    database.engine.dispose()
