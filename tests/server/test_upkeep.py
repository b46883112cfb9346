import pytest

from server.app import create_app
from tests.support.program import gametrics
from workers.store.tables import Base


def test_the_status_says_what_is_not_running(portal, examples):
    job = portal.queue("motility", *examples["motility"])
    status = portal.admin.get("/api/v1/status").json
    assert [queue["waiting"] for queue in status["queues"]] == [0, 1, 0, 0]
    assert "No worker serves the videos queue" in portal.admin.get("/status").text
    assert "No worker for this analysis" in portal.api.get(f"/jobs/{job}").text
    assert portal.app.test_client().get("/healthz").json == {"status": "ok"}
    doctor = gametrics("doctor", env=portal.lab.settings.as_environment())
    failed = [line for line in doctor.stdout.splitlines() if line.startswith("FAIL")]
    assert (doctor.returncode, len(failed)) == (1, len(status["problems"]))


@pytest.mark.parametrize("onto", ["sqlite", "postgresql"])
def test_a_backup_is_restored_whole(portal, examples, tmp_path, request, onto):
    job = portal.queue("morphology", *examples["morphology"])
    portal.worker.drain()
    gametrics("backup", tmp_path / "copy", env=portal.lab.settings.as_environment(), check=True)
    url = request.getfixturevalue("postgres").new_database() if onto == "postgresql" else None
    new = portal.lab.settings.model_copy(update={"data": tmp_path / "new", "database_url": url})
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
