"""Record in the database which worker pools and schedulers are running."""

import os
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock, Thread

from sqlalchemy import delete, insert, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from workers.catalogue import QUEUES
from workers.store.database import Clock, Database
from workers.store.tables import Service

_EVERY_S, _GONE_AFTER_S = 5, 20


def start_heartbeat(database: Database, queues: Sequence[str], description: str) -> None:
    name, connection_lock = f"{socket.gethostname()}:{os.getpid()}", Lock()
    # Forking waits for the lock, so that no child inherits an open connection and its file locks.
    os.register_at_fork(
        before=connection_lock.acquire,
        after_in_parent=connection_lock.release,
        after_in_child=connection_lock.release,
    )

    def announce() -> None:
        stale = (Service.name == name) | (Service.seen_at < Clock() - _GONE_AFTER_S)
        row = {"name": name, "queues": list(queues), "about": description, "seen_at": Clock()}
        while True:
            with connection_lock:
                with suppress(SQLAlchemyError), database.write() as session:
                    session.execute(delete(Service).where(stale))
                    session.execute(insert(Service).values(row))
                database.engine.dispose()
            time.sleep(_EVERY_S)

    Thread(target=announce, daemon=True).start()


def running_services(session: Session) -> Sequence[Service]:
    recent = select(Service).where(Service.seen_at > Clock() - _GONE_AFTER_S)
    return session.scalars(recent.order_by(Service.name)).all()


def missing_services(services: Sequence[Service]) -> list[str]:
    """Return a message for each queue that has no worker, and one if there is no scheduler."""
    served = {queue for service in services for queue in service.queues}
    problems = [
        f"No worker serves the {queue} queue. Start one: gametrics worker --queue {queue}"
        for queue in QUEUES
        if queue not in served
    ]
    if all(service.queues for service in services):
        problems.append("No scheduler is running, so batches wait. Start one: gametrics scheduler")
    return problems
