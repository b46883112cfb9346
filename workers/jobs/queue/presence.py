"""Which pools and schedulers are alive."""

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


def keep_announcing(database: Database, queues: Sequence[str], about: str) -> None:
    name, talking = f"{socket.gethostname()}:{os.getpid()}", Lock()
    # A child must not inherit an open connection, whose locks it would take for its own.
    os.register_at_fork(
        before=talking.acquire, after_in_parent=talking.release, after_in_child=talking.release
    )

    def announce() -> None:
        stale = (Service.name == name) | (Service.seen_at < Clock() - _GONE_AFTER_S)
        row = {"name": name, "queues": list(queues), "about": about, "seen_at": Clock()}
        while True:
            with talking:
                with suppress(SQLAlchemyError), database.write() as session:
                    session.execute(delete(Service).where(stale))
                    session.execute(insert(Service).values(row))
                database.engine.dispose()
            time.sleep(_EVERY_S)

    Thread(target=announce, daemon=True).start()


def alive(session: Session) -> Sequence[Service]:
    recent = select(Service).where(Service.seen_at > Clock() - _GONE_AFTER_S)
    return session.scalars(recent.order_by(Service.name)).all()


def missing(services: Sequence[Service]) -> list[str]:
    """A sentence for each thing that nothing alive is doing."""
    served = {queue for service in services for queue in service.queues}
    found = [
        f"No worker serves the {queue} queue. Start one: gametrics worker --queue {queue}"
        for queue in QUEUES
        if queue not in served
    ]
    if all(service.queues for service in services):
        found.append("No scheduler is running, so batches wait. Start one: gametrics scheduler")
    return found
