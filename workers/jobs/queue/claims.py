"""Claim a part, keep its lease, and give it back."""

from collections.abc import Sequence
from uuid import uuid4

from sqlalchemy import ColumnElement, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from workers.store.database import Clock, Database
from workers.store.tables import UNFINISHED, Job, Part

FREE = {"state": "queued", "token": None, "worker": None, "lease_until": None, "progress": 0}


def is_due() -> ColumnElement[bool]:
    """Jobs that wait for no window."""
    return Job.night.is_(None) | (func.coalesce(Job.open_until, 0) > Clock())


def claimable() -> ColumnElement[bool]:
    """Queued parts, joined to their jobs. A finish waits for its job's other parts, and batch work
    for its window."""
    other = aliased(Part)
    pending = exists().where(
        other.job_id == Part.job_id, other.state.in_(UNFINISHED), other.id != Part.id
    )
    return (Part.state == "queued") & is_due() & ((Part.step != "finish") | ~pending)


def claim(database: Database, queues: Sequence[str], worker: str, lease_s: float) -> Part | None:
    """Take the best part: by priority, then from the job with fewest workers, then the oldest."""
    other = aliased(Part)
    busy = select(func.count()).where(other.job_id == Part.job_id, other.state == "running")
    # A host trains one model at a time, which leaves its other processes for analyses.
    here = other.worker.startswith(worker.rpartition(":")[0] + ":", autoescape=True)
    is_training = exists().where(other.state == "running", other.step == "learn", here)
    best = (
        select(Part.id)
        .join(Job)
        .where(claimable(), Part.queue.in_(queues), (Part.step != "learn") | ~is_training)
        .order_by(Job.priority, busy.scalar_subquery(), Part.job_id, Part.id)
        .limit(1)
        .with_for_update(of=Part, skip_locked=True)
        .correlate(None)
    )
    taken = {"state": "running", "token": uuid4().hex, "worker": worker, **_lease(lease_s)}
    condition = (Part.id == best.scalar_subquery()) & (Part.state == "queued")
    with database.read() as session:  # most looks find nothing, and need not hold up writers
        waiting = select(Part.id).join(Job).where(claimable(), Part.queue.in_(queues))
        if session.scalar(waiting.limit(1)) is None:
            return None
    with database.write() as session:
        part = session.scalar(update(Part).where(condition).values(taken).returning(Part))
    if part is not None and part.step in ("plan", "learn"):
        # Not in the claim's transaction: a job is always locked before its parts.
        with database.write() as session:
            unstarted = (Job.id == part.job_id) & (Job.state == "queued")
            session.execute(update(Job).where(unstarted).values(state="running"))
    return part


def renew(database: Database, part: Part, progress: float, lease_s: float) -> bool:
    """False if the part was cancelled or given to another worker."""
    with database.write() as session:
        return change_if_held(session, part, progress=progress, **_lease(lease_s))


def release(database: Database, part: Part) -> None:
    """Give the part back, at no cost in attempts."""
    with database.write() as session:
        change_if_held(session, part, **FREE)


def change_if_held(session: Session, part: Part, **values: object) -> bool:
    held = (Part.id == part.id) & (Part.token == part.token)
    return session.scalar(update(Part).where(held).values(values).returning(Part.id)) is not None


def _lease(seconds: float) -> dict[str, ColumnElement[float]]:
    return {"renewed_at": Clock(), "lease_until": Clock() + seconds}
