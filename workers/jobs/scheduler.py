"""Celery beat, with the database as its schedule.

Ordinary beat entries are messages, which wait behind busy workers and go wrong when clocks change.
Each tick asks the database what is due instead, so several schedulers can safely run at once.
"""

import logging
import time
from collections.abc import Callable
from threading import Thread
from typing import Any

from celery import beat
from sqlalchemy.exc import SQLAlchemyError

from workers.jobs.janitor import tidy
from workers.jobs.overnight import batches, morning
from workers.jobs.queue import presence
from workers.jobs.queue.broker import celery_app
from workers.jobs.queue.sweep import Sweeper
from workers.settings import Settings
from workers.store.database import Database

log = logging.getLogger(__name__)


def run_scheduler(settings: Settings) -> None:
    database = Database(settings.database)
    sweeper, watcher = Sweeper(database, settings), batches.Watcher(database, settings)
    presence.start_heartbeat(Database(settings.database), [], "Scheduler")
    tasks = [
        _PeriodicTask(watcher.look, min(max(settings.settle_seconds / 2, 0.5), 60)),
        _PeriodicTask(lambda now: morning.send_reports(database, settings, now), 10),
        _PeriodicTask(lambda now: tidy(database, settings, now), 3600),
    ]

    class DatabaseScheduler(beat.Scheduler):
        def tick(self, *_: Any, **__: Any) -> float:
            try:
                now = database.now()
                batches.open_windows(database, settings, now)
                sweeper.sweep()
            except SQLAlchemyError as error:
                log.warning("The database could not be reached: %s", error)
                sweeper.note_outage()
            else:
                for task in tasks:
                    task.start_if_due(now)
            return 0.5

    beat.Service(celery_app(settings), scheduler_cls=DatabaseScheduler).start()


class _PeriodicTask:
    """A repeated action. It runs on a thread, so a hung folder or mail server blocks no tick."""

    def __init__(self, action: Callable[[float], None], every_s: float) -> None:
        self._action, self._every_s = action, every_s
        self._thread, self._due = Thread(), 0.0

    def start_if_due(self, now: float) -> None:
        if time.monotonic() >= self._due and not self._thread.is_alive():
            self._due = time.monotonic() + self._every_s
            self._thread = Thread(target=self._action, args=[now], daemon=True)
            self._thread.start()
