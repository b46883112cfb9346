from tests.support.program import gametrics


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


def test_the_doctor_names_stored_files_that_are_lost(portal, examples):
    portal.analysed("morphology", *examples["morphology"])
    root = portal.lab.disk.root

    def finding():
        lines = gametrics("doctor", env=portal.lab.settings.as_environment()).stdout.splitlines()
        return next(line for line in lines if "Stored files" in line)

    assert finding().startswith("ok")
    upload, table = next(root.glob("files/1/*")), next(root.glob("results/1/*/cells.csv"))
    upload.write_bytes(b"short")
    table.unlink()
    portal.sql("""UPDATE jobs SET parameters = '{"model": "job-7"}'""")
    found = finding()
    assert found.startswith("FAIL")
    assert f"files/1/{upload.name} has 5 bytes" in found
    assert "cells.csv is missing; models/job-7 is missing" in found
