"""Run an analysis in this process, with no server."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from server.cli.options import FOLDER, analysis_options, parse_parameters
from server.cli.output import conclude, progress_bar
from workers.analysis import FINISHING, Analysis, Input
from workers.catalogue import ANALYSES
from workers.inputs import gather


def analyse(analysis: Analysis, inputs: tuple[str, ...], out: Path, **options: Any) -> int:
    parameters = parse_parameters(analysis, options, local=True)
    paths = gather(analysis, inputs)
    out.mkdir(parents=True, exist_ok=True)

    from workers import pipeline, results

    analysis.engine.models(parameters)  # a wrong model is one refusal, not one for each input
    # Not the system's temporary folder, which may be too small for a converted slide.
    with TemporaryDirectory(prefix=".", dir=out) as scratch, progress_bar(analysis.title) as show:
        sources = [
            Input(name, path, Path(scratch, str(index)))
            for index, (name, path) in enumerate(paths.items())
        ]
        outcome = pipeline.analyse(analysis, parameters, sources, show)
        written = Path(scratch, "results")
        summary = results.finish(
            analysis,
            parameters,
            sources,
            outcome,
            written,
            lambda done: show(1 - FINISHING * (1 - done)),
        )
        for file in written.iterdir():
            file.replace(out / file.name)
    return conclude(summary, out)


COMMANDS = [
    click.Command(
        analysis.kind,
        callback=partial(analyse, analysis),
        params=[
            *analysis_options(analysis),
            click.Option(["--out"], type=FOLDER, required=True, help="Where to write the results."),
        ],
        help=analysis.purpose,
    )
    for analysis in ANALYSES.values()
]
