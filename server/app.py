"""The Flask application."""

import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from flask import Blueprint, Flask, Response, request
from flask_openapi3 import Info, OpenAPI
from jinja2 import StrictUndefined
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.routing import IntegerConverter

from server import context, errors
from server.api import account as account_api
from server.api import (
    administration,
    checks,
    comparisons,
    examples,
    files,
    galleries,
    jobs,
    microscopes,
    models,
    pictures,
    reviews,
    schedules,
    studies,
    videos,
)
from server.api.schemas import PREFIX, Problem
from server.auth import login
from server.pages import account, lab_wide, records, reviewing
from server.pages import studies as study_pages
from server.runtime import reserve
from server.runtime.lab import Lab
from workers import __version__
from workers.catalogue import ANALYSES
from workers.core.parameters import settings_of
from workers.jobs.janitor import LOGIN_LIFETIME
from workers.settings import Settings

_ROUTES = (
    *(studies, files, jobs, pictures, videos, schedules, examples, account_api, administration),
    *(reviews, galleries, checks, comparisons, models, microscopes),
)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; worker-src blob:; "
    # The hash is of the one style rule that OpenSeadragon writes into the page.
    "style-src 'self' 'sha256-9xTiqzfwFaL2SGb1rmr8gysEwVVjIvqWAgmZgqFqpEE='; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class _SmallInteger(IntegerConverter):
    """An id in a URL. One that is too large for the database gives a 404 response."""

    regex = r"[0-9]{1,9}"


def create_app(settings: Settings | None = None) -> Flask:
    lab = Lab.open(settings or Settings())
    app = OpenAPI(
        "server",
        info=Info(title="Gametrics", version=__version__),
        security_schemes={"token": {"type": "http", "scheme": "bearer"}},
        responses={401: Problem, 404: Problem},
        validation_error_model=Problem,
        validation_error_callback=errors.invalid_request,
        doc_ui=False,
    )
    app.config.update(
        SECRET_KEY=_secret_key(lab.settings.data / "secret.key"),
        SESSION_COOKIE_NAME="gametrics",
        SESSION_COOKIE_SECURE=(lab.settings.public_url or "").startswith("https"),
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=LOGIN_LIFETIME,
        MAX_CONTENT_LENGTH=2**24,  # the upload routes raise this limit
    )
    proxies = lab.settings.proxies
    app.wsgi_app = ProxyFix(app.wsgi_app, x_for=proxies, x_proto=proxies)  # type: ignore[method-assign]
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.url_map.converters["int"] = _SmallInteger
    app.jinja_env.undefined = StrictUndefined
    app.jinja_env.globals.update(ANALYSES=ANALYSES, settings_of=settings_of, lab=lab.settings)
    context.install(app, lab)
    login.install(app)
    _install_disk_reserve(app, lab.disk.root)
    errors.install(app)

    for routes in _ROUTES:
        app.register_api(routes.api)
    app.add_url_rule(f"{PREFIX}/openapi.json", "openapi", login.public(lambda: app.api_doc))
    for pages in (account.pages, study_pages.pages, records.pages, reviewing.pages, lab_wide.pages):
        app.register_blueprint(pages)

    @app.get("/healthz", doc_ui=False)
    def healthz() -> dict[str, str]:
        """Report whether the database answers. This route needs no login."""
        lab.database.now()
        return {"status": "ok"}

    folders = {"template_folder": "templates", "static_folder": "templates"}
    app.register_blueprint(Blueprint("result", "workers.reports", url_prefix="/result", **folders))  # type: ignore[arg-type]

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return app


def _install_disk_reserve(app: Flask, data: Path) -> None:
    """Free the reserved disk space during logins and deletions, and refill it straight after."""
    reserve.refill(data, reserve.OPENING_BYTES)

    def may_use_reserve() -> bool:
        is_login = request.endpoint in ("account.log_in", "account.log_out")
        return request.method == "DELETE" or (request.method == "POST" and is_login)

    @app.before_request
    def release() -> None:
        if may_use_reserve():
            reserve.release(data)

    @app.teardown_request
    def refill(_: BaseException | None) -> None:
        if may_use_reserve():
            reserve.refill(data)


def _secret_key(path: Path) -> str:
    """Read the key that signs cookies. A new one is hard-linked in, so processes cannot race."""
    if not path.exists():
        with NamedTemporaryFile("w", dir=path.parent) as new, suppress(FileExistsError):
            print(secrets.token_hex(), file=new, flush=True)
            path.hardlink_to(new.name)
    return path.read_text()
