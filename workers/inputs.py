"""Which files are inputs to an analysis, and what the tables call them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from tracker.errors import InputError
from workers.analysis import Analysis
from workers.catalogue import ANALYSES

_NOTES = {".csv", ".db", ".docx", ".geojson", ".html", ".ini", ".json", ".log", ".md", ".pdf"}
_NOTES |= {".txt", ".xlsx", ".xml"}
_KNOWN = _NOTES.union(*(analysis.suffixes for analysis in ANALYSES.values()))


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sorted so that slide 2 comes before slide 10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))


def slide_folder(name: str) -> str | None:
    """The case-folded prefix of the files that belong to an MRXS slide."""
    return name[:-5].casefold() + "/" if name.lower().endswith(".mrxs") else None


def standalone(names: Sequence[str]) -> list[str]:
    """The names that are neither an operating system's clutter nor a slide's data files."""
    slide_folders = tuple(filter(None, map(slide_folder, names)))
    return in_natural_order(
        name
        for name in names
        if not name.casefold().startswith(slide_folders)
        and not any(part.startswith((".", "__MACOSX")) for part in name.split("/"))
    )


def suits(analysis: Analysis, name: str) -> bool:
    """A file of no known kind is tried, so that it is refused aloud and never silently missed."""
    suffix = PurePosixPath(name).suffix.lower()
    return suffix in analysis.suffixes or suffix not in _KNOWN


def without_shared_folder(names: Sequence[str]) -> list[str]:
    """Uploads that all came in one folder are called by their path under it."""
    folders = {name.partition("/")[0] if "/" in name else None for name in names}
    if len(folders) != 1 or None in folders:
        return list(names)
    return [name.partition("/")[2] for name in names]


def gather(analysis: Analysis, typed: Sequence[str]) -> dict[str, Path]:
    """The inputs that a command line names, each once, by the name that the tables give it."""
    found: dict[Path, tuple[str, str]] = {}
    for text in typed:
        path = Path(text)
        if not path.is_dir():
            found.setdefault(path.resolve(), (text, text))
        elif (slide := path.parent / f"{path.name}.mrxs").is_file():
            found.setdefault(slide.resolve(), (str(slide), str(slide)))
        else:
            inside = [
                file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()
            ]
            chosen = [name for name in standalone(inside) if suits(analysis, name)]
            if not chosen:
                raise InputError(
                    f"{text}: The folder holds no {analysis.input_noun}. Name another."
                )
            for name in chosen:
                found.setdefault((path / name).resolve(), (name, str(path / name)))
    # Two folders may hold the same names. Then every input is called by its whole path.
    clash = len({name for name, _ in found.values()}) < len(found)
    return {_printable(whole if clash else name): Path(whole) for name, whole in found.values()}


def _printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()
