"""Users, their logins and tokens, and the setup link. Only the hashes of secrets are stored."""

import hashlib
import secrets
from functools import cache

from sqlalchemy import delete, select
from sqlalchemy.orm import Session
from werkzeug.security import check_password_hash, generate_password_hash

from server.auth import audit
from workers.core.errors import InputError
from workers.formats.names import folded
from workers.jobs.janitor import LOGIN_LIFETIME
from workers.store.tables import Login, LoginAttempt, SetupLink, Token, User, utc_now

SHORTEST_PASSWORD = 8
_LONGEST_NAME = 100


def add_user(session: Session, name: str, password: str, is_admin: bool) -> User:
    name = folded(name.strip())
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise InputError(f"A user name has 1 to {_LONGEST_NAME} printable characters.")
    if find_user(session, name):
        raise InputError(f"The user {name} exists already. Choose another name.")
    user = User(name=name, password_hash=_hash_password(password), is_admin=is_admin)
    audit.record(session, "added", f"{'administrator' if is_admin else 'user'} {name}")
    session.add(user)
    if is_admin:
        session.execute(delete(SetupLink))
    session.flush()
    return user


def set_password(session: Session, user: User, password: str) -> None:
    """Set a new password, end the user's logins, and lift any lockout."""
    user.password_hash = _hash_password(password)
    end_logins(session, user)
    session.execute(delete(LoginAttempt).filter_by(name_sha256=name_digest(user.name)))
    audit.record(session, "changed the password of", f"user {user.name}")


def name_digest(name: str) -> str:
    """Return the hash of a user name, under which its failed logins are counted."""
    return _digest(folded(name.strip()))


def add_login(session: Session, user: User) -> str:
    """Store a new login, and return the secret for the browser's cookie.

    The secret is not valid if the user was deactivated or got a new password after `user` was read.
    """
    secret = secrets.token_urlsafe(32)
    unchanged = select(User.id).filter_by(id=user.id, password_hash=user.password_hash)
    if session.scalar(unchanged.where(User.is_active).with_for_update(key_share=True)):
        session.add(Login(sha256=_digest(secret), user_id=user.id))
    return secret


def user_with_login(session: Session, secret: str) -> User | None:
    query = select(User).join(Login).where(Login.sha256 == _digest(secret), User.is_active)
    return session.scalar(query.where(Login.created_at > utc_now() - LOGIN_LIFETIME))


def end_login(session: Session, secret: str) -> None:
    session.execute(delete(Login).filter_by(sha256=_digest(secret)))


def end_logins(session: Session, user: User) -> None:
    session.flush()  # the change to the user's row waits for any login that is being added
    session.execute(delete(Login).filter_by(user_id=user.id))


def find_user(session: Session, name: str) -> User | None:
    """Find a user by name, ignoring letter case and surrounding spaces."""
    name = folded(name.strip())
    return session.scalar(select(User).where(User.name == name)) if name.isprintable() else None


def user_with_password(session: Session, name: str, password: str) -> User | None:
    """Check a password. An unknown name takes just as long, so timing reveals no user names."""
    user = find_user(session, name)
    is_right = check_password_hash(user.password_hash if user else _dummy_password_hash(), password)
    return user if is_right and user and user.is_active else None


def add_token(session: Session, user: User, label: str) -> tuple[Token, str]:
    # The prefix keeps a token from starting with a dash, which a command would take for an option.
    secret = f"gmt_{secrets.token_urlsafe(32)}"
    token = Token(user_id=user.id, label=label, sha256=_digest(secret))
    session.add(token)
    audit.record(session, "made", f"token {label} for {user.name}")
    session.flush()
    return token, secret


def user_with_token(session: Session, secret: str) -> User | None:
    query = select(User).join(Token).where(Token.sha256 == _digest(secret), User.is_active)
    return session.scalar(query)


def new_setup_link(session: Session) -> str | None:
    """Replace the setup link and return its secret, or None if an administrator exists."""
    if session.scalar(select(User.id).where(User.is_admin).limit(1)):
        return None
    secret = secrets.token_hex(24)
    session.execute(delete(SetupLink))
    session.add(SetupLink(sha256=_digest(secret)))
    return secret


def is_setup_link(session: Session, secret: str) -> bool:
    """Check a setup link's secret, and lock its row so that it cannot be used twice."""
    return session.get(SetupLink, _digest(secret), with_for_update=True) is not None


def _hash_password(password: str) -> str:
    if len(password) < SHORTEST_PASSWORD:
        raise InputError(f"The password is too short. Use {SHORTEST_PASSWORD} characters or more.")
    return generate_password_hash(password)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


@cache
def _dummy_password_hash() -> str:
    return generate_password_hash(secrets.token_hex())
