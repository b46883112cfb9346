"""Options that several commands share."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workers.catalogue import ANALYSES
from workers.core.analysis import Action, AnyAnalysis
from workers.core.data import Input
from workers.core.parameters import Parameters, Setting, settings_of
from workers.core.species import SPECIES
from workers.pipeline.local import prepare

if TYPE_CHECKING:
    from server.runtime.lab import Lab
    from workers.settings import Settings

FOLDER = click.Path(file_okay=False, path_type=Path)
data_option = click.option(
    "--data", type=FOLDER, help="The server's data folder.  [default: ~/gametrics-data]"
)


def server_settings(**options: Any) -> "Settings":
    """Options that were given override the GAMETRICS_* variables."""
    from workers.settings import Settings

    return Settings(**{name: value for name, value in options.items() if value is not None})


def open_lab(**options: object) -> "Lab":
    from server.runtime.lab import Lab

    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    return Lab.open(server_settings(**options))


def commands_for(callback: Callable[..., int], extra: list[click.Option]) -> list[click.Command]:
    """A command for each analysis, and groups that train and evaluate. All call `callback`."""

    def command(analysis: AnyAnalysis, action: Action) -> click.Command:
        inputs = click.Argument(["inputs"], nargs=-1, required=True, metavar="FILE_OR_FOLDER...")
        parameters = analysis.parameters_for(action)
        options = map(_option, settings_of(parameters))
        return click.Command(
            analysis.kind,
            callback=partial(callback, analysis, action),
            params=[inputs, *options, *extra],
            help=analysis.purpose if action == "analyse" else parameters.__doc__,
        )

    def group(action: Action, purpose: str) -> click.Group:
        learners = [command(a, action) for a in ANALYSES.values() if a.training]
        return click.Group(action, learners, help=purpose)

    return [
        *(command(analysis, "analyse") for analysis in ANALYSES.values()),
        group("train", "Teach a model from your lab's labels."),
        group("evaluate", "Score a model, and training, on held-out labels."),
    ]


def _option(setting: Setting) -> click.Option:
    """The option takes plain text. The parameters validate it, as they do for the portal."""
    other = {"model": ["FILE"], "inputs": ["FILE"]}.get(setting.kind, [])
    name = setting.name.replace("_", "-")
    if setting.kind == "override":
        default = "[default: override, but refuse files that differ in what they state]"
        text = f"{setting.help}  {default}"
        return click.Option([f"--{name}/--no-{name}"], default=None, help=text)
    return click.Option(
        [f"--{name}"],
        is_flag=setting.kind == "flag",
        multiple=setting.kind == "inputs",
        metavar="|".join(setting.choices + other) or "VALUE",
        help=f"{setting.title}. {setting.help}"
        + (f"  [default: {setting.default}]" if setting.default else ""),
    )


def read_request(
    analysis: AnyAnalysis, action: Action, options: dict[str, Any], scratch: Path
) -> tuple[Parameters, list[Input]]:
    """The settings, and the inputs that the arguments and options name."""
    given = {name: value for name, value in options.items() if value is not None}
    if "species" not in given:
        raise click.UsageError(f"The species is missing. Give --species {'|'.join(SPECIES)}.")
    return prepare(analysis, action, given.pop("inputs"), given, scratch)
