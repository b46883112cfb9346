"""Back up a running server, and restore it onto either database.

A backup is itself a data folder with a SQLite database, so an old one is migrated like any other.
"""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, func, insert, select

from tracker.errors import InputError
from workers.store.database import Database
from workers.store.disk import Disk
from workers.store.rows import add_rows
from workers.store.tables import RESULTS, Base, File, Job, Service

_DATABASE = "gametrics.db"


def back_up(database: Database, disk: Disk, folder: Path) -> None:
    """The folder gets its name only once it is whole."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Name a new folder for each backup.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        (partial := Path(scratch, "backup")).mkdir(mode=0o700)
        copy = Database(f"sqlite:///{partial / _DATABASE}")
        if database.is_sqlite:
            with (
                closing(sqlite3.connect(str(database.engine.url.database), timeout=60)) as live,
                closing(sqlite3.connect(partial / _DATABASE)) as still,
            ):
                live.backup(still)
        else:
            copy.migrate()
            snapshot = database.engine.execution_options(isolation_level="REPEATABLE READ")
            with snapshot.connect() as source, copy.write() as session:
                _copy_tables(source, session.connection())
        for path in _kept(copy, disk):
            try:
                _copy(path, partial / path.relative_to(disk.root))
            except FileNotFoundError as error:
                if path in set(_kept(database, disk)):  # else it was deleted meanwhile
                    raise InputError(f"{path} is missing. Check the data folder.") from error
        copy.engine.dispose()
        partial.replace(folder)


def restore(folder: Path, database: Database, disk: Disk) -> None:
    """The rows are committed last, so a restore that was cut short can be run again."""
    if not (folder / _DATABASE).is_file():
        raise InputError(f"{folder} is not a backup. Name a folder that `gametrics backup` wrote.")
    with database.read() as session:
        tables = (
            table for table in Base.metadata.sorted_tables if table.name in ("users", "studies")
        )
        if any(session.scalar(select(func.count()).select_from(table)) for table in tables):
            raise InputError(
                "This server already has data. Restore into a new data folder and database."
            )
    with TemporaryDirectory(dir=disk.root) as scratch:
        copy = Database(f"sqlite:///{shutil.copy(folder / _DATABASE, scratch)}")
        copy.migrate()
        for path in _kept(copy, Disk(folder)):
            with suppress(FileNotFoundError):  # deleted while the backup was made
                _copy(path, disk.root / path.relative_to(folder))
        with copy.engine.connect() as source, database.write() as session:
            _copy_tables(source, session.connection())
        copy.engine.dispose()


def _kept(database: Database, disk: Disk) -> Iterator[Path]:
    """Not the caches, unfinished uploads, or files that are read in place."""
    yield from [*disk.root.glob("secret.key"), *disk.root.glob("models/*")]
    with database.read() as session:
        uploaded = select(File).where(File.complete, File.origin.is_(None))
        yield from (disk.path(file) for file in session.scalars(uploaded).all())
        ended = select(Job.id, Job.results_folder).where(Job.results_folder.is_not(None))
        yield from (disk.results(key) / str(name) for key, name in session.execute(ended).all())


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if not source.is_dir():
        shutil.copy2(source, target)
    elif source.parent.parent.name == "results":  # else an unpacked zip, whose files have rows
        shutil.copytree(source, target, dirs_exist_ok=True)


def _copy_tables(source: Connection, target: Connection) -> None:
    for table in Base.metadata.sorted_tables:
        if table.name in (Service.__tablename__, "setup_links"):
            continue
        rows = source.execution_options(yield_per=5000).execute(select(table))
        for some in rows.partitions():
            if table.name in RESULTS:
                add_rows(target, {table.name: (table.c.keys(), [*map(tuple, some)])})
            else:
                target.execute(insert(table), [row._asdict() for row in some])
        if target.dialect.name == "postgresql" and "id" in table.c:
            counter = func.pg_get_serial_sequence(table.name, "id")
            target.execute(
                select(func.setval(counter, func.coalesce(func.max(table.c.id), 0) + 1, False))
            )
