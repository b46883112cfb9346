"""The layout of the data folder."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from workers.catalogue import ANALYSES
from workers.core.calibration import Calibration
from workers.core.data import Input
from workers.store.tables import File, Job, JobInput, Presence

ABSENCES: dict[Presence, str] = {
    "awaited": "The sample sheet lists it, but it is not in the folder. Put it there, or remove "
    "its row.",
    "missing": "It is no longer in the watched folder. Put it back, or say on the sample's page "
    "whether it still counts.",
    "archived": "It has been archived. To see it, or to analyse it with other settings, put it "
    "back in the watched folder.",
}
_REMOVED = "It has been removed from the sample, or replaced."


@dataclass(frozen=True)
class Disk:
    root: Path

    def path(self, file: File) -> Path:
        """Files keep their names, because an MRXS slide is found by them."""
        return Path(file.origin) if file.origin else self.sample(file.sample_id) / file.name

    def sample(self, sample_id: int) -> Path:
        return self.root / "files" / str(sample_id)

    def partial(self, file: File) -> Path:
        return self.root / "uploads" / str(file.id)

    def cache(self, file: File) -> Path:
        return self.root / "cache" / str(file.id)

    def results(self, job_id: int) -> Path:
        return self.root / "results" / str(job_id)

    def finished(self, job: Job) -> Path:
        return self.results(job.id) / str(job.results_folder)

    def model(self, name: str, maker: Job | None) -> Path:
        """The path of the model `job-ID`. If its job was deleted, results use a kept copy."""
        if maker is None:
            return self.root / "models" / name
        return self.finished(maker) / ANALYSES[maker.kind].model_file

    def input(self, job_input: JobInput) -> Input:
        """The input to analyse. Its `problem` is set if the database knows the file is gone."""
        name, stored = job_input.name, job_input.calibration
        calibration = Calibration.model_validate(stored) if stored else None
        if (file := job_input.file) is None:
            nowhere = self.root / "removed"
            return Input(name, nowhere, nowhere, problem=_REMOVED, calibration=calibration)
        path, cache, problem = self.path(file), self.cache(file), ABSENCES.get(file.presence)
        return Input(name, path, cache, job_input.subject, problem=problem, calibration=calibration)


def discard(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)
