"""Rebuild a shipped model, and write the simulated examples."""

import shlex
from pathlib import Path

import click

from server.cli.options import FOLDER
from server.cli.output import progress_bar
from workers.catalogue import ANALYSES

_ANALYSIS_OF = {name: analysis for analysis in ANALYSES.values() for name in analysis.shipped}


@click.command()
@click.argument("name", type=click.Choice(list(_ANALYSIS_OF)))
@click.option(
    "--public-data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    required=True,
    help="The public data sets, laid out as in docs/models.md.",
)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
@click.option(
    "--effort",
    type=click.FloatRange(0.01, 100),
    default=1.0,
    help="The number of training steps, as a multiple of the shipped model's.",
)
def rebuild(name: str, public_data: Path, out: Path, effort: float) -> None:
    """Train and score a shipped model from public data."""
    from workers.vision import model_files

    out.parent.mkdir(parents=True, exist_ok=True)
    with progress_bar(name) as show:
        model = _ANALYSIS_OF[name].recipes[name](public_data, effort, show)
    model_files.save(model, out)
    click.echo(model.manifest.tested_on)


@click.command()
@click.option("--out", type=FOLDER, required=True, help="Where to write them.")
def examples(out: Path) -> None:
    """Write simulated inputs, and print the commands that analyse them."""
    out.mkdir(parents=True, exist_ok=True)
    for kind, analysis in ANALYSES.items():
        paths, parameters = analysis.write_example(out)
        options = [f"--{name}={value}" for name, value in {**parameters, "out": out / kind}.items()]
        click.echo(shlex.join(["gametrics", kind, *map(str, paths), *options]))


COMMANDS = [rebuild, examples]
