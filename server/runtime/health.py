"""The server's health, for the status page and for `gametrics doctor`."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryFile

from pydantic import BaseModel, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from server.runtime.lab import Lab
from server.studies.uploads import SPARE_BYTES
from workers.catalogue import ANALYSES, QUEUES
from workers.jobs.queue import claims, presence
from workers.store import inventory
from workers.store.tables import UNFINISHED, Job, Part, Root


class ServiceState(BaseModel):
    name: str
    about: str
    queues: list[str]


class QueueState(BaseModel):
    name: str
    pools: int
    running: int
    waiting: int
    tonight: int = Field(description="Jobs that wait for their window.")


class Status(BaseModel):
    problems: list[str]
    services: list[ServiceState]
    queues: list[QueueState]
    free_bytes: int
    total_bytes: int


def status(lab: Lab, session: Session) -> Status:
    services, disk = presence.running_services(session), shutil.disk_usage(lab.disk.root)
    jobs, is_running = func.count(Job.id.distinct()), Part.state == "running"
    is_due = claims.is_due()
    query = select(Part.queue, jobs.filter(is_running), jobs.filter(is_due), jobs.filter(~is_due))
    query = query.join(Job).where(Part.state.in_(UNFINISHED)).group_by(Part.queue)
    counts = {queue: numbers for queue, *numbers in session.execute(query)}
    queues = []
    for name in QUEUES:
        running, due, later = counts.get(name, (0, 0, 0))
        pools = sum(name in service.queues for service in services)
        waiting = max(due - running, 0)
        queues.append(
            QueueState(name=name, pools=pools, running=running, waiting=waiting, tonight=later)
        )
    problems = presence.missing_services(services)
    if disk.free < 5 * SPARE_BYTES:
        problems.append(f"The disk is nearly full: {disk.free / 1e9:.1f} GB are free. Free some.")
    return Status(
        problems=problems,
        services=[ServiceState.model_validate(s, from_attributes=True) for s in services],
        queues=queues,
        free_bytes=disk.free,
        total_bytes=disk.total,
    )


def examine(lab: Lab) -> Iterator[tuple[bool, str]]:
    """Run every check, and yield whether it passed with a line that describes the outcome."""
    for title, check in _CHECKS.items():
        try:
            yield True, f"{title}: {check(lab)}"
        except Exception as error:  # each library raises its own kinds
            yield False, f"{title}: {' '.join(str(error).split()) or type(error).__name__}"
    with lab.database.read() as session:
        report = status(lab, session)
        roots = session.scalars(select(Root.path)).all()
    yield from ((Path(root).is_dir(), f"Allowed folder: {root}") for root in roots)
    yield from ((True, f"{service.name}: {service.about}") for service in report.services)
    yield from ((False, problem) for problem in report.problems)


def _data_folder(lab: Lab) -> str:
    with TemporaryFile(dir=lab.disk.root):
        return f"{lab.disk.root}, {shutil.disk_usage(lab.disk.root).free / 1e9:.0f} GB free"


def _database(lab: Lab) -> str:
    with lab.database.engine.connect() as connection:
        dialect = connection.dialect
        return f"{dialect.name} {'.'.join(map(str, dialect.server_version_info or ()))}"


def _stored_files(lab: Lab) -> str:
    with lab.database.read() as session:
        if faults := inventory.faults(session, lab.disk):
            raise FileNotFoundError(
                f"{inventory.describe(faults, lab.disk.root)}. Copy them back from a backup."
            )
    return "every upload, result and model that the database lists is there"


def _broker(lab: Lab) -> str:
    from workers.jobs.queue.broker import celery_app

    with celery_app(lab.settings).connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)
        return str(connection.transport_cls)


def _readers(_: Lab) -> str:
    import av
    import openslide

    return f"OpenSlide {openslide.__library_version__}, PyAV {av.__version__}"


def _models(_: Lab) -> str:
    from workers.vision.model_files import load, shipped

    tasks = {name: task for a in ANALYSES.values() for name, task in a.shipped.items()}
    devices = {str(load(shipped(name), task).device) for name, task in tasks.items()}
    return f"{len(tasks)} load, on {', '.join(devices)}"


_CHECKS: dict[str, Callable[[Lab], str]] = {
    "Data folder": _data_folder,
    "Database": _database,
    "Stored files": _stored_files,
    "Broker": _broker,
    "Readers": _readers,
    "Models": _models,
    "Nights": lambda lab: f"{lab.settings.night}, {lab.settings.time_zone}",
}
