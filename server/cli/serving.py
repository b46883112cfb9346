"""Start a whole server, or one of its three processes."""

from pathlib import Path

import click

from server.cli.options import data_option, open_lab
from workers.catalogue import QUEUES

host_option = click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
port_option = click.option("--port", type=int, help="0 picks a free port.  [default: 8000]")


@click.command()
@host_option
@port_option
@data_option
def serve(host: str | None, port: int | None, data: Path | None) -> None:
    """Start the portal, the workers and the scheduler."""
    from server.runtime.supervisor import supervise

    supervise(open_lab(host=host, port=port, data=data))


@click.command()
@host_option
@port_option
@data_option
@click.option("--socket", type=int, hidden=True, help="A listening socket from `serve`.")
def web(host: str | None, port: int | None, data: Path | None, socket: int | None) -> None:
    """Start only the portal and the API."""
    from server.runtime.web import listen, run_web

    lab = open_lab(host=host, port=port, data=data)
    run_web(lab.settings, listen(lab).detach() if socket is None else socket)


@click.command()
@data_option
@click.option(
    "--queue",
    "queues",
    type=click.Choice(QUEUES),
    multiple=True,
    help="A queue to serve; repeat it for more.  [default: all]",
)
@click.option("--processes", type=int, help="Analyses at a time.  [default: the cores, up to 4]")
def worker(data: Path | None, queues: tuple[str, ...], processes: int | None) -> None:
    """Start only a pool of workers."""
    from workers.jobs.queue.pool import run_pool

    run_pool(open_lab(data=data, processes=processes).settings, queues or QUEUES)


@click.command()
@data_option
def scheduler(data: Path | None) -> None:
    """Start only the scheduler, which runs batches and recovers lost work."""
    from workers.jobs.scheduler import run_scheduler

    run_scheduler(open_lab(data=data).settings)


COMMANDS = [serve, web, worker, scheduler]
