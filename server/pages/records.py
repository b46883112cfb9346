"""The pages of a sample and of a result."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from flask import Blueprint, abort, render_template, url_for
from sqlalchemy import select
from sqlalchemy.orm import defer

from server.api.jobs import job_records, job_result
from server.api.reviews import choices
from server.auth import access
from server.context import lab, reader
from server.pages.choices import Choices, form_choices
from server.results import reviewed
from workers.catalogue import ANALYSES, TRAINING_QUEUE
from workers.core.provenance import digest
from workers.jobs.queue import presence, reruns
from workers.store.contents import SampleFile, contents, groups_of, suitable
from workers.store.current_results import why_not_current
from workers.store.disk import ABSENCES
from workers.store.tables import File, Job, JobInput, Sample

pages = Blueprint("records", __name__)


@pages.get("/samples/<int:sample_id>")
def sample(sample_id: int) -> str:
    record = access.get(Sample, sample_id)
    items = contents(reader(), sample_id)
    query = select(Job).where(Job.sample_id == sample_id).options(defer(Job.summary))
    stored = reader().scalars(query.order_by(Job.id)).all()
    jobs, newest = job_records(stored), {job.kind: job for job in stored}
    suited = {kind: suitable(analysis, items) for kind, analysis in ANALYSES.items()}
    ticked = {k: reruns.present_files(lab().disk, k, items, newest.get(k)) for k in ANALYSES}
    # Where files suit two analyses, a few images are more likely slides, and many are a smear.
    kinds = ["follicles", "morphology"][:: 1 if len(items) < 3 else -1] + [*ANALYSES]
    likeliest = max(kinds, key=lambda kind: len(suited[kind]))
    return render_template(
        "sample.html",
        sample=record,
        items=items,
        jobs=jobs,
        ticked={kind: {file.id for file in files} for kind, files in ticked.items()},
        reasons={job.id: why_not_current(job) for job in newest.values() if job.finished_at},
        groups=groups_of(reader(), record.study_id),
        absences=ABSENCES,
        choices=(offered := form_choices(record.study)),
        is_member=access.is_member(record.study),
        chosen=jobs[-1].kind if jobs else likeliest,
        earlier=_starting_values(record, items, ticked, newest, offered),
    )


def _starting_values(
    sample: Sample,
    items: Sequence[SampleFile],
    ticked: Mapping[str, Sequence[File]],
    newest: Mapping[str, Job],
    offered: Choices,
) -> dict[str, dict[str, Any]]:
    """The sample's last settings, with the model that the study now uses."""
    values: dict[str, dict[str, Any]] = {kind: {} for kind in ANALYSES}
    for kind, job in newest.items():
        inputs = [JobInput(name=file.name, file_id=file.id) for file in ticked[kind]]
        values[kind] = job.parameters | reruns.sample_settings(job, items, inputs)
    for settings in values.values():
        if str(settings.get("model")).startswith("job-"):  # it may have been rolled back since
            del settings["model"]
    for (kind, species), model in offered.promoted.items():
        if species == sample.species:
            values[kind]["model"] = model
    return values


def _addresses(job: Job) -> Callable[[str], str]:
    """A function that gives a plot's URL. It changes with each review, to bypass the cache."""
    state = digest(reviewed.download_stamp(job))[:12]
    return lambda name: url_for("jobs.download", id=job.id, name=name, state=state)


@pages.get("/jobs/<int:job_id>/figures")
def figures(job_id: int) -> str:
    """The part of a result's page that a review changes."""
    record = access.get(Job, job_id)
    [summary] = reviewed.summaries([record]) if record.summary else abort(404, "It has no result.")
    return render_template("figures.html", summary=summary, address=_addresses(record))


@pages.get("/jobs/<int:job_id>")
def job(job_id: int) -> str:
    record = access.get(Job, job_id)
    queue = ANALYSES[record.kind].queue if record.action == "analyse" else TRAINING_QUEUE
    return render_template(
        "job.html",
        job=job_result(record),
        sample=record.sample,
        analysis=ANALYSES[record.kind],
        study=record.study,
        is_member=access.is_member(record.study),
        is_served=any(queue in service.queues for service in presence.running_services(reader())),
        address=_addresses(record),
        choices=choices(record) if reviewed.is_reviewable(record) else [],
    )
