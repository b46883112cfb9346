"""The models and microscope profiles that a user can choose from in an analysis's form."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import defer

from server.auth import access
from server.context import reader
from server.studies import submission
from workers.store.tables import Job, Microscope, Study


@dataclass(frozen=True)
class Choices:
    models: dict[str, list[tuple[str, str]]]
    """For each kind, the name and description of each model that the user may use."""
    promoted: dict[tuple[str, str], str]
    microscopes: Sequence[Microscope]


def form_choices(study: Study) -> Choices:
    training_jobs = access.visible(Job).where(Job.made_model).options(defer(Job.summary))
    models = defaultdict(list)
    for job in reader().scalars(training_jobs.order_by(Job.id.desc()).limit(200)):
        description = f"{job.parameters['species']}, {job.study.name}, {job.created_at:%Y-%m-%d}"
        models[job.kind].append((f"job-{job.id}", description))
    promoted = submission.promoted(reader(), study.id)
    for (kind, species), name in promoted.items():  # its study may be hidden from this user
        if name.startswith("job-") and name not in dict(models[kind]):
            models[kind].append((name, f"{species}, promoted"))
    microscopes = reader().scalars(select(Microscope).order_by(Microscope.name)).all()
    return Choices(models, promoted, microscopes)
