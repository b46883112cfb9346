"""Unpack an uploaded zip safely: no entry may escape the target folder or fill the disk."""

import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from workers.core.errors import InputError
from workers.formats.names import folded, is_clutter, validate_name

MAX_FILES = 100_000
MAX_EXPANSION = 200
_UTF8_FLAG, _UNIX = 0x800, 3
_SMALL_BYTES = 10**9
"""Below this size, any expansion is allowed: blank images compress very well."""


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def unpack(path: Path, folder: Path, spare_bytes: int = 0) -> list[str]:
    """Write the files under `folder`, as plain files, and return their paths there."""
    with _opened(path) as archive:
        named = [(_name(entry).replace("\\", "/"), entry) for entry in archive.infolist()]
        files = {
            validate_name(name.removeprefix("./")): entry
            for name, entry in named
            if not name.endswith("/")
        }
        files = {name: entry for name, entry in files.items() if not is_clutter(name)}
        size = sum(entry.file_size for entry in files.values())
        folder.mkdir(parents=True, exist_ok=True)
        if len(files) > MAX_FILES or size > max(_SMALL_BYTES, MAX_EXPANSION * path.stat().st_size):
            raise InputError(
                f"The zip holds over {MAX_FILES:,} files, or grows over {MAX_EXPANSION} times. "
                "Bring the files themselves."
            )
        if size + spare_bytes > shutil.disk_usage(folder).free:
            raise InputError("The zip does not fit on the disk once unpacked. Free some space.")
        if len(set(map(folded, files))) < len(files):
            raise InputError("Two names in the zip differ only in letter case. Rename one.")
        for name, entry in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with archive.open(entry) as packed, (folder / name).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked, 2**20)
    return list(files)


def _name(entry: ZipInfo) -> str:
    """Decode a name. macOS and Linux use UTF-8 without flagging it, and Windows a DOS code page."""
    if entry.flag_bits & _UTF8_FLAG or entry.filename != entry.orig_filename:
        return entry.filename
    return entry.filename.encode("cp437").decode(
        "utf-8" if entry.create_system == _UNIX else "cp850", "replace"
    )


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    except (BadZipFile, zlib.error, EOFError, FileExistsError, NotADirectoryError) as error:
        raise InputError("The zip is damaged or cut short. Copy it again.") from error
    except (RuntimeError, NotImplementedError) as error:
        raise InputError(
            "The zip has a password or an unusual compression. Bring the files themselves."
        ) from error
