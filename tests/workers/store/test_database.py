import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from server.lab import Lab
from workers.store.database import Clock, wal_is_safe
from workers.store.tables import Base, Sample, Study


def test_migrations_make_the_declared_tables(settings):
    Lab.open(settings)
    with Lab.open(settings).database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_foreign_keys_hold(settings):
    with pytest.raises(IntegrityError), Lab.open(settings).database.write() as session:
        session.add(Sample(study_id=99, name="orphan", species="mouse"))


def test_writers_that_read_first_wait_for_each_other(settings):
    database = Lab.open(settings).database
    with database.write() as session:
        session.add(Study(name=""))

    def append(_):
        with database.write() as session:
            session.get_one(Study, 1, with_for_update=True).name += "x"

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(append, range(30)))
    with database.read() as session:
        assert session.get_one(Study, 1).name == "x" * 30


def test_the_clock_is_in_seconds(settings):
    with Lab.open(settings).database.read() as session:
        assert session.scalar(select(Clock())) == pytest.approx(time.time(), abs=60)


def test_wal_only_where_it_is_fixed():
    safe, unsafe = (
        [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 52, 0)],
        [(3, 40, 1), (3, 45, 9), (3, 51, 2)],
    )
    assert all(map(wal_is_safe, safe))
    assert not any(map(wal_is_safe, unsafe))
