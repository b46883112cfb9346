"""Slow down the guessing of passwords. Attempts are kept in the database, for all web processes."""

from datetime import timedelta

from flask import request
from sqlalchemy import delete, func, select
from werkzeug.exceptions import TooManyRequests

from server.auth import accounts
from server.context import lab, reader
from workers.store.tables import LoginAttempt, User, utc_now

_MINUTES = 15
_MAX_FAILURES = 5, 30, 60
"""The failures allowed for one name from one address, for one name, and from one address."""


def authenticate(name: str, password: str) -> User | None:
    """Return the user if the password is right, or raise 429 after too many wrong ones."""
    digest = accounts.name_digest(name)
    attempt = LoginAttempt(name_sha256=digest, address=request.remote_addr or "")
    same_name = LoginAttempt.name_sha256 == digest
    same_address = LoginAttempt.address == attempt.address
    counts = select(*map(func.count().filter, (same_name & same_address, same_name, same_address)))
    counts = counts.where(LoginAttempt.created_at > utc_now() - timedelta(minutes=_MINUTES))

    def enforce_limits(ignored: int) -> None:
        failures = zip(reader().execute(counts).one(), _MAX_FAILURES, strict=True)
        if any(count - ignored >= limit for count, limit in failures):
            message = f"There were too many wrong passwords. Try again in {_MINUTES} minutes."
            raise TooManyRequests(message, retry_after=60 * _MINUTES)

    # The attempt is stored before the password is checked, so parallel guesses all count.
    enforce_limits(0)
    with lab().database.write() as session:
        session.add(attempt)
    enforce_limits(1)
    if user := accounts.user_with_password(reader(), name, password):
        with lab().database.write() as session:
            session.execute(delete(LoginAttempt).where(same_name & same_address))
    return user
