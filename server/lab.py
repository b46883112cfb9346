"""One lab's server: its settings, database, files and broker."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

from sqlalchemy.exc import ArgumentError, DBAPIError

from tracker.errors import InputError
from workers.settings import Settings
from workers.store.database import Database
from workers.store.disk import Disk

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
        try:
            database = Database(settings.database)
            database.migrate()
        except (ArgumentError, DBAPIError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise InputError(
                f"The database cannot be opened ({cause}). Check GAMETRICS_DATABASE_URL."
            ) from error
        database.engine.dispose()
        return cls(settings, database, Disk(settings.data))

    def wake(self, queue: str, parts: int) -> None:
        from workers.jobs import broker

        broker.wake(self._celery, {queue: parts})

    @cached_property
    def _celery(self) -> "Celery":
        from workers.jobs import broker

        return broker.celery_app(self.settings)
