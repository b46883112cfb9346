"""Manage accounts from the server's own machine."""

import sys
from pathlib import Path

import click

from server.cli.options import data_option, server_settings


@click.group()
def user() -> None:
    """Add a user, or make an API token."""


@user.command()
@click.argument("name")
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input.")
@click.option("--admin", is_flag=True, help="An administrator sees every study.")
@data_option
def add(name: str, password_stdin: bool, admin: bool, data: Path | None) -> None:
    """Add a user."""
    from server import accounts
    from server.lab import Lab

    if password_stdin:
        password = sys.stdin.readline().rstrip("\r\n")
    else:
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True)
    with Lab.open(server_settings(data=data)).database.write() as session:
        accounts.add_user(session, name, password, admin)


@user.command()
@click.argument("name")
@data_option
def token(name: str, data: Path | None) -> None:
    """Print a new API token for a user."""
    from server import accounts
    from server.lab import Lab

    with Lab.open(server_settings(data=data)).database.write() as session:
        if not (owner := accounts.find_user(session, name)):
            raise click.ClickException(f"There is no user {name}. Add one: gametrics user add.")
        _, secret = accounts.add_token(session, owner, "Command line")
    click.echo(secret)
