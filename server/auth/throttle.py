"""Slow down the guessing of passwords. Attempts are kept in the database, for all web processes."""

from datetime import timedelta

from flask import request
from sqlalchemy import delete, func, select
from werkzeug.exceptions import TooManyRequests

from server.auth import accounts
from server.context import lab, reader
from workers.store.tables import LoginAttempt, User, utc_now

_MINUTES = 15
_PAIR, _NAME, _ADDRESS = 5, 30, 60
"""Failures allowed for a name from one address, for a name, and from an address."""


def checked_user(name: str, password: str) -> User | None:
    """An attempt counts before the password is checked, so that many at once gain nothing."""
    digest = accounts.name_digest(name)
    attempt = LoginAttempt(name_sha256=digest, address=request.remote_addr or "")
    named, here = LoginAttempt.name_sha256 == digest, LoginAttempt.address == attempt.address
    counts = select(*(func.count().filter(own) for own in (named & here, named, here)))
    counts = counts.where(LoginAttempt.created_at > utc_now() - timedelta(minutes=_MINUTES))

    def refuse_past(own: int) -> None:
        failures = zip(reader().execute(counts).one(), (_PAIR, _NAME, _ADDRESS), strict=True)
        if any(count - own >= most for count, most in failures):
            message = f"There were too many wrong passwords. Try again in {_MINUTES} minutes."
            raise TooManyRequests(message, retry_after=60 * _MINUTES)

    refuse_past(0)
    with lab().database.write() as session:
        session.add(attempt)
    refuse_past(1)
    if known := accounts.user_with_password(reader(), name, password):
        with lab().database.write() as session:
            session.execute(delete(LoginAttempt).where(named & here))
    return known
