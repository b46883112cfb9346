"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workers.analysis import Analysis
from workers.parameters import Parameters, settings_of

if TYPE_CHECKING:
    from workers.settings import Settings

FOLDER = click.Path(file_okay=False, path_type=Path)
data_option = click.option(
    "--data", type=FOLDER, help="The server's data folder.  [default: ~/gametrics-data]"
)


def server_settings(**options: Any) -> "Settings":
    """Options that were given override the GAMETRICS_* variables."""
    from workers.settings import Settings

    return Settings(**{name: value for name, value in options.items() if value is not None})


def analysis_options(analysis: Analysis) -> list[click.Parameter]:
    """The inputs, and an option for each parameter. The parameter model checks their values."""
    inputs = click.Argument(["inputs"], nargs=-1, required=True, metavar="FILE_OR_FOLDER...")
    return [inputs] + [
        click.Option(
            [f"--{setting.name.replace('_', '-')}"],
            is_flag=setting.is_flag,
            metavar="|".join(setting.choices) or "VALUE",
            help=f"{setting.title}. {setting.help}"
            + (f"  [default: {setting.default}]" if setting.default else ""),
        )
        for setting in settings_of(analysis.parameters)
    ]


def parse_parameters(analysis: Analysis, options: dict[str, Any], local: bool) -> Parameters:
    given = {name: value for name, value in options.items() if value is not None}
    if "species" not in given:
        from workers.species import SPECIES

        raise click.UsageError(f"The species is missing. Give --species {'|'.join(SPECIES)}.")
    return analysis.parameters.model_validate(given, context={"local": local})
