"""Which files the database says that the data folder holds, and which of them it lacks."""

from pathlib import Path

from sqlalchemy import select, union
from sqlalchemy.orm import Session, defer

from workers.formats.archives import is_zip
from workers.store.disk import Disk
from workers.store.tables import File, Job, Schedule

_MOST_NAMED = 10


def uploads(session: Session, disk: Disk) -> dict[Path, int]:
    """The size of each finished upload. A zip is left out, as only what it held is stored."""
    files = session.scalars(select(File).where(File.complete, File.origin.is_(None)))
    return {disk.path(file): file.size for file in files if not is_zip(file.name)}


def results(session: Session, disk: Disk) -> list[Path]:
    """The outputs of each job that has a result, including any model that it made."""
    ended = select(Job, Job.summary["outputs"]).where(Job.results_folder.is_not(None))
    found = session.execute(ended.options(defer(Job.summary)))
    return [disk.finished(job) / name for job, outputs in found for name in outputs or ()]


def models_in_use(session: Session) -> set[str]:
    """The `job-ID` models that the parameters of a job or a schedule name."""
    named = union(*(select(table.parameters["model"].as_string()) for table in (Job, Schedule)))
    return {name for name in session.scalars(named) if name and name.startswith("job-")}


def faults(session: Session, disk: Disk) -> dict[Path, str]:
    """What is wrong with each listed file that is absent, or is not of its stored size."""
    made = {f"job-{job_id}" for job_id in session.scalars(select(Job.id).where(Job.made_model))}
    kept_models = [disk.model(name, None) for name in sorted(models_in_use(session) - made)]
    sizes, found = uploads(session, disk), {}
    for path in [*sizes, *results(session, disk), *kept_models]:
        if not path.is_file():
            found[path] = "is missing"
        elif path in sizes and (size := path.stat().st_size) != sizes[path]:
            found[path] = f"has {size} bytes, not {sizes[path]}"
    return found


def describe(found: dict[Path, str], root: Path) -> str:
    """Such as `files/1/a.tif is missing; files/2/b.tif has 5 bytes, not 9`."""
    named = [f"{path.relative_to(root)} {fault}" for path, fault in found.items()]
    more = f"; and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
    return "; ".join(named[:_MOST_NAMED]) + more
