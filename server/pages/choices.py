"""What the forms of the analyses offer besides their own settings."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy.orm import defer

from server import access
from server.context import reader
from workers.store.tables import Job, Study


@dataclass(frozen=True)
class Choices:
    models: dict[str, list[tuple[str, str]]]
    """For each kind, the name and description of each model that the user may use."""


def form_choices(study: Study) -> Choices:
    makers = access.visible(Job).where(Job.made_model).options(defer(Job.summary))
    models = defaultdict(list)
    for job in reader().scalars(makers.order_by(Job.id.desc()).limit(200)):
        about = f"{job.parameters['species']}, {job.study.name}, {job.created_at:%Y-%m-%d}"
        models[job.kind].append((f"job-{job.id}", about))
    return Choices(models)
