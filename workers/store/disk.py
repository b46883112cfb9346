"""Where things lie in the data folder."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

from tracker.errors import InputError
from workers.analysis import Input
from workers.store.tables import File, JobInput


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

    def input(self, used: JobInput) -> Input:
        if used.file is None:  # only a refused file can be removed, and none is read again
            return Input(used.name, self.root / "removed", self.root / "removed")
        return Input(used.name, self.path(used.file), self.cache(used.file))


def checked_name(name: str) -> str:
    """A path that stays inside the folder that it is put in."""
    parts = name.split("/")
    if (
        len(name.encode()) > 700
        or any(part in ("", ".", "..") or len(part.encode()) > 255 for part in parts)
        or any(unicodedata.category(character) == "Cc" for character in name)
    ):
        raise InputError(f"{name[:80]!r} cannot be used as a file's name. Rename the file.")
    return name


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
