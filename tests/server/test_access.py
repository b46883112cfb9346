import re

import pytest
from openapi_spec_validator import validate

from server import accounts
from server.app import create_app
from tests.support.portal import Portal
from tests.support.program import PASSWORD

PUBLIC = {"static", "result.static", "openapi", "account.log_in", "account.set_up"}


def requests(portal):
    """Every route that is not public, aimed at the first record of each kind."""
    for rule in portal.app.url_map.iter_rules():
        if rule.endpoint not in PUBLIC:
            path = re.sub(r"<int:\w*id>", "1", rule.rule)
            path = re.sub(r"<.+?>", "summary.json", re.sub(r"<int:.+?>", "0", path))
            yield from ((method, path) for method in rule.methods - {"OPTIONS"})


def test_a_stranger_gets_nothing(portal):
    stranger = portal.app.test_client()
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        for method, path in requests(portal):
            answer = stranger.open(path, method=method, headers=headers)
            assert answer.status_code == (401 if path.startswith("/api/") else 302), path


def test_a_study_is_private_to_its_members(portal, examples):
    portal.queue("follicles", *examples["follicles"])
    portal.worker.drain()
    outsider, admin = portal.user("bob"), portal.user("root", admin=True)
    bodies = {"/api/v1/studies/1/samples": {"name": "x", "species": "cat"}}
    for method, path in requests(portal):
        if "/1" in path.removeprefix("/api/v1"):
            assert outsider.open(path, method=method, json=bodies.get(path)).status_code == 404, (
                path
            )
            if method == "GET":
                assert portal.api.get(path).status_code == admin.get(path).status_code == 200, path
    job = {"sample_id": 1, "kind": "follicles"}
    assert outsider.post("/api/v1/jobs", json=job).status_code == 404
    assert outsider.get("/api/v1/jobs").json == {"jobs": []}
    assert outsider.get("/api/v1/studies").json == {"studies": []}
    assert "/studies/1" not in outsider.get("/").text


def test_a_cookie_alone_changes_nothing(portal):
    browser = portal.browser()
    assert browser.post("/api/v1/studies", json={"name": "x"}).status_code == 400
    assert browser.post("/logout").status_code == 400
    headers = {"X-CSRFToken": portal.csrf(browser)}
    assert browser.post("/api/v1/studies", json={"name": "x"}, headers=headers).status_code == 201
    portal.fill(browser, "/logout")
    assert browser.get("/").status_code == 302


@pytest.mark.parametrize(
    ("name", "password", "status"),
    [(" Ada ", PASSWORD, 302), ("ada", "wrong", 401), ("nobody", PASSWORD, 401), ("a\0", "", 401)],
)
def test_logging_in(portal, name, password, status):
    browser = portal.app.test_client()
    assert portal.fill(browser, "/login", name=name, password=password).status_code == status


def test_login_leads_only_to_this_server(portal):
    for wanted, reached in [("/jobs/1", "/jobs/1"), ("//elsewhere", "/"), ("/\\elsewhere", "/")]:
        browser = portal.app.test_client()
        answer = portal.fill(browser, f"/login?next={wanted}", name="ada", password=PASSWORD)
        assert answer.location == reached


def test_the_setup_link_works_once(settings):
    app = create_app(settings)
    with app.extensions["lab"].database.write() as session:
        link = f"/setup/{accounts.new_setup_link(session)}"
    browser = app.test_client()
    form = {"name": "ada", "password": PASSWORD, "csrf_token": Portal.csrf(browser)}
    assert browser.get("/setup/guess").status_code == 404
    assert "differ" in browser.post(link, data=form | {"again": "typo"}).text
    assert browser.post(link, data=form | {"again": PASSWORD}).status_code == 302
    assert browser.get("/").status_code == 200
    assert browser.get(link).status_code == 404
    with app.extensions["lab"].database.write() as session:
        assert accounts.new_setup_link(session) is None


def test_secrets_are_stored_hashed_and_tokens_can_be_revoked(portal):
    made = portal.post("tokens", label="script")
    stored = str(portal.sql("SELECT * FROM tokens") + portal.sql("SELECT * FROM users"))
    assert made["token"] not in stored
    assert PASSWORD not in stored
    client, headers = portal.app.test_client(), {"Authorization": f"Bearer {made['token']}"}
    assert client.get("/api/v1/jobs", headers=headers).status_code == 200
    portal.api.delete(f"/api/v1/tokens/{made['id']}")
    assert client.get("/api/v1/jobs", headers=headers).status_code == 401


def test_openapi_describes_every_call(portal):
    described = portal.get("openapi.json").json
    validate(described)
    rules = {rule.rule for rule in portal.app.url_map.iter_rules() if rule.endpoint not in PUBLIC}
    calls = {re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule) for rule in rules if "/api/" in rule}
    assert set(described["paths"]) == calls
