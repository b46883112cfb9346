"""List the files that the data folder should hold, and find those that are missing or damaged."""

from pathlib import Path

from sqlalchemy import select, union
from sqlalchemy.orm import Session, defer

from workers.formats.archives import is_zip
from workers.store.disk import Disk
from workers.store.tables import File, Job, Schedule

_MOST_NAMED = 10


def uploads(session: Session, disk: Disk) -> dict[Path, int]:
    """Return the size of each finished upload. Zips are left out, as only their files are kept."""
    files = session.scalars(select(File).where(File.complete, File.origin.is_(None)))
    return {disk.path(file): file.size for file in files if not is_zip(file.name)}


def results(session: Session, disk: Disk) -> list[Path]:
    """List the output files of each job that has a result, including any model that it made."""
    query = select(Job, Job.summary["outputs"]).where(Job.results_folder.is_not(None))
    rows = session.execute(query.options(defer(Job.summary)))
    return [disk.finished(job) / name for job, outputs in rows for name in outputs or ()]


def models_in_use(session: Session) -> set[str]:
    """Return the trained models (`job-ID`) that any job or schedule has in its parameters."""
    query = union(*(select(table.parameters["model"].as_string()) for table in (Job, Schedule)))
    return {name for name in session.scalars(query) if name and name.startswith("job-")}


def faults(session: Session, disk: Disk) -> dict[Path, str]:
    """Return a description, by path, of each expected file that is missing or the wrong size."""
    with_job = {f"job-{job_id}" for job_id in session.scalars(select(Job.id).where(Job.made_model))}
    kept_models = [disk.model(name, None) for name in sorted(models_in_use(session) - with_job)]
    sizes, problems = uploads(session, disk), {}
    for path in [*sizes, *results(session, disk), *kept_models]:
        if not path.is_file():
            problems[path] = "is missing"
        elif path in sizes and (size := path.stat().st_size) != sizes[path]:
            problems[path] = f"has {size} bytes, not {sizes[path]}"
    return problems


def describe(problems: dict[Path, str], root: Path) -> str:
    """Join faults into text, such as `files/1/a.tif is missing; b.tif has 5 bytes, not 9`."""
    phrases = [f"{path.relative_to(root)} {fault}" for path, fault in problems.items()]
    more = f"; and {len(phrases) - _MOST_NAMED} more" if len(phrases) > _MOST_NAMED else ""
    return "; ".join(phrases[:_MOST_NAMED]) + more
