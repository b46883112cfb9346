"""Turn exceptions into short error messages: JSON for the API, and an HTML page for the portal."""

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

_NOT_JSON = "The body is not JSON. Send JSON, with Content-Type: application/json."
_DISK_FULL = "The server's disk is full. Free some space, then try again."


class Unconfirmed(Exception):
    """A warning that the user must accept before the request is carried out."""


def is_disk_full(error: OperationalError | OSError) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return "full" in str(error.orig) or "No space" in str(error.orig)


def wants_json() -> bool:
    return request.path.startswith((PREFIX, "/healthz"))


def error_response(message: str, status: int) -> Response:
    body = (
        jsonify(error=message) if wants_json() else render_template("error.html", message=message)
    )
    return make_response(body, status)


def invalid_request(error: ValidationError) -> Response:
    if error.errors()[0]["input"] is None and not error.errors()[0]["loc"]:
        return error_response(_NOT_JSON, 422)
    return error_response(explain(error), 422)


def install(app: Flask) -> None:
    app.register_error_handler(ValidationError, invalid_request)

    @app.errorhandler(InputError)
    def bad_input(error: InputError) -> Response:
        return error_response(str(error), 422)

    @app.errorhandler(Unconfirmed)
    def unconfirmed(warning: Unconfirmed) -> Response:
        message = f"{warning} To go ahead, send the request again with ?confirm=true."
        return make_response(jsonify(error=message, warning=str(warning)), 409)

    @app.errorhandler(ClientDisconnected)
    def disconnected(_: ClientDisconnected) -> Response:
        return error_response("The connection broke during the request. Send it again.", 408)

    @app.errorhandler(NoResultFound)
    def deleted_meanwhile(_: NoResultFound) -> Response:
        return error_response("The record has just been deleted.", 404)

    @app.errorhandler(CSRFError)
    def stale_page(_: CSRFError) -> Response:
        return error_response("This page is out of date. Reload it and try again.", 400)

    @app.errorhandler(HTTPException)
    def http_error(error: HTTPException) -> Response:
        response = error_response(error.description or error.name, error.code or 500)
        response.headers.extend(pair for pair in error.get_headers() if pair[0] != "Content-Type")
        return response

    @app.errorhandler(OperationalError)
    def database_error(error: OperationalError) -> Response:
        log.warning("The database could not be reached: %s", error.orig)
        if is_disk_full(error):
            return error_response(_DISK_FULL, 507)
        return error_response("The database cannot be reached. Try again in a moment.", 503)

    @app.errorhandler(OSError)
    def file_error(error: OSError) -> Response:
        log.exception("%s %s failed", request.method, request.path)
        if is_disk_full(error):
            return error_response(_DISK_FULL, 507)
        return error_response(f"The server could not use its files ({error.strerror}).", 500)
