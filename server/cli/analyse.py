"""Analyse, train or evaluate in this process, with no server."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from server.cli.options import FOLDER, commands_for, read_request
from server.cli.output import conclude, progress_bar
from workers.core.analysis import Action, Analysis
from workers.core.progress import FINISHING, within


def run(analysis: Analysis, action: Action, out: Path, **options: Any) -> int:
    out.mkdir(parents=True, exist_ok=True)
    # Not the system's temporary folder, which may be too small for a converted slide.
    with TemporaryDirectory(prefix=".", dir=out) as scratch:
        parameters, sources = read_request(analysis, action, options, Path(scratch))
        written = Path(scratch, "results")

        from workers.pipeline import results, running

        with progress_bar(analysis.title_for(action)) as show:
            if action == "analyse":
                analysis.engine.models(parameters)  # a wrong model is one refusal, not one a file
                outcome = running.analyse(analysis, parameters, sources, show)
                last = within(show, 1 - FINISHING, 1)
                summary, _ = results.finish(analysis, parameters, sources, outcome, written, last)
            else:
                summary = results.learn(analysis, action, parameters, sources, written, show)
        for file in written.iterdir():
            file.replace(out / file.name)
    return conclude(summary, out)


COMMANDS = commands_for(
    run, [click.Option(["--out"], type=FOLDER, required=True, help="Where to write the results.")]
)
