import hashlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from PIL import Image
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from server.app import create_app
from server.runtime.lab import Lab
from workers.store.database import Clock, Database, wal_is_safe
from workers.store.tables import Base, Sample, Study

SUMMARY_0_1 = {
    "kind": "morphology",
    "version": "0.1.0",
    "parameters": {"species": "human", "mpp": None, "model": "normality", "single": False},
    "models": [{"name": "normality", "tested_on": "SMIDS", "sha256": "0" * 64}],
    "headings": {"sperm": {"label": "Sperm scored", "unit": ""}},
    "total": {"sperm": 1},
    "no_total": None,
    "intervals": {},
    "plots": {},
    "files": [{"file": "a.png", "sha256": "c", "error": None, "figures": {"sperm": 1}}],
    **{key: [] for key in ("notes", "details", "outputs")},
}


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


def test_what_version_0_1_stored_opens_whole(settings):
    settings.data.mkdir()
    old = Database(settings.database)
    old.migrate("0001")
    time_, summary = "'2027-01-02 10:00:00'", json.dumps(SUMMARY_0_1)
    with old.write() as session:
        for statement in (
            f"users VALUES (1, 'ada', 'x', true, {time_})",
            f"tokens VALUES (1, 1, 't', '{hashlib.sha256(b'secret').hexdigest()}', {time_})",
            f"studies VALUES (1, 'Ageing', {time_})",
            f"samples VALUES (1, 1, 'Donor', 'human', 'D1', 'treated', false, {time_})",
            f"files VALUES (1, 1, 'a.png', 'a.png', 9, true, {time_})",
            "jobs (id, study_id, sample_id, user_id, kind, action, parameters, priority, state, "
            "version, made_model, summary, results_folder, created_at, finished_at) VALUES (1, 1, "
            f"1, 1, 'morphology', 'analyse', '{json.dumps(SUMMARY_0_1['parameters'])}', 0, 'done', "
            f"'0.1.0', false, '{summary}', 'r', {time_}, {time_})",
            "job_inputs (id, job_id, file_id, name, subject, sha256) "
            "VALUES (1, 1, 1, 'a.png', '', 'c')",
            "cells (job_id, part_id, file, x, y, label, confidence, length_px, width_px, angle) "
            "VALUES (1, 1, 'a.png', 20, 30, 'normal', 0.9, 12, 8, 0)",
        ):
            session.connection().exec_driver_sql(f"INSERT INTO {statement}")
    (folder := settings.data / "files" / "1").mkdir(parents=True)
    Image.new("RGB", (60, 60)).save(folder / "a.png")
    client = create_app(settings).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = "Bearer secret"
    assert client.get("/api/v1/jobs/1").json["summary"]["total"] == {"sperm": 1}
    assert client.get("/api/v1/samples/1").json["subject"] == "D1"
    [mark] = client.get("/api/v1/jobs/1/inputs/1/marks").json["marks"]
    assert (mark["label"], mark["x"], mark["radius"]) == ("normal", 20, 9)
    assert all(
        client.get(page).status_code == 200 for page in ("/studies/1", "/samples/1", "/jobs/1")
    )
    compared = client.get("/api/v1/studies/1/comparison?kind=morphology").json
    assert compared["series"][0]["title"] == "human, normality 00000000"
    assert compared["groups"][0]["mean"] == 1
