"""Analyse, train or evaluate in this process, with no server."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from server.cli.options import FOLDER, commands_for, read_request
from server.cli.output import print_summary, progress_bar
from workers.core.analysis import Action, AnyAnalysis
from workers.pipeline import local


def run(analysis: AnyAnalysis, action: Action, out: Path, **options: Any) -> int:
    out.mkdir(parents=True, exist_ok=True)
    # Not the system's temporary folder, which may be too small for a converted slide.
    with TemporaryDirectory(prefix=".", dir=out) as scratch:
        parameters, sources = read_request(analysis, action, options, Path(scratch))
        written = Path(scratch, "results")
        with progress_bar(analysis.title_for(action)) as show:
            summary = local.run(analysis, action, parameters, sources, written, show).summary
        for file in written.iterdir():
            file.replace(out / file.name)
    return print_summary(summary, out)


COMMANDS = commands_for(
    run, [click.Option(["--out"], type=FOLDER, required=True, help="Where to write the results.")]
)
