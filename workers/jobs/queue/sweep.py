"""The scheduler's sweep: requeue parts whose lease has lapsed, and wake queues that have work."""

import logging

from sqlalchemy import func, select

from workers.jobs.queue import claims, lifecycle
from workers.jobs.queue.broker import celery_app, wake
from workers.settings import Settings
from workers.store.database import Clock, Database
from workers.store.tables import Job, Part

log = logging.getLogger(__name__)

ATTEMPTS = 3
_MOST_WAKES = 4
_OUTAGE_AFTER_S = 15
"""A pause this long between sweeps means that the machine slept or the database hung."""
_KILLED_WORKERS = (
    f"Its analysis stopped a worker {ATTEMPTS} times. It may be damaged, or need more memory than "
    "the server has. Export it again, or in smaller parts."
)


class Sweeper:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._celery = database, celery_app(settings)
        self._outage_ended_at = self._swept_at = 0.0

    def note_outage(self) -> None:
        """Note that the database is down, so that leases which lapse now count as no attempt."""
        self._swept_at = 0

    def sweep(self) -> None:
        with self._database.read() as session:
            now = session.execute(select(Clock())).scalar_one()
            lapsed = session.scalars(
                select(Part).where(Part.state == "running", Part.lease_until < now)
            ).all()
        if now - self._swept_at > _OUTAGE_AFTER_S:
            self._outage_ended_at = now
        self._swept_at = now
        for part in lapsed:
            self._requeue(part)
        with self._database.read() as session:
            counts = (
                select(Part.queue, func.count())
                .join(Job)
                .where(claims.claimable())
                .group_by(Part.queue)
            )
            waiting = {queue: min(count, _MOST_WAKES) for queue, count in session.execute(counts)}
        if waiting:
            wake(self._celery, waiting, replace=True)

    def _requeue(self, part: Part) -> None:
        # If the last renewal came before the latest outage ended, the part is not to blame.
        attempts = part.attempts + ((part.renewed_at or 0) >= self._outage_ended_at)
        with self._database.write() as session:
            job = lifecycle.lock(session, part.job_id)
            if not job or not claims.change_if_held(
                session, part, attempts=attempts, **claims.UNCLAIMED
            ):
                return
            log.warning("Part %d of job %d lost its worker %s", part.id, job.id, part.worker)
            if attempts < ATTEMPTS and (attempts == part.attempts or len(part.pieces) < 2):
                return
            requeued = session.get_one(Part, part.id)
            if len(part.pieces) > 1:  # retry each piece alone, to find the one at fault
                lifecycle.split(session, requeued)
            elif not part.pieces:
                reason = f"The job stopped a worker {ATTEMPTS} times. Try fewer files."
                lifecycle.abandon(session, job, "failed", reason)
            else:
                requeued.state, requeued.progress = "failed", 1
                lifecycle.refuse(session, job, {name: _KILLED_WORKERS for name, _ in part.pieces})
