"""Claim, renew and release the parts of jobs.

A claim gives a part a new token and a lease. Only the holder of the token may change the part.
"""

from collections.abc import Sequence
from uuid import uuid4

from sqlalchemy import ColumnElement, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from workers.store.database import Clock, Database
from workers.store.tables import UNFINISHED, Job, Part

UNCLAIMED = {"state": "queued", "token": None, "worker": None, "lease_until": None, "progress": 0}


def is_due() -> ColumnElement[bool]:
    """Select jobs that may run now: ordinary ones, and overnight ones whose window is open."""
    return Job.night.is_(None) | (func.coalesce(Job.open_until, 0) > Clock())


def claimable() -> ColumnElement[bool]:
    """Select queued parts of due jobs. A `finish` part waits until the job's other parts end."""
    other = aliased(Part)
    pending = exists().where(
        other.job_id == Part.job_id, other.state.in_(UNFINISHED), other.id != Part.id
    )
    return (Part.state == "queued") & is_due() & ((Part.step != "finish") | ~pending)


def claim(database: Database, queues: Sequence[str], worker: str, lease_s: float) -> Part | None:
    """Claim the next part: by priority, then from the job with fewest workers, then the oldest."""
    other = aliased(Part)
    load = select(func.count()).where(other.job_id == Part.job_id, other.state == "running")
    # A host trains one model at a time, which leaves its other processes for analyses.
    same_host = other.worker.startswith(worker.rpartition(":")[0] + ":", autoescape=True)
    is_training = exists().where(other.state == "running", other.step == "learn", same_host)
    next_part = (
        select(Part.id)
        .join(Job)
        .where(claimable(), Part.queue.in_(queues), (Part.step != "learn") | ~is_training)
        .order_by(Job.priority, load.scalar_subquery(), Part.job_id, Part.id)
        .limit(1)
        .with_for_update(of=Part, skip_locked=True)
        .correlate(None)
    )
    values = {"state": "running", "token": uuid4().hex, "worker": worker, **_lease(lease_s)}
    condition = (Part.id == next_part.scalar_subquery()) & (Part.state == "queued")
    with database.read() as session:  # most calls find nothing, and need no write lock
        waiting = select(Part.id).join(Job).where(claimable(), Part.queue.in_(queues))
        if session.scalar(waiting.limit(1)) is None:
            return None
    with database.write() as session:
        part = session.scalar(update(Part).where(condition).values(values).returning(Part))
    if part is not None and part.step in ("plan", "learn"):
        # This needs a second transaction, as a job must always be locked before its parts.
        with database.write() as session:
            unstarted = (Job.id == part.job_id) & (Job.state == "queued")
            session.execute(update(Job).where(unstarted).values(state="running"))
    return part


def renew(database: Database, part: Part, progress: float, lease_s: float) -> bool:
    """Extend the lease. Return False if the part was cancelled or given to another worker."""
    with database.write() as session:
        return change_if_held(session, part, progress=progress, **_lease(lease_s))


def release(database: Database, part: Part) -> None:
    """Queue the part again, without counting a failed attempt."""
    with database.write() as session:
        change_if_held(session, part, **UNCLAIMED)


def change_if_held(session: Session, part: Part, **values: object) -> bool:
    held = (Part.id == part.id) & (Part.token == part.token)
    return session.scalar(update(Part).where(held).values(values).returning(Part.id)) is not None


def _lease(seconds: float) -> dict[str, ColumnElement[float]]:
    return {"renewed_at": Clock(), "lease_until": Clock() + seconds}
