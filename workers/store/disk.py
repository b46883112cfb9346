"""Where things lie in the data folder."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from workers.analysis import Input
from workers.catalogue import ANALYSES
from workers.store.tables import File, Job, JobInput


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
        """Where the model `job-ID` is. One that results depend on outlives the job that made it."""
        if maker is None:
            return self.root / "models" / name
        return self.finished(maker) / ANALYSES[maker.kind].model_file

    def input(self, used: JobInput) -> Input:
        if used.file is None:
            return Input(used.name, self.root / "removed", self.root / "removed")
        return Input(used.name, self.path(used.file), self.cache(used.file), used.subject)


def discard(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)
