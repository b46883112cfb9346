"""Check a server, back it up, and restore it."""

from pathlib import Path

import click

from server.cli.options import FOLDER, data_option, open_lab, server_settings


@click.command()
@data_option
def doctor(data: Path | None) -> int:
    """Check the data folder, database, broker, models and workers."""
    from server.health import examine

    failed = False
    for is_well, finding in examine(open_lab(data=data)):
        click.echo(f"{'ok  ' if is_well else 'FAIL'} {finding}")
        failed |= not is_well
    return int(failed)


@click.command()
@click.argument("folder", type=FOLDER)
@data_option
def backup(folder: Path, data: Path | None) -> None:
    """Copy the database, uploads and results to a new folder. The server may keep running."""
    from workers.store.backup import back_up

    if not (source := server_settings(data=data).data).is_dir():
        raise click.ClickException(f"There is no data folder {source}. Check --data.")
    lab = open_lab(data=data)
    back_up(lab.database, lab.disk, folder)
    click.echo(f"The backup is in {folder}")


@click.command()
@click.argument("folder", type=FOLDER)
@data_option
def restore(folder: Path, data: Path | None) -> None:
    """Fill a new, stopped server from a backup."""
    from workers.store import backup

    lab = open_lab(data=data)
    backup.restore(folder, lab.database, lab.disk)
    click.echo(f"Restored to {lab.disk.root}")


COMMANDS = [doctor, backup, restore]
