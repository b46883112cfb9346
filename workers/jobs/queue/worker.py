"""A worker process: it claims the parts of jobs and runs them until none is left."""

import logging
import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from kombu.utils.functional import retry_over_time
from sqlalchemy.exc import NoResultFound, OperationalError

from workers.core.errors import InputError
from workers.jobs.queue import claims, lifecycle
from workers.jobs.queue.heartbeat import Heartbeat, Interrupted
from workers.jobs.queue.steps import Work, Write
from workers.settings import Settings
from workers.store.database import Database
from workers.store.disk import Disk
from workers.store.tables import Part

log = logging.getLogger(__name__)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Worker:
    database: Database
    settings: Settings
    queues: Sequence[str]
    stopping: Callable[[], bool] = lambda: False

    def drain(self) -> None:
        while not self.stopping() and (part := self.claim()):
            self.do(part)

    def claim(self) -> Part | None:
        name = f"{socket.gethostname()}:{os.getpid()}"
        return claims.claim(self.database, self.queues, name, self.settings.lease_seconds)

    def do(self, part: Part) -> None:
        try:
            with Heartbeat(self.database, self.settings, part, self.stopping) as heartbeat:
                work = self._retrying(lambda: Work(self.database, Disk(self.settings.data), part))
                try:
                    write = work.do(heartbeat.progress)
                except BaseException:
                    work.discard()
                    raise
                if not self._commit(part, write):
                    work.discard()
        except (Interrupted, NoResultFound):
            self._release(part)
        except OperationalError:
            # The lease lapses, which counts as a failed attempt unless the database was down.
            log.exception("Job %d could not be stored", part.job_id)
        except Exception as error:  # a bug must fail the job visibly, and not end the worker
            message = str(error)
            if not isinstance(error, InputError):
                log.exception("Job %d failed", part.job_id)
                cause = error.strerror if isinstance(error, OSError) else type(error).__name__
                message = f"The job could not be finished ({cause}). The server's log says more."
            self._commit(
                part, lambda session, job: lifecycle.abandon(session, job, "failed", message)
            )
        except BaseException:  # the process was told to exit
            self._release(part)
            raise

    def _commit(self, part: Part, write: Write) -> bool:
        """Store the part's rows and its state together, and only if the claim still holds."""

        def attempt() -> bool:
            with self.database.write() as session:
                if not (job := lifecycle.lock(session, part.job_id)):
                    return False  # the job was deleted
                if claims.change_if_held(session, part, state="done", progress=1, token=None):
                    write(session, job)
                    return True
                # A commit can succeed just as its connection is lost, and then be tried again.
                return job.results_folder == part.token

        return self._retrying(attempt)

    def _release(self, part: Part) -> None:
        with suppress(OperationalError):  # then the lease lapses instead
            claims.release(self.database, part)

    @staticmethod
    def _retrying(action: Callable[[], Result]) -> Result:
        """Retry for up to a minute while the database cannot be reached."""
        result: Result = retry_over_time(
            action, OperationalError, timeout=60, interval_max=2, interval_start=1
        )
        return result
