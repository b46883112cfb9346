"""The sweep: free lapsed leases, and wake the queues that have work. It waits behind no worker."""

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
_BLIND_AFTER_S = 15
"""A pause this long between sweeps means that the machine slept or the database hung."""
_KILLED = (
    f"Its analysis stopped a worker {ATTEMPTS} times. It may be damaged, or need more memory than "
    "the server has. Export it again, or in smaller parts."
)


class Sweeper:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._celery = database, celery_app(settings)
        self._watching_since = self._swept_at = 0.0

    def lose_sight(self) -> None:
        """Leases that lapse while the database cannot be reached cost no attempt."""
        self._swept_at = 0

    def sweep(self) -> None:
        with self._database.read() as session:
            now = session.execute(select(Clock())).scalar_one()
            lapsed = session.scalars(
                select(Part).where(Part.state == "running", Part.lease_until < now)
            ).all()
        if now - self._swept_at > _BLIND_AFTER_S:
            self._watching_since = now
        self._swept_at = now
        for part in lapsed:
            self._free(part)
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

    def _free(self, part: Part) -> None:
        # A part that fell silent while nobody was watching was stopped by an outage, not by itself.
        attempts = part.attempts + ((part.renewed_at or 0) >= self._watching_since)
        with self._database.write() as session:
            job = lifecycle.lock(session, part.job_id)
            if not job or not claims.change_if_held(
                session, part, attempts=attempts, **claims.FREE
            ):
                return
            log.warning("Part %d of job %d lost its worker %s", part.id, job.id, part.worker)
            if attempts < ATTEMPTS and (attempts == part.attempts or len(part.pieces) < 2):
                return
            freed = session.get_one(Part, part.id)
            if len(part.pieces) > 1:  # which of them did it? Try each alone.
                lifecycle.split(session, freed)
            elif not part.pieces:
                reason = f"The job stopped a worker {ATTEMPTS} times. Try fewer files."
                lifecycle.abandon(session, job, "failed", reason)
            else:
                freed.state, freed.progress = "failed", 1
                lifecycle.refuse(session, job, {name: _KILLED for name, _ in part.pieces})
