"""Send an analysis to a server."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from server.cli.options import FOLDER, commands_for, read_request
from server.cli.output import print_summary, progress_bar
from workers.core.analysis import Action, AnyAnalysis
from workers.core.errors import InputError, prefix_errors
from workers.core.summary import Summary
from workers.pipeline.inputs import members


def send(
    analysis: AnyAnalysis,
    action: Action,
    url: str,
    token: str,
    study: str,
    sample: str | None,
    subject: str,
    group: str,
    tonight: bool,
    microscope: str,
    wait: bool,
    out: Path | None,
    **options: Any,
) -> int:
    from server.cli.client import Client

    if out:
        out.mkdir(parents=True, exist_ok=True)

    with Client(url, token) as client, TemporaryDirectory() as scratch:
        parameters, sources = read_request(analysis, action, options, Path(scratch))
        for source in sources:
            with prefix_errors(source.name):
                source.check_is_there()
        paths = {source.name: members(analysis, source.path) for source in sources}
        name = sample or Path(options["inputs"][0]).resolve().stem
        sample_id = client.add_sample(study, name, parameters.species, subject, group)
        with progress_bar("Upload") as show:
            files = client.upload(sample_id, paths, show)
        given = parameters.model_dump(exclude_unset=True)  # the study may have its own defaults
        job = client.start(
            sample_id, analysis.kind, action, given, files, tonight=tonight, microscope=microscope
        )
        click.echo(f"Job {job['id']}: {url.rstrip('/')}/jobs/{job['id']}")
        if not (wait or out):
            return 0
        with progress_bar(analysis.title_for(action)) as show:
            job = client.wait(job["id"], show)
        if not job["summary"]:
            raise InputError(job["error"] or "The job was cancelled.")
        if out:
            client.download(job, out)
    return print_summary(Summary.model_validate(job["summary"]), out)


_OPTIONS = [
    click.Option(["--url"], envvar="GAMETRICS_URL", required=True, help="The server's address."),
    click.Option(["--token"], envvar="GAMETRICS_TOKEN", required=True, help="Your API token."),
    click.Option(["--study"], default="Command line", show_default=True, help="Created if new."),
    click.Option(["--sample"], help="The new sample's name.  [default: that of the first input]"),
    click.Option(["--subject"], default="", help="The animal's or patient's id."),
    click.Option(["--group"], default="", help="The treatment group."),
    click.Option(["--microscope"], default="", help="A microscope profile saved on the server."),
    click.Option(["--tonight"], is_flag=True, help="Run it in the lab's nightly window."),
    click.Option(["--wait"], is_flag=True, help="Wait for the result, even through a restart."),
    click.Option(["--out"], type=FOLDER, help="Wait, then download the results to this folder."),
]

submit = click.Group(
    "submit", commands_for(send, _OPTIONS), help="Upload files to a server and queue a job."
)
