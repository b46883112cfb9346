import re
import time
from io import BytesIO

import openslide
import pytest
from openapi_spec_validator import validate
from PIL import Image

from server.app import create_app
from server.auth import accounts
from tests.support.portal import Portal
from tests.support.program import PASSWORD, gametrics
from workers.jobs.janitor import tidy

PUBLIC = {"static", "result.static", "openapi", "healthz", "account.log_in", "account.set_up"}
QUERIES = {"progress": "?jobs=1", "crop": "?x=50&y=50&size=40", "track": "?track=0"}


def requests(portal):
    """Every route that is not public, aimed at the first record of each kind."""
    for rule in portal.app.url_map.iter_rules():
        if rule.endpoint not in PUBLIC:
            path = re.sub(r"<int:\w*id>", "1", rule.rule)
            path = re.sub(r"<.+?>", "summary.json", re.sub(r"<int:.+?>", "0", path))
            if path.endswith(("/video", "/tracks", "/track")):
                path = path.replace("/1/inputs/1", "/2/inputs/2")
            path += QUERIES.get(path.rpartition("/")[2], "")
            yield from ((method, path) for method in rule.methods - {"OPTIONS"})


def test_a_stranger_gets_nothing(portal):
    stranger = portal.app.test_client()
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        for method, path in requests(portal):
            answer = stranger.open(path, method=method, headers=headers)
            assert answer.status_code == (401 if path.startswith("/api/") else 302), path


BODIES = {
    "/api/v1/studies/1/samples": {"name": "x", "species": "cat"},
    "/api/v1/studies/1/members": {"name": "bob"},
    "/api/v1/studies/1/schedules": {"folder": "/", "kind": "follicles", "parameters": {}},
    "/api/v1/samples/1/missing-files": {"still_count": True},
    "/api/v1/jobs": {"sample_id": 1, "kind": "follicles"},
    "/api/v1/users": {"name": "eve", "password": PASSWORD},
    "/api/v1/roots": {"path": "/"},
    "/api/v1/jobs/1/reviews": {"reviews": []},
    "/api/v1/studies/1/hyperactivation": {"species": "cat", "control": "a", "treated": "b"},
    "/api/v1/studies/1/promote": {"kind": "follicles", "species": "mouse", "model": "follicles"},
    "/api/v1/studies/1/training": {"kind": "follicles", "species": "mouse"},
    "/api/v1/studies/1/roll-back": {"kind": "follicles", "species": "mouse"},
}
OWN = (
    "/account",
    "/logout",
    "/api/v1/password",
    "/api/v1/tokens",
    "/api/v1/examples",
    "/api/v1/microscopes",
)
SECRET = "Confidential"


@pytest.fixture
def private(portal, examples, tmp_path):
    """A study of Ada's with one record of every kind."""
    [slide], settings = examples["follicles"]
    sample = portal.sample(slide, species="mouse", name=SECRET)
    portal.post("jobs", sample_id=sample, kind="follicles", parameters=settings, tonight=True)
    portal.sql("UPDATE jobs SET open_until = 1e12")
    portal.worker.drain()
    (folder := tmp_path / SECRET).mkdir()
    portal.allow(folder)
    portal.post("studies/1/schedules", folder=str(folder), kind="follicles", parameters=settings)
    portal.sql("UPDATE schedules SET notes = '[\"late\"]'")
    portal.sql("DELETE FROM roots")
    portal.post("studies/1/checks")
    portal.queue("motility", *examples["motility"])
    portal.worker.drain()


def is_about_a_record(path):
    return re.search(r"/[12]\b", path)


def walk(portal, client):
    for method, path in requests(portal):
        if not path.startswith(OWN) and (method, path) != ("POST", "/api/v1/studies"):
            yield method, path, client.open(path, method=method, json=BODIES.get(path, {}))


def test_a_study_is_private_to_its_members(portal, private):
    for method, path, answer in walk(portal, portal.user("bob")):
        if is_about_a_record(path) or method not in ("GET", "HEAD"):
            assert answer.status_code in (403, 404), path
            assert answer.status_code == 404 or re.search("users|roots", path), path
        assert SECRET not in answer.text, path
        assert not re.search(r'"id": ?1\b', answer.text), path
    for method, path in requests(portal):
        if method == "GET" and is_about_a_record(path):
            assert portal.api.get(path).status_code == portal.admin.get(path).status_code == 200, (
                path
            )
    assert all(
        SECRET in portal.api.get(page).text for page in ("/", "/morning", "/api/v1/morning.csv")
    )
    assert '"id":1' in portal.get("progress?jobs=1").text


def test_an_open_study_can_be_seen_but_not_changed(portal, private):
    portal.sql("UPDATE studies SET is_open = true")
    for method, path, answer in walk(portal, portal.user("bob")):
        if method not in ("GET", "HEAD"):
            assert answer.status_code == 403, path
        elif is_about_a_record(path):
            assert answer.status_code == 200, path


def test_members_come_and_go(portal):
    portal.sample()
    bob = portal.user("bob")
    added = portal.post("studies/1/members", name="Bob")["id"]
    assert bob.patch("/api/v1/samples/1", json={"subject": "M1"}).json["subject"] == "M1"
    assert portal.api.delete(f"/api/v1/studies/1/members/{added}").status_code == 204
    assert bob.get("/api/v1/samples/1").status_code == 404
    assert portal.api.delete("/api/v1/studies/1/members/1").status_code == 409


def test_only_administrators_administer(portal):
    for path in (
        "/status",
        "/users",
        "/audit",
        "/api/v1/status",
        "/api/v1/users",
        "/api/v1/events",
    ):
        assert (portal.api.get(path).status_code, portal.admin.get(path).status_code) == (403, 200)


