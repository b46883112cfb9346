"""Which files are inputs to an analysis, and what the tables call them."""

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
_KNOWN = _NOTES.union(*(each.suffixes | each.table_suffixes for each in ANALYSES.values()))


def slide_folder(name: str) -> str | None:
    """The case-folded prefix of the files that belong to an MRXS slide."""
    return name[:-5].casefold() + "/" if name.lower().endswith(".mrxs") else None


def standalone(names: Sequence[str]) -> list[str]:
    """The names that are neither clutter nor a slide's data files."""
    folders = tuple(filter(None, map(slide_folder, names)))
    kept = (name for name in names if not name.casefold().startswith(folders))
    return in_natural_order(name for name in kept if not is_clutter(name))


def suited(analysis: AnyAnalysis, names: Sequence[str], labelled: bool = False) -> list[str]:
    """What to analyse among a folder's files or, if `labelled`, what to learn from.

    A file of no known kind is tried, so that it is refused aloud and never silently missed.
    """

    def having(suffixes: Collection[str]) -> set[str]:
        return {name for name in names if PurePosixPath(name).suffix.lower() in suffixes}

    names = [name for name in names if PurePosixPath(name).stem.lower() not in _DOCUMENTS]
    chosen = analysis.narrow(set(names) - having(_KNOWN - analysis.suffixes), names)
    chosen |= having(analysis.table_suffixes) if labelled else set()
    return [name for name in names if name in chosen]


def members(analysis: AnyAnalysis, path: Path) -> list[Path]:
    """All the files of the input that starts at `path`."""
    if mrxs.is_mrxs(path):
        return [path, *mrxs.present(path).values()]
    return analysis.frames(path) or [path]


def stamp_of(paths: Sequence[Path]) -> str:
    """Text that any write to these files changes. It is far quicker to get than a checksum.

    Its first half digests their names, sizes and modification times, which a moved folder keeps.
    Its second half digests their status-change times, which even a copy that keeps times changes.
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
    """Numbered frames become one input, called by their folder if it holds no other."""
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
        is_alone = frames and folder and all(each.name != folder for each in kept)
        kept.append(replace(source, name=folder) if is_alone else source)
    return kept


def without_shared_folder(names: Sequence[str]) -> list[str]:
    """Uploads that all came in one folder are called by their path under it."""
    folders = {name.partition("/")[0] if "/" in name else None for name in names}
    if len(folders) != 1 or None in folders:
        return list(names)
    return [name.partition("/")[2] for name in names]


def gather(
    analysis: AnyAnalysis, typed: Sequence[str], scratch: Path, labelled: bool = False
) -> list[tuple[set[str], Input]]:
    """The inputs that a command line names, each once, with the arguments that named it."""

    def source(name: str, path: Path, problem: str | None = None) -> Input:
        printable = name.encode(errors="backslashreplace").decode()
        return Input(printable, path, scratch / uuid4().hex, problem=problem)

    def expand(name: str, path: Path) -> list[Input]:
        """The inputs in a folder or zip, by their paths under it."""
        folder = path
        try:
            if not path.is_dir():
                archives.unpack(path, folder := scratch / uuid4().hex)
        except InputError as error:
            return [source(name, path, str(error))]
        inside = [
            file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()
        ]
        found = []
        for inner in suited(analysis, standalone(inside), labelled):
            if archives.is_zip(inner) and folder == path:
                packed = expand(inner, folder / inner)
                found += [
                    replace(e, name=e.name if e.name == inner else f"{inner}/{e.name}")
                    for e in packed
                ]
            else:
                found.append(source(inner, folder / inner))
        if not found:
            return [source(name, path, f"It holds no {analysis.input_noun}. Name another.")]
        found = bundled(analysis, found)
        is_whole = folder != path or analysis.frames(found[0].path)
        return [replace(found[0], name=name)] if len(found) == 1 and is_whole else found

    def named(text: str) -> Iterator[Input]:
        path = Path(text)
        if path.is_dir() and (slide := path.parent / f"{path.name}.mrxs").is_file():
            text, path = str(slide), slide
        if path.is_dir() or (archives.is_zip(text) and path.is_file()):
            yield from expand(text, path)
            return
        yield source(text, path)
        if labelled and path.is_file():
            for other in sorted(path.parent.iterdir()):
                if other.stem == path.stem and other.suffix.lower() in analysis.table_suffixes:
                    yield source(str(other), other)

    found: dict[Path, Input] = {}
    origins: dict[Path, list[str]] = defaultdict(list)
    for text in dict.fromkeys(typed):
        for each in named(text):
            origins[found.setdefault(each.path.resolve(), each).path].append(text)
    sources = bundled(analysis, list(found.values()))
    if len({each.name for each in sources}) < len(sources):  # two folders hold the same names
        sources = [_under(origins[each.path][0], each) for each in sources]
    return [(set(origins[each.path]), each) for each in sources]


def _under(typed: str, source: Input) -> Input:
    if Path(typed) == source.path or typed == source.name:
        return source
    return replace(source, name=f"{typed.rstrip('/')}/{source.name}")
