"""Every failure as one sentence: in JSON for programs, on a page for people."""

import errno
import logging

from flask import Flask, Response, jsonify, make_response, render_template, request
from flask_wtf.csrf import CSRFError
from pydantic import ValidationError
from sqlalchemy.exc import NoResultFound, OperationalError
from werkzeug.exceptions import ClientDisconnected, HTTPException

from server.api.schemas import PREFIX
from workers.core.errors import InputError
from workers.core.parameters import explain

log = logging.getLogger(__name__)

_FULL = "The server's disk is full. Free some space, then try again."


class Unconfirmed(Exception):
    """A warning that the user must accept before the request is carried out."""


def is_disk_full(error: OperationalError | OSError) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return "full" in str(error.orig) or "No space" in str(error.orig)


def wants_json() -> bool:
    return request.path.startswith((PREFIX, "/healthz"))


def problem(message: str, status: int) -> Response:
    body = (
        jsonify(error=message) if wants_json() else render_template("error.html", message=message)
    )
    return make_response(body, status)


def invalid(error: ValidationError) -> Response:
    if error.errors()[0]["input"] is None and not error.errors()[0]["loc"]:
        return problem("The body is not JSON. Send JSON, with Content-Type: application/json.", 422)
    return problem(explain(error), 422)


def install(app: Flask) -> None:
    app.register_error_handler(ValidationError, invalid)

    @app.errorhandler(InputError)
    def refused(error: InputError) -> Response:
        return problem(str(error), 422)

    @app.errorhandler(Unconfirmed)
    def unconfirmed(warning: Unconfirmed) -> Response:
        message = f"{warning} To go ahead, send the request again with ?confirm=true."
        return make_response(jsonify(error=message, warning=str(warning)), 409)

    @app.errorhandler(ClientDisconnected)
    def cut_off(_: ClientDisconnected) -> Response:
        return problem("The request stopped arriving. Send it again.", 408)

    @app.errorhandler(NoResultFound)
    def gone(_: NoResultFound) -> Response:
        return problem("It has just been deleted.", 404)

    @app.errorhandler(CSRFError)
    def stale(_: CSRFError) -> Response:
        return problem("This page is out of date. Reload it and try again.", 400)

    @app.errorhandler(HTTPException)
    def http(error: HTTPException) -> Response:
        response = problem(error.description or error.name, error.code or 500)
        response.headers.extend(pair for pair in error.get_headers() if pair[0] != "Content-Type")
        return response

    @app.errorhandler(OperationalError)
    def no_database(error: OperationalError) -> Response:
        log.warning("The database could not be reached: %s", error.orig)
        if is_disk_full(error):
            return problem(_FULL, 507)
        return problem("The database cannot be reached. Try again in a moment.", 503)

    @app.errorhandler(OSError)
    def no_disk(error: OSError) -> Response:
        log.exception("%s %s failed", request.method, request.path)
        if is_disk_full(error):
            return problem(_FULL, 507)
        return problem(f"The server could not use its files ({error.strerror}).", 500)
