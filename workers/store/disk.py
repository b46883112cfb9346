"""Where things lie in the data folder."""

from dataclasses import dataclass
from pathlib import Path

from workers.analysis import Input
from workers.store.tables import File, Job, JobInput


@dataclass(frozen=True)
class Disk:
    root: Path

    def path(self, file: File) -> Path:
        """Files keep their names, because an MRXS slide is found by them."""
        return self.root / "files" / str(file.sample_id) / file.name

    def partial(self, file: File) -> Path:
        return self.root / "uploads" / str(file.id)

    def cache(self, file: File) -> Path:
        return self.root / "cache" / str(file.id)

    def results(self, job_id: int) -> Path:
        return self.root / "results" / str(job_id)

    def finished(self, job: Job) -> Path:
        return self.results(job.id) / str(job.results_folder)

    def input(self, used: JobInput) -> Input:
        if used.file is None:  # only a refused file can be removed, and none is read again
            return Input(used.name, self.root / "removed", self.root / "removed")
        return Input(used.name, self.path(used.file), self.cache(used.file), used.subject)
