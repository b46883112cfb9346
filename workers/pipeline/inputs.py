"""Find the inputs of an analysis among files and folders, and give each its name in the tables."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from uuid import uuid4

from workers.catalogue import ANALYSES
from workers.core.analysis import AnyAnalysis
from workers.core.data import Input
from workers.core.errors import InputError
from workers.formats import archives, mrxs
from workers.formats.names import in_natural_order, is_clutter

_NOTES = frozenset({".db", ".docx", ".html", ".ini", ".log", ".md", ".npy", ".pdf", ".safetensors"})
_DOCUMENTS = ("readme", "license", "licence", "copying")
_KNOWN = _NOTES.union(*(kind.suffixes | kind.table_suffixes for kind in ANALYSES.values()))


def slide_folder(name: str) -> str | None:
    """The case-folded prefix of the files that belong to an MRXS slide."""
    return name[:-5].casefold() + "/" if name.lower().endswith(".mrxs") else None


def standalone(names: Sequence[str]) -> list[str]:
    """The names that are neither clutter nor a slide's data files."""
    folders = tuple(filter(None, map(slide_folder, names)))
    kept = (name for name in names if not name.casefold().startswith(folders))
    return in_natural_order(name for name in kept if not is_clutter(name))


def suited(analysis: AnyAnalysis, names: Sequence[str], labelled: bool = False) -> list[str]:
    """The file names to analyse or, if `labelled`, to learn from.

    A file of an unknown type is included, so that it is refused with a message and not skipped.
    """

    def with_suffix(suffixes: Collection[str]) -> set[str]:
        return {name for name in names if PurePosixPath(name).suffix.lower() in suffixes}

    names = [name for name in names if PurePosixPath(name).stem.lower() not in _DOCUMENTS]
    chosen = analysis.narrow(set(names) - with_suffix(_KNOWN - analysis.suffixes), names)
    chosen |= with_suffix(analysis.table_suffixes) if labelled else set()
    return [name for name in names if name in chosen]


def members(analysis: AnyAnalysis, path: Path) -> list[Path]:
    """All the files of the input that starts at `path`."""
    if mrxs.is_mrxs(path):
        return [path, *mrxs.present(path).values()]
    return analysis.frames(path) or [path]


def stamp_of(paths: Sequence[Path]) -> str:
    """A digest of the files' metadata, which any write changes. It is far quicker than a checksum.

    The first half covers names, sizes and modification times, which survive moving the folder. The
    second covers status-change times, which differ even after a copy that preserves times.
    """
    states = [(path.name, path.stat()) for path in sorted(paths)]
    halves = (
        [(name, state.st_size, state.st_mtime_ns) for name, state in states],
        [state.st_ctime_ns for _, state in states],
    )
    return "-".join(hashlib.sha256(ascii(half).encode()).hexdigest() for half in halves)


def present_stamp(analysis: AnyAnalysis, path: Path) -> str | None:
    """The stamp of the input that starts at `path`, or None if it is not there."""
    try:
        return stamp_of(members(analysis, path))
    except OSError:
        return None


def bundled(analysis: AnyAnalysis, sources: Sequence[Input]) -> list[Input]:
    """Join numbered frames into one input. The first in a folder takes the folder's name."""
    kept: list[Input] = []
    taken: set[Path] = set()
    named = {source.path for source in sources}
    for source in sources:
        if source.path in taken:
            continue
        frames = analysis.frames(source.path)
        taken.update(frames)
        if 1 < (count := len(named.intersection(frames))) < len(frames):
            problem = f"Only {count} of its {len(frames)} frames are chosen. Choose all of them, "
            source = replace(source, problem=problem + "or keep those in a folder of their own.")
        folder = source.name.rpartition("/")[0]
        takes_folder_name = frames and folder and all(other.name != folder for other in kept)
        kept.append(replace(source, name=folder) if takes_folder_name else source)
    return kept


def without_shared_folder(names: Sequence[str]) -> list[str]:
    """Remove the top folder from the names, if they all have the same one."""
    folders = {name.partition("/")[0] if "/" in name else None for name in names}
    if len(folders) != 1 or None in folders:
        return list(names)
    return [name.partition("/")[2] for name in names]


def gather(
    analysis: AnyAnalysis, typed: Sequence[str], scratch: Path, labelled: bool = False
) -> list[tuple[set[str], Input]]:
    """The inputs that the `typed` paths name, each once, with the paths that named it."""

    def new_input(name: str, path: Path, problem: str | None = None) -> Input:
        printable = name.encode(errors="backslashreplace").decode()
        return Input(printable, path, scratch / uuid4().hex, problem=problem)

    def expand(name: str, path: Path) -> list[Input]:
        """The inputs in a folder or zip, by their paths under it."""
        folder = path
        try:
            if not path.is_dir():
                archives.unpack(path, folder := scratch / uuid4().hex)
        except InputError as error:
            return [new_input(name, path, str(error))]
        inside = [
            file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()
        ]
        sources = []
        for relative in suited(analysis, standalone(inside), labelled):
            if archives.is_zip(relative) and folder == path:
                packed = expand(relative, folder / relative)
                sources += [
                    replace(
                        member,
                        name=member.name
                        if member.name == relative
                        else f"{relative}/{member.name}",
                    )
                    for member in packed
                ]
            else:
                sources.append(new_input(relative, folder / relative))
        if not sources:
            return [new_input(name, path, f"It holds no {analysis.input_noun}. Name another.")]
        sources = bundled(analysis, sources)
        is_one_input = folder != path or analysis.frames(sources[0].path)
        return [replace(sources[0], name=name)] if len(sources) == 1 and is_one_input else sources

    def inputs_at(text: str) -> Iterator[Input]:
        path = Path(text)
        if path.is_dir() and (slide := path.parent / f"{path.name}.mrxs").is_file():
            text, path = str(slide), slide
        if path.is_dir() or (archives.is_zip(text) and path.is_file()):
            yield from expand(text, path)
            return
        yield new_input(text, path)
        if labelled and path.is_file():
            for other in sorted(path.parent.iterdir()):
                if other.stem == path.stem and other.suffix.lower() in analysis.table_suffixes:
                    yield new_input(str(other), other)

    by_path: dict[Path, Input] = {}
    origins: dict[Path, list[str]] = defaultdict(list)
    for text in dict.fromkeys(typed):
        for source in inputs_at(text):
            origins[by_path.setdefault(source.path.resolve(), source).path].append(text)
    sources = bundled(analysis, list(by_path.values()))
    if len({source.name for source in sources}) < len(sources):  # two folders hold the same names
        sources = [_with_folder(origins[source.path][0], source) for source in sources]
    return [(set(origins[source.path]), source) for source in sources]


def _with_folder(typed: str, source: Input) -> Input:
    if Path(typed) == source.path or typed == source.name:
        return source
    return replace(source, name=f"{typed.rstrip('/')}/{source.name}")
