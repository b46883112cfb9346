"""Back up a running server, and restore it onto either database.

A backup is itself a data folder with a SQLite database, so an old one is migrated like any other.
"""

import os
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from alembic.util import CommandError
from sqlalchemy import Connection, func, insert, select
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from workers.core.errors import InputError
from workers.store import checksums, inventory
from workers.store.database import Database, last_ids, skip_ids
from workers.store.disk import Disk
from workers.store.rows import add_rows
from workers.store.tables import RESULTS, Base, Event

_DATABASE = "gametrics.db"
_NOT_COPIED = ("services", "setup_links", "logins")
"""Tables that describe the running server. Restoring logins could revive one that has ended."""
_LAST_REVISION_WITHOUT_MANIFEST = "0005"
_MOST_SNAPSHOTS = 5
_IDS_IN_AUDIT_LOG = {
    "studies": r"^study (\d{1,7}) ",
    "samples": r" / sample (\d{1,7}) ",
    "jobs": r" / \w+ job (\d{1,7})$",
}


@dataclass(frozen=True)
class Backup:
    """A verified backup, with a temporary copy of its database migrated to the current tables."""

    disk: Disk
    database: Database
    faults: dict[Path, str]


def back_up(
    database: Database, disk: Disk, folder: Path, allow_missing: bool = False
) -> dict[Path, str]:
    """Write a backup, which appears only when complete. Return the data folder's faulty files."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Name a new folder for each backup.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        (partial := Path(scratch, "backup")).mkdir(mode=0o700)
        source_faults = _copy_server(database, disk, partial)
        if source_faults and not allow_missing:
            raise InputError(
                f"The data folder is incomplete: {inventory.describe(source_faults, disk.root)}. "
                "Put the files back, or give --allow-missing to back up the rest."
            )
        checksums.write_manifest(partial)
        partial.replace(folder)
    return source_faults


@contextmanager
def verified(folder: Path, scratch_parent: Path, allow_missing: bool = False) -> Iterator[Backup]:
    """Check a backup against its manifest and its own database. The backup is not changed."""
    if not (folder / _DATABASE).is_file():
        raise InputError(f"{folder} is not a backup. Name a folder that `gametrics backup` wrote.")
    has_manifest = (folder / checksums.MANIFEST).exists()
    faults = checksums.faults(folder) if has_manifest else {}
    damaged = InputError(f"{folder / _DATABASE} is damaged. Use another backup.")
    if folder / _DATABASE in faults:
        raise damaged
    with TemporaryDirectory(prefix=".", dir=scratch_parent) as scratch:
        copy = Database(f"sqlite:///{shutil.copyfile(folder / _DATABASE, Path(scratch, 'copy'))}")
        try:
            with copy.engine.connect() as connection:
                is_intact = connection.exec_driver_sql("PRAGMA quick_check").scalar() == "ok"
        except DatabaseError as error:
            raise damaged from error
        if not is_intact or not (revision := copy.revision()):
            raise damaged
        if not has_manifest and revision > _LAST_REVISION_WITHOUT_MANIFEST:
            faults[folder / checksums.MANIFEST] = "is missing"
        try:
            copy.migrate()
        except CommandError as error:
            raise InputError(f"A newer Gametrics wrote {folder}. Upgrade this one.") from error
        with copy.read() as session:
            faults |= inventory.faults(session, Disk(folder))
        if faults and not allow_missing:
            raise InputError(
                f"The backup is incomplete: {inventory.describe(faults, folder)}. "
                "Use another, or give --allow-missing to restore the rest."
            )
        yield Backup(Disk(folder), copy, faults)
        copy.engine.dispose()


def restore(backup: Backup, database: Database, disk: Disk) -> None:
    """Fill an empty server. Rows are committed last, so an interrupted restore can be repeated."""
    with database.read() as session:
        tables = (Base.metadata.tables[name] for name in ("users", "studies"))
        if any(session.scalar(select(func.count()).select_from(table)) for table in tables):
            raise InputError(
                "This server already has data. Restore into a new data folder and database."
            )
    with backup.database.read() as source:
        for path in _stored_files(source, backup.disk) - backup.faults.keys():
            _copy(path, disk.root / path.relative_to(backup.disk.root))
        with database.write() as session:
            _copy_tables(source.connection(), session.connection())
            skip_ids(session.connection(), _mentioned_ids(source, backup.disk))


def _copy_server(database: Database, disk: Disk, folder: Path) -> dict[Path, str]:
    """Copy the database and the files that it lists. Return the data folder's faulty files.

    A file may be deleted or replaced while the others are copied. The database is then copied
    again, with only the files that have changed, until the two agree.
    """
    for _ in range(_MOST_SNAPSHOTS):
        copy = _snapshot(database, folder / _DATABASE)
        with copy.read() as session:
            wanted = {folder / p.relative_to(disk.root): p for p in _stored_files(session, disk)}
            for target, source in wanted.items():
                with suppress(FileNotFoundError):
                    _copy(source, target)
            for path in [*folder.glob("*/**/*")]:
                if path.is_file() and path not in wanted:
                    path.unlink()
            copy_faults = inventory.faults(session, Disk(folder))
        copy.engine.dispose()
        with database.read() as session:
            source_faults = inventory.faults(session, disk) if copy_faults else {}
        if all(disk.root / path.relative_to(folder) in source_faults for path in copy_faults):
            return source_faults
    raise InputError("Files kept being deleted during the backup. Try again at a quieter time.")


def _snapshot(database: Database, path: Path) -> Database:
    path.unlink(missing_ok=True)
    copy = Database(f"sqlite:///{path}")
    if database.is_sqlite:
        with (
            closing(sqlite3.connect(str(database.engine.url.database), timeout=60)) as live,
            closing(sqlite3.connect(path)) as frozen,
        ):
            live.backup(frozen)
    else:
        copy.migrate()
        snapshot = database.engine.execution_options(isolation_level="REPEATABLE READ")
        with snapshot.connect() as source, copy.write() as session:
            _copy_tables(source, session.connection())
    return copy


def _stored_files(session: Session, disk: Disk) -> set[Path]:
    """List the files to back up, which excludes caches, unfinished uploads and watched files."""
    folders = {disk.root / "models", *(path.parent for path in inventory.results(session, disk))}
    # Unlike `rglob`, `os.walk` skips a folder that is deleted meanwhile.
    outputs = (Path(top, name) for f in folders for top, _, names in os.walk(f) for name in names)
    return {*inventory.uploads(session, disk), *outputs, *disk.root.glob("secret.key")}


def _copy(source: Path, target: Path) -> None:
    """Copy a file, unless the target already has its size and modification time."""

    def stamp(path: Path) -> tuple[int, int]:
        return path.stat().st_size, path.stat().st_mtime_ns

    if not target.exists() or stamp(source) != stamp(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)


def _copy_tables(source: Connection, target: Connection) -> None:
    for table in Base.metadata.sorted_tables:
        if table.name in _NOT_COPIED:
            continue
        rows = source.execute(select(table), execution_options={"yield_per": 5000})
        for batch in rows.partitions():
            if table.name in RESULTS:
                add_rows(target, {table.name: (table.c.keys(), [*map(tuple, batch)])})
            else:
                target.execute(insert(table), [row._asdict() for row in batch])
        if target.dialect.name == "postgresql" and "id" in table.c:  # SQLite counts them itself
            skip_ids(target, {table.name: target.scalar(select(func.max(table.c.id))) or 0})
    skip_ids(target, last_ids(source))


def _mentioned_ids(session: Session, disk: Disk) -> dict[str, int]:
    """Return, by table, the highest id that a model's name or the audit log mentions.

    A backup of PostgreSQL by version 0.2 or 0.3 has no other trace of the ids of deleted rows.
    """
    subjects = session.scalars(select(Event.subject).distinct()).all()
    ids = {
        table: [int(match[1]) for subject in subjects if (match := re.search(pattern, subject))]
        for table, pattern in _IDS_IN_AUDIT_LOG.items()
    }
    models = inventory.models_in_use(session) | {path.name for path in disk.root.glob("models/*")}
    ids["jobs"] += [int(match[1]) for name in models if (match := re.fullmatch(r"job-(\d+)", name))]
    return {table: max(numbers, default=0) for table, numbers in ids.items()}
