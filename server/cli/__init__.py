"""The `gametrics` command. Each command imports what it needs when it runs, so help is quick."""

import sys

import click
from pydantic import ValidationError

from server.cli import analyse, models, serving, submit, upkeep, users
from workers import __version__
from workers.core.errors import InputError
from workers.core.parameters import explain
from workers.core.threads import set_up_process


@click.group(
    commands=[
        *analyse.COMMANDS,
        *serving.COMMANDS,
        *upkeep.COMMANDS,
        *models.COMMANDS,
        submit.submit,
        users.user,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="Gametrics")
def gametrics() -> None:
    """Follicle counts, sperm motility and sperm morphology for reproductive-biology labs."""


def main() -> None:
    """Run a command. Every refusal is one line on standard error."""
    set_up_process()
    try:
        sys.exit(gametrics(prog_name="gametrics", standalone_mode=False))
    except click.Abort:
        sys.exit(130)
    except click.ClickException as error:
        click.echo(error.format_message(), err=True)
        sys.exit(error.exit_code)
    except ValidationError as error:
        sys.exit(explain(error))
    except InputError as error:
        sys.exit(str(error))
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"{error.filename}: {error.strerror}. Check the path and your rights to it.")
