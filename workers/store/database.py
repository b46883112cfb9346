"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Double, create_engine, event, make_url, select, text
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import Session
from sqlalchemy.sql.functions import FunctionElement

_MIGRATION_LOCK = 0x67616D65
_POSTGRESQL_LAST_IDS = """
    SELECT table_name, pg_sequence_last_value(pg_get_serial_sequence(quote_ident(table_name), 'id'))
    FROM information_schema.columns WHERE table_schema = current_schema() AND column_name = 'id'
"""


class Database:
    def __init__(self, url: str) -> None:
        self.is_sqlite = make_url(url).get_backend_name() == "sqlite"
        timeouts = {"timeout": 60} if self.is_sqlite else {"connect_timeout": 5}
        self.engine = create_engine(url, connect_args=timeouts, pool_pre_ping=True, max_overflow=40)
        self._reader = self.engine
        if self.is_sqlite:
            event.listen(self.engine, "connect", _prepare_sqlite)
        else:
            self._reader = self.engine.execution_options(isolation_level="AUTOCOMMIT")

    def read(self) -> Session:
        """Open a session that holds no lock between statements. Never write with it."""
        return Session(self._reader, autoflush=False)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Open a transaction. Keep it short: on SQLite every other writer waits for it."""
        with Session(self.engine, expire_on_commit=False) as session, session.begin():
            self._begin(session.connection())
            yield session

    def now(self) -> float:
        with self.read() as session:
            return session.execute(select(Clock())).scalar_one()

    def revision(self) -> str | None:
        """Return the id of the last migration that was applied, or None for a new database."""
        from alembic.migration import MigrationContext

        with self.engine.connect() as connection:
            return MigrationContext.configure(connection).get_current_revision()

    def migrate(self, revision: str = "head") -> None:
        """Bring the tables up to date. Any number of processes may do so at once."""
        from alembic import command
        from alembic.config import Config

        with self.engine.connect() as connection:
            if self.is_sqlite:
                # A migration rebuilds a table by dropping it, which would cascade.
                connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
                connection.detach()
            else:
                connection.execute(
                    text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK}
                )
            self._begin(connection)
            config = Config(attributes={"connection": connection})
            folder = str(Path(__file__).with_name("migrations"))
            config.set_main_option("script_location", folder.replace("%", "%%"))
            # SQLite forgets the last id of a table that is rebuilt.
            before = last_ids(connection) if self.is_sqlite else {}
            command.upgrade(config, revision)
            skip_ids(connection, before)
            connection.commit()

    def _begin(self, connection: Connection) -> None:
        if self.is_sqlite:  # else a transaction that reads and then writes can fail at once
            connection.exec_driver_sql("BEGIN IMMEDIATE")


def last_ids(connection: Connection) -> dict[str, int]:
    """Return the highest id that each table has given out, even if that row has been deleted."""
    if connection.dialect.name != "sqlite":
        query = _POSTGRESQL_LAST_IDS
    elif connection.scalar(text("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'")):
        query = "SELECT name, seq FROM sqlite_sequence"
    else:
        return {}
    return {table: last for table, last in connection.execute(text(query)) if last}


def skip_ids(connection: Connection, ids: Mapping[str, int]) -> None:
    """Raise each table's id counter to at least `ids[table]`, so that new rows get higher ids."""
    current = last_ids(connection) if ids else {}
    statements = ["SELECT setval(pg_get_serial_sequence(:table, 'id'), :last)"]
    if connection.dialect.name == "sqlite":
        statements = [
            "DELETE FROM sqlite_sequence WHERE name = :table",
            "INSERT INTO sqlite_sequence VALUES (:table, :last)",
        ]
    for table, last in ids.items():
        if last > current.get(table, 0):
            for statement in statements:
                connection.execute(text(statement), {"table": table, "last": last})


def wal_is_safe(version: tuple[int, int, int]) -> bool:
    """Whether this SQLite has the fix for a write-ahead log corrupted by concurrent writers."""
    fixed_from = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}
    return version >= fixed_from.get(version[:2], (3, 51, 3))


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    connection.execute("PRAGMA foreign_keys=ON")
    if wal_is_safe(sqlite3.sqlite_version_info):
        connection.execute("PRAGMA journal_mode=WAL")


class Clock(FunctionElement[float]):
    """Unix time by the database's clock, so that hosts need not agree on the time."""

    type = Double()
    inherit_cache = True


@compiles(Clock, "sqlite")
def _sqlite_clock(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(Clock, "postgresql")
def _postgresql_clock(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"
