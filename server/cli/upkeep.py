"""Check a server, back it up, and restore it."""

from pathlib import Path

import click

from server.cli.options import FOLDER, data_option, open_lab, server_settings


@click.command()
@data_option
def doctor(data: Path | None) -> int:
    """Check the data folder and its files, the database, broker, models and workers."""
    from server.runtime.health import examine

    failed = False
    for is_ok, finding in examine(open_lab(data=data)):
        click.echo(f"{'ok  ' if is_ok else 'FAIL'} {finding}")
        failed |= not is_ok
    return int(failed)


@click.command()
@click.argument("folder", type=FOLDER)
@data_option
@click.option("--allow-missing", is_flag=True, help="Go on even if the data folder lacks files.")
def backup(folder: Path, data: Path | None, allow_missing: bool) -> None:
    """Copy the database, uploads and results to a new folder. The server may keep running."""
    from server.runtime.lab import Lab
    from workers.store.backup import back_up

    if not Lab.exists(settings := server_settings(data=data)):
        raise click.ClickException(
            f"{settings.data} holds no server. Check --data and GAMETRICS_DATABASE_URL."
        )
    lab = open_lab(data=data)
    _list_faults(back_up(lab.database, lab.disk, folder, allow_missing))
    click.echo(f"The backup is in {folder}")


@click.command()
@click.argument("folder", type=FOLDER)
@data_option
@click.option("--allow-missing", is_flag=True, help="Leave out missing and damaged files.")
def restore(folder: Path, data: Path | None, allow_missing: bool) -> None:
    """Check a backup, then fill a new, stopped server from it."""
    from workers.store import backup

    target = server_settings(data=data).data
    existing_parent = next(path for path in (target, *target.parents) if path.exists())
    with backup.verified(folder, existing_parent, allow_missing) as verified:
        lab = open_lab(data=data)
        backup.restore(verified, lab.database, lab.disk)
    _list_faults(verified.faults)
    click.echo(f"Restored to {lab.disk.root}")


def _list_faults(faults: dict[Path, str]) -> None:
    for path, fault in faults.items():
        click.echo(f"Warning: {path} {fault}.", err=True)


COMMANDS = [doctor, backup, restore]
