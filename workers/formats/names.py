"""Validate, compare, sort and look up file names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from workers.core.errors import InputError


def validate_name(name: str) -> str:
    """Return the name, or raise InputError unless it is a safe relative path."""
    parts = name.split("/")
    if (
        len(name.encode()) > 700
        or any(part in ("", ".", "..") or len(part.encode()) > 255 for part in parts)
        or any(unicodedata.category(character) == "Cc" for character in name)
    ):
        raise InputError(f"{name[:80]!r} cannot be used as a file's name. Rename the file.")
    return name


def folded(name: str) -> str:
    """Normalise letter case and Unicode form, as a case-insensitive file system does."""
    return unicodedata.normalize("NFC", name).casefold()


def is_clutter(name: str) -> bool:
    """Whether an operating system or a spreadsheet left the file behind."""
    return any(part.startswith((".", "__MACOSX", "~$")) for part in name.split("/"))


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sort names so that slide 2 comes before slide 10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))


class FileFinder:
    """Finds the files that a table names, in any case, with or without folder and suffix."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_ending = defaultdict(list)
        for name in names:
            for ending in _endings(name):
                for key in {ending, ending.rpartition(".")[0]}:
                    self._by_ending[key].append(name)

    def find(self, text: str) -> list[str]:
        """Return the matches. An absolute path is from another machine, so only its end counts."""
        text = text.removeprefix("'").replace("\\", "/").removeprefix("./")
        endings = _endings(text)[: None if re.match(r"/|\w:/", text) else 1]
        matches = next(filter(None, map(self._by_ending.get, endings)), [])
        return [name for name in matches if folded(name) == folded(text)] or matches


def _endings(name: str) -> list[str]:
    parts = folded(name).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
