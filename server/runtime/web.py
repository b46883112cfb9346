"""Listen on the network, and run the Flask application under gunicorn."""

import os
import signal
import socket
import struct
from typing import TYPE_CHECKING, Any

import click
from gunicorn.app.base import BaseApplication

from server.auth import accounts
from server.runtime.lab import Lab
from workers.core.errors import InputError
from workers.settings import Settings

if TYPE_CHECKING:
    from flask import Flask

SILENCE_S = 30
"""A request is dropped if no bytes arrive for this many seconds."""


def listen(lab: Lab) -> socket.socket:
    """Open the port and print its address, with the setup link if there is no administrator."""
    host, port = lab.settings.host, lab.settings.port
    family, url_host = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise InputError(f"{url_host}:{port}: {cause}. Choose another --port or --host.") from error
    # Without this, a response waits 40 ms between its headers and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Without this, a connection that broke silently would keep its upload locked for ever.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", SILENCE_S, 0))
    with lab.database.write() as session:
        secret = accounts.new_setup_link(session)
    lab.database.engine.dispose()
    address = f"http://{url_host}:{listener.getsockname()[1]}"
    click.echo(f"Gametrics is at {address} and keeps its data in {lab.settings.data}")
    if secret:
        click.echo(
            f"Create the first administrator with this one-time link:\n  {address}/setup/{secret}"
        )
    click.echo("Ctrl-C stops it.")
    return listener


def _ignore_further_signals(_: object, worker: Any) -> None:
    """After Ctrl-C, gunicorn signals its worker again, which would interrupt its cleanup."""
    if worker.pid == os.getpid():
        for number in (signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_IGN)


def run_web(settings: Settings, descriptor: int) -> None:
    options = {
        "bind": f"fd://{descriptor}",
        # Threads, because an upload holds its request for as long as it lasts.
        "worker_class": "gthread",
        "threads": 128,
        "keepalive": 75,  # longer than clients wait, so that none sends on a closing connection
        "graceful_timeout": 3,
        "loglevel": "warning",
        "control_socket_disable": True,
        "worker_exit": _ignore_further_signals,
    }

    class Gunicorn(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name, value in options.items():
                self.cfg.set(name, value)

        def load(self) -> "Flask":
            from server.app import create_app

            return create_app(settings)

    Gunicorn().run()
