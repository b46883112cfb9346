"""Manage accounts from the server's own machine."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from server.cli.options import data_option, open_lab

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from workers.store.tables import User

stdin_option = click.option(
    "--password-stdin", is_flag=True, help="Read the password from standard input."
)


@click.group()
def user() -> None:
    """Add a user, set a password, or make an API token."""


@user.command()
@click.argument("name")
@stdin_option
@click.option("--admin", is_flag=True, help="An administrator sees every study.")
@data_option
def add(name: str, password_stdin: bool, admin: bool, data: Path | None) -> None:
    """Add a user."""
    from server.auth import accounts

    new_password = _read_password(password_stdin)
    with open_lab(data=data).database.write() as session:
        accounts.add_user(session, name, new_password, admin)


@user.command()
@click.argument("name")
@stdin_option
@data_option
def password(name: str, password_stdin: bool, data: Path | None) -> None:
    """Set a user's password, which logs them out everywhere and lifts a lockout."""
    from server.auth import accounts

    new_password = _read_password(password_stdin)
    with open_lab(data=data).database.write() as session:
        accounts.set_password(session, _find_user(session, name), new_password)


@user.command()
@click.argument("name")
@data_option
def token(name: str, data: Path | None) -> None:
    """Print a new API token for a user."""
    from server.auth import accounts

    with open_lab(data=data).database.write() as session:
        _, secret = accounts.add_token(session, _find_user(session, name), "Command line")
    click.echo(secret)


def _read_password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=True))


def _find_user(session: "Session", name: str) -> "User":
    from server.auth import accounts

    if not (account := accounts.find_user(session, name)):
        raise click.ClickException(f"There is no user {name}. Add one: gametrics user add.")
    return account
