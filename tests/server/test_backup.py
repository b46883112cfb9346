import shutil
import sqlite3
from contextlib import closing

import pytest

from server.app import create_app
from server.runtime.lab import Lab
from tests.support.program import gametrics
from workers.settings import Settings
from workers.store import backup, checksums
from workers.store.database import Database, last_ids, skip_ids
from workers.store.tables import Base

default_database = pytest.mark.parametrize("settings", ["default"], indirect=True)


@pytest.fixture(params=["onto sqlite", "onto postgresql"])
def new(request, tmp_path):
    """The settings of the server to restore onto."""
    is_sqlite = request.param == "onto sqlite"
    url = None if is_sqlite else request.getfixturevalue("postgres").new_database()
    return Settings(data=tmp_path / "new", database_url=url)


def backed_up(portal):
    backup.back_up(portal.lab.database, portal.lab.disk, copy := portal.lab.disk.root.parent / "b")
    return copy


def restored(portal, copy, settings):
    """Ada's client of a server that was restored from the backup."""
    with backup.verified(copy, copy.parent) as verified:
        lab = Lab.open(settings)
        backup.restore(verified, lab.database, lab.disk)
    client = create_app(settings).test_client()
    client.environ_base |= portal.api.environ_base
    return client


def as_version_0_3(copy, *statements):
    """Rewrite a backup with the tables of version 0.3, and with no manifest."""
    (copy / checksums.MANIFEST).unlink()
    (copy / "gametrics.db").rename(newer := copy.parent / "newer.db")
    (old := Database(f"sqlite:///{copy / 'gametrics.db'}")).migrate("0005")
    old.engine.dispose()
    with closing(sqlite3.connect(copy / "gametrics.db", isolation_level=None)) as connection:
        connection.execute("ATTACH ? AS newer", [str(newer)])
        for table in Base.metadata.tables:
            if columns := [
                f'"{c[1]}"' for c in connection.execute(f"PRAGMA main.table_info({table})")
            ]:
                names = ", ".join(columns)
                connection.execute(f"INSERT INTO main.{table} SELECT {names} FROM newer.{table}")
        for statement in statements:
            connection.execute(statement)


def test_a_backup_is_restored_whole(portal, examples, tmp_path, new):
    job = portal.queue("morphology", *examples["morphology"])
    portal.worker.drain()
    gametrics("backup", tmp_path / "copy", env=portal.lab.settings.as_environment(), check=True)
    gametrics("restore", tmp_path / "copy", env=new.as_environment(), check=True)
    assert (
        "already has data"
        in gametrics("restore", tmp_path / "copy", env=new.as_environment()).stderr
    )

    app = create_app(new)
    with portal.lab.database.read() as before, app.extensions["lab"].database.read() as after:
        for table in Base.metadata.sorted_tables:
            query = table.select().order_by(*table.primary_key)
            assert before.execute(query).all() == after.execute(query).all()
    client = app.test_client()
    client.environ_base |= portal.api.environ_base
    for path in ("results/cells.csv", "results/report.html", "inputs/1/picture"):
        restored = client.get(f"/api/v1/jobs/{job}/{path}")
        assert (restored.status_code, restored.data) == (200, portal.get(f"jobs/{job}/{path}").data)
    assert client.post("/api/v1/studies", json={"name": "Next"}).json["id"] == 2


@default_database
@pytest.mark.parametrize(
    ("is_old", "name", "content", "cause"),
    [
        (False, "files/1/a.bin", None, "files/1/a.bin is missing"),
        (False, "files/1/a.bin", b"54321", "files/1/a.bin does not match its checksum"),
        (False, "secret.key", None, "secret.key is missing"),
        (False, "manifest.json", None, "manifest.json is missing"),
        (False, "manifest.json", b"{", "manifest.json is damaged"),
        (False, "gametrics.db", b"", "gametrics.db is damaged"),
        (True, "files/1/a.bin", None, "files/1/a.bin is missing"),
        (True, "files/1/a.bin", b"123", "files/1/a.bin has 3 bytes, not 5"),
        (True, "gametrics.db", b"", "gametrics.db is damaged"),
        (True, "gametrics.db", b"not a database", "gametrics.db is damaged"),
    ],
)
def test_a_damaged_backup_restores_nothing(portal, tmp_path, is_old, name, content, cause):
    portal.put(portal.sample(), "a.bin", b"12345")
    copy = backed_up(portal)
    if is_old:
        as_version_0_3(copy)
    (copy / name).unlink() if content is None else (copy / name).write_bytes(content)
    before = sorted(tmp_path.rglob("*"))
    refused = gametrics("restore", copy, "--data", tmp_path / "new")
    assert (refused.returncode, refused.stdout, cause in refused.stderr) == (1, "", True)
    assert sorted(tmp_path.rglob("*")) == before


