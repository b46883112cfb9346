"""A backup's manifest: the SHA-256 checksum of each of its files."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from workers.core.errors import InputError

MANIFEST = "manifest.json"


def write_manifest(folder: Path) -> None:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    names = (path.relative_to(folder).as_posix() for path in paths)
    listed = dict(zip(names, _checksums(paths), strict=True))
    (folder / MANIFEST).write_text(json.dumps(listed, indent=1) + "\n")


def faults(folder: Path) -> dict[Path, str]:
    """Return a description, by path, of each file in the manifest that is missing or changed."""
    try:
        listed = TypeAdapter(dict[str, str]).validate_json((folder / MANIFEST).read_bytes())
    except ValidationError as error:
        raise InputError(f"{folder / MANIFEST} is damaged. Use another backup.") from error
    paths = [folder / name for name in listed]
    return {
        path: "does not match its checksum" if actual else "is missing"
        for path, expected, actual in zip(paths, listed.values(), _checksums(paths), strict=True)
        if actual != expected
    }


def _checksums(paths: Sequence[Path]) -> list[str | None]:
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(_checksum, paths))


def _checksum(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
