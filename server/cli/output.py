"""A command's progress bar, and the summary that it prints at the end."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from workers.core.progress import Progress
from workers.core.summary import Summary


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Show a progress bar if standard error is a terminal. A log file gets only error messages."""
    from rich import console, progress

    stderr = console.Console(stderr=True)
    with progress.Progress(console=stderr, transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(label, total=1)
        yield lambda done: bar.update(task, completed=done)


def print_summary(summary: Summary, out: Path | None) -> int:
    """Print the figures or the refusals, and return the exit status."""
    for line in summary.as_lines():
        click.echo(line)
    if out:
        click.echo(f"Tables and report.html are in {out}")
    for refusal in summary.refusals():
        click.echo(refusal, err=True)
    return 1 if summary.refusals() else 0