@default_database
def test_what_is_left_is_backed_up_and_restored_only_on_request(portal, tmp_path):
    sample, copy, data = portal.sample(), tmp_path / "copy", portal.lab.disk.root
    for name in ("lost.bin", "damaged.bin", "sound.bin"):
        portal.put(sample, name, b"12345")
    (data / "files/1/lost.bin").unlink()
    assert "lost.bin is missing" in gametrics("backup", copy, "--data", data).stderr
    assert not copy.exists()
    gametrics("backup", copy, "--data", data, "--allow-missing", check=True)
    (copy / "files/1/damaged.bin").write_bytes(b"54321")
    done = gametrics("restore", copy, "--data", tmp_path / "new", "--allow-missing", check=True)
    assert done.stderr.count("Warning") == 2
    assert [path.name for path in tmp_path.glob("new/files/1/*")] == ["sound.bin"]


def test_a_backup_follows_a_deletion_that_happens_meanwhile(portal, tmp_path, monkeypatch):
    for _ in range(2):
        shutil.make_archive(tmp_path / "some", "zip", portal.lab.disk.root, "secret.key")
        portal.sample(tmp_path / "some.zip")
    copy_file = shutil.copy2

    def delete_then_copy(source, target):
        portal.api.delete("/api/v1/samples/1")
        copy_file(source, target)

    monkeypatch.setattr(shutil, "copy2", delete_then_copy)
    client = restored(portal, backed_up(portal), Settings(data=tmp_path / "new"))
    assert [client.get(f"/api/v1/samples/{n}").status_code for n in (1, 2)] == [404, 200]
    assert (tmp_path / "new/files/2/some.zip/secret.key").exists()


def test_a_folder_with_no_server_is_not_backed_up(settings, tmp_path):
    def refuse():
        before = sorted(tmp_path.rglob("*"))
        refused = gametrics("backup", tmp_path / "backups/1", env=settings.as_environment())
        assert (refused.returncode, "holds no server" in refused.stderr) == (1, True)
        assert sorted(tmp_path.rglob("*")) == before

    refuse()
    settings.data.mkdir()
    refuse()
    Lab.open(settings)  # as `gametrics doctor` does
    refuse()


def add_job(client):
    """Return the ids of a new study, and of its sample, file and job."""

    def post(path, **body):
        return client.post(f"/api/v1/{path}", json=body).json["id"]

    study = post("studies", name="Study")
    sample = post(f"studies/{study}/samples", name="Sample", species="mouse")
    file = client.put(f"/api/v1/samples/{sample}/files/a.tif", data=b"x").json["id"]
    return study, sample, file, post("jobs", sample_id=sample, kind="follicles")


def test_the_ids_of_deleted_rows_are_not_given_again(portal, new):
    for _ in range(3):
        add_job(portal.api)
    for study in (2, 3):
        portal.api.delete(f"/api/v1/studies/{study}")
    portal.sql("DELETE FROM events")
    assert add_job(restored(portal, backed_up(portal), new)) == (4, 4, 4, 4)


@default_database
@pytest.mark.parametrize(
    "trace",
    ["audit log", *(pytest.param(t, marks=pytest.mark.slow) for t in ("kept model", "parameters"))],
)
def test_an_old_backup_without_counters_reuses_no_job_id(portal, new, trace):
    for _ in range(3):
        add_job(portal.api)
    for job in (2, 3):
        portal.api.delete(f"/api/v1/jobs/{job}")
    as_version_0_3(copy := backed_up(portal), *["DELETE FROM main.events"] * (trace != "audit log"))
    if trace == "kept model":
        (copy / "models").mkdir()
        (copy / "models/job-3").write_bytes(b"weights")
    if trace == "parameters":
        with closing(sqlite3.connect(copy / "gametrics.db", isolation_level=None)) as connection:
            connection.execute("""UPDATE jobs SET parameters = '{"model": "job-3"}'""")
    gametrics("restore", copy, "--allow-missing", env=new.as_environment(), check=True)
    client = create_app(new).test_client()
    client.environ_base |= portal.api.environ_base
    assert add_job(client)[-1] == 4


@default_database
def test_no_login_is_restored(portal, tmp_path):
    browser = portal.browser()
    restored(portal, backed_up(portal), new := Settings(data=tmp_path / "new"))
    client = create_app(new).test_client()
    client.set_cookie("gametrics", browser.get_cookie("gametrics").value)
    assert client.get("/").status_code == 302


def test_a_migration_that_rebuilds_a_table_keeps_its_last_id(tmp_path):
    database = Database(f"sqlite:///{tmp_path / 'old.db'}")
    database.migrate("0002")
    with database.write() as session:
        skip_ids(session.connection(), {"samples": 7})
    database.migrate()
    with database.engine.connect() as connection:
        assert last_ids(connection)["samples"] == 7
