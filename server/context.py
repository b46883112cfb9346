"""Access to the current request's lab, logged-in user and read-only database session."""

from typing import cast

from flask import Flask, current_app, g
from sqlalchemy.orm import Session

from server.runtime.lab import Lab
from workers.store.tables import User


def install(app: Flask, opened_lab: Lab) -> None:
    app.extensions["lab"] = opened_lab

    @app.teardown_appcontext
    def close(_: BaseException | None) -> None:
        if "reader" in g:
            g.reader.close()


def lab() -> Lab:
    return cast(Lab, current_app.extensions["lab"])


def user() -> User:
    return cast(User, g.user)


def reader() -> Session:
    if "reader" not in g:
        g.reader = lab().database.read()
    return cast(Session, g.reader)
