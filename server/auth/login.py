"""Identify the user by token or cookie. Every route needs one unless it is marked `public`."""

from collections.abc import Callable
from typing import TypeVar

from flask import Flask, current_app, g, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError, CSRFProtect, validate_csrf
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized
from wtforms import ValidationError

from server.auth import accounts
from server.context import lab, reader
from server.errors import wants_json
from workers.store.tables import User

View = TypeVar("View", bound=Callable[..., ResponseReturnValue])


def public(view: View) -> View:
    vars(view)["is_public"] = True
    return view


def log_in(user: User) -> None:
    log_out()
    with lab().database.write() as writer:
        session["login"] = accounts.add_login(writer, user)
    session.permanent = True


def log_out() -> None:
    """End the login on the server too, so that a copy of the cookie stops working."""
    if "login" in session:
        with lab().database.write() as writer:
            accounts.end_login(writer, session["login"])
    session.clear()


def install(app: Flask) -> None:
    app.config.update(WTF_CSRF_CHECK_DEFAULT=False, WTF_CSRF_TIME_LIMIT=None)
    csrf = CSRFProtect(app)

    @app.before_request
    def identify() -> ResponseReturnValue | None:
        if (request.endpoint or "").endswith(("static", "healthz")):
            return None
        credentials = request.authorization
        token = (credentials.token or "") if credentials and credentials.type == "bearer" else None
        if token is not None:
            g.user = accounts.user_with_token(reader(), token)
        else:
            secret = session.get("login")
            g.user = accounts.user_with_login(reader(), secret) if secret else None
        view = current_app.view_functions.get(request.endpoint or "")
        if g.user is None and not getattr(view, "is_public", False):
            if wants_json():
                raise Unauthorized(
                    "The token is missing or not valid. Send `Authorization: Bearer TOKEN`, with "
                    "one from your account page or from `gametrics user token`.",
                    www_authenticate=WWWAuthenticate("bearer"),
                )
            return redirect(url_for("account.log_in", next=request.path))
        if token is None or g.user is None:  # a valid token cannot come from another site
            _check_csrf_header() if wants_json() else csrf.protect()
        return None


def _check_csrf_header() -> None:
    """Check only the header. `CSRFProtect` would parse the body, and refuse a large upload."""
    if request.method not in ("GET", "HEAD", "OPTIONS"):
        try:
            validate_csrf(request.headers.get("X-CSRFToken"))
        except ValidationError as error:
            raise CSRFError from error