def test_a_new_password_or_being_shut_out_ends_logins(portal):
    browser = portal.browser()
    change = {"current": "wrong", "password": "another horse"}
    assert portal.api.put("/api/v1/password", json=change).status_code == 403
    assert browser.get("/").status_code == 200
    portal.api.put("/api/v1/password", json=change | {"current": PASSWORD})
    assert browser.get("/").status_code == 302
    portal.admin.patch("/api/v1/users/1", json={"is_active": False})
    assert portal.get("studies").status_code == 401
    assert portal.fill(browser, "/login", name="ada", password="another horse").status_code == 401


def test_logging_out_ends_that_login_on_the_server(portal):
    browser, other, copy = portal.browser(), portal.browser(), portal.app.test_client()
    copy.set_cookie("gametrics", browser.get_cookie("gametrics").value)
    assert copy.get("/").status_code == 200
    portal.fill(browser, "/logout")
    assert (copy.get("/").status_code, other.get("/").status_code) == (302, 200)


def test_being_let_back_in_revives_no_login(portal):
    browser = portal.browser()
    for is_active in (False, True):
        portal.admin.patch("/api/v1/users/1", json={"is_active": is_active})
    assert (browser.get("/").status_code, portal.browser().get("/").status_code) == (302, 200)


def test_changing_ones_password_ends_only_the_other_logins(portal):
    browser, other = portal.browser(), portal.browser()
    change = {"current": PASSWORD, "password": "another horse"}
    browser.put("/api/v1/password", json=change, headers={"X-CSRFToken": portal.csrf(browser)})
    assert (browser.get("/").status_code, other.get("/").status_code) == (200, 302)


def test_a_login_does_not_outlive_a_reset_during_its_password_check(portal, monkeypatch):
    check = accounts.user_with_password

    def check_then_reset(*arguments):
        known = check(*arguments)
        portal.sql("UPDATE users SET password_hash = 'another'")
        return known

    monkeypatch.setattr(accounts, "user_with_password", check_then_reset)
    assert portal.browser().get("/").status_code == 302


def test_logins_expire_and_are_cleared(portal):
    old = portal.browser()
    portal.sql("UPDATE logins SET created_at = '2020-01-01 00:00:00'")
    new = portal.browser()
    assert old.get("/").status_code == 302
    tidy(portal.lab.database, portal.lab.settings, time.time())
    assert (len(portal.sql("SELECT * FROM logins")), new.get("/").status_code) == (1, 200)


@pytest.mark.parametrize("way", ["portal", "command"])
def test_a_password_reset_lifts_that_users_lockout(portal, way):
    def log_in(name, password):
        browser = portal.app.test_client()
        return portal.fill(browser, "/login", name=name, password=password).status_code

    for name in ("Ada", "bob"):
        assert [log_in(name, "guess") for _ in range(6)][-1] == 429
    if way == "portal":
        portal.admin.patch("/api/v1/users/1", json={"password": "another horse"})
    else:
        run = {"input": "another horse", "env": portal.lab.settings.as_environment()}
        gametrics("user", "password", "ada", "--password-stdin", check=True, **run)
    assert (log_in("ada", "another horse"), log_in("bob", "guess")) == (302, 429)


def test_guessing_passwords_is_throttled(portal):
    def log_in(password, address):
        browser = portal.app.test_client()
        browser.environ_base |= {"REMOTE_ADDR": address, "HTTP_X_FORWARDED_FOR": password}
        return portal.fill(browser, "/login", name="ADA", password=password).status_code

    assert [log_in(f"guess{n}", "192.0.2.1") for n in range(6)] == [401] * 5 + [429]
    assert (log_in(PASSWORD, "192.0.2.1"), log_in(PASSWORD, "192.0.2.2")) == (429, 302)
    portal.sql("UPDATE login_attempts SET created_at = '2020-01-01 00:00:00'")
    assert log_in(PASSWORD, "192.0.2.1") == 302


def test_cookies_are_secure_behind_tls(settings):
    app = create_app(settings.model_copy(update={"public_url": "https://lab.example"}))
    answer = app.test_client().get("/login")
    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(answer.headers["Set-Cookie"].split("; "))
    assert "default-src 'self'" in answer.headers["Content-Security-Policy"]


def test_the_audit_log_outlives_what_it_is_about(portal):
    portal.put(portal.sample(), "a.png", b"x")
    portal.api.delete("/api/v1/studies/1")
    events = portal.admin.get("/api/v1/events?q=study").json["events"]
    assert [(each["user"], each["action"], each["subject"]) for each in events] == [
        ("ada", "deleted", "study 1 Sample"),
        ("ada", "uploaded", "study 1 Sample / sample 1 Sample / a.png"),
    ]


def test_a_label_or_macro_image_is_never_served(portal, data):
    slide = data / "slides" / "CMU-1-Small-Region.svs"
    portal.queue("follicles", [slide], {"species": "mouse"})
    portal.worker.drain()
    with openslide.OpenSlide(slide) as opened:
        hidden = [*opened.associated_images.values()]
        shape = opened.dimensions[0] / opened.dimensions[1]
    assert len(hidden) == 3
    answers = (
        portal.api.get(path)
        for method, path in requests(portal)
        if method == "GET" and "/inputs/1" in path
    )
    served = [Image.open(BytesIO(a.data)) for a in answers if a.mimetype.startswith("image")]
    assert len(served) >= 3
    assert all(i.width / i.height in (1, pytest.approx(shape, abs=0.01)) for i in served)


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
