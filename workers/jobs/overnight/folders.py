"""List the files of a watched folder, and sort them into samples by sub-folder or sample sheet."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from workers.core.analysis import AnyAnalysis
from workers.core.data import Input
from workers.core.errors import InputError, prefix_errors
from workers.formats.archives import is_zip
from workers.formats.names import FileFinder, folded, validate_name
from workers.pipeline.inputs import bundled, members, stamp_of, standalone, suited

_SHEET = re.compile(r"sample(s|[ _-]?sheet)\.(csv|tsv|txt|xlsx|xls|ods)", re.IGNORECASE)
_FILE = ("(slide |video |image )?file( ?name)?|path", "slide( name)?|video|image")
_SAMPLE = ("sample( id| name)?|ovary",)
_SUBJECT = ("(animal|patient|subject|mouse|donor)( id| no| number)?",)
_GROUP = ("(treatment )?group|treatment|condition",)
_ORDER = ("(slide )?order|slide (no|number)|position",)


@dataclass(frozen=True)
class FolderFile:
    name: str
    path: Path
    size: int
    stamp: str
    """A digest of the file's name, size and times, which changes whenever it is written."""


@dataclass
class SampleListing:
    """One sample, as the folder or its sample sheet describes it."""

    subject: str | None = None
    group: str | None = None
    """The subject and the group are None unless a sample sheet has such a column."""
    files: list[FolderFile | str] = field(default_factory=list)
    """The files in order. One that the sheet lists but the folder lacks is given as a name."""


@dataclass(frozen=True)
class FolderListing:
    folder: Path
    samples: dict[str, SampleListing]
    files: list[FolderFile]
    """All readable files, including those that the sheet does not list."""
    unreadable: set[Path]
    notes: list[str]
    """A message for each file that belongs to no sample."""
    sheet_stamp: str | None


def resolve_allowed(folder: Path, roots: Iterable[str]) -> Path:
    """Resolve a folder's links, and refuse it unless it is inside one of the allowed `roots`."""
    resolved = folder.resolve()
    if not folder.is_absolute() or not any(resolved.is_relative_to(root) for root in roots):
        raise InputError(f"{folder} is not under a folder that an administrator has allowed.")
    if not resolved.is_dir():
        raise InputError(f"The server has no folder {folder}. Check that it is mounted.")
    return resolved


def list_folder(folder: Path, analysis: AnyAnalysis) -> FolderListing:
    all_names = [p.relative_to(folder).as_posix() for p in folder.rglob("*") if not p.is_dir()]
    names = standalone([name for name in all_names if name.isprintable()])
    sheets = [name for name in names if _SHEET.fullmatch(name)]
    if len(sheets) > 1:
        raise InputError(f"There are two sample sheets, {sheets[0]} and {sheets[1]}. Remove one.")
    notes = [f"{name}: A zip is not read in place. Unpack it." for name in names if is_zip(name)]
    notes += [
        f"{name!a}: Rename it with plain letters." for name in all_names if not name.isprintable()
    ]
    by_folder = defaultdict(list)
    for name in names:
        if name not in sheets and not is_zip(name):
            by_folder[name.partition("/")[0] if "/" in name else ""].append(name)
    usable = [name for siblings in by_folder.values() for name in suited(analysis, siblings)]
    sources = [Input(name, folder / name, folder) for name in usable]
    files, unreadable = [], set()
    for source in bundled(analysis, sources):
        try:
            files.append(_folder_file(source, folder, analysis))
        except (InputError, OSError) as error:
            notes.append(f"{source.name}: {getattr(error, 'strerror', error)}")
            unreadable.add(source.path)
    if sheets:
        stamp = stamp_of([folder / sheets[0]])
        with prefix_errors(sheets[0]):
            samples = _by_sheet(folder / sheets[0], folder, files)
        placed = {file for listing in samples.values() for file in listing.files}
        notes += [f"{f.name}: It waits for a row in {sheets[0]}." for f in files if f not in placed]
        return FolderListing(folder, samples, files, unreadable, notes, stamp)
    samples = defaultdict(SampleListing)
    for file in files:
        # Outside sub-folders, each slide or video is a sample, but all photographs are one smear.
        default = PurePosixPath(file.name).stem if analysis.pieces_per_part == 1 else folder.name
        samples[file.name.partition("/")[0] if "/" in file.name else default].files.append(file)
    return FolderListing(folder, dict(samples), files, unreadable, notes, None)


def _folder_file(source: Input, folder: Path, analysis: AnyAnalysis) -> FolderFile:
    paths = sorted(members(analysis, source.path))
    if not all(path.resolve().is_relative_to(folder) and path.is_file() for path in paths):
        raise InputError("It is not a plain file in the folder. Put the file itself there.")
    size = sum(path.stat().st_size for path in paths)
    return FolderFile(validate_name(source.name), source.path, size, stamp_of(paths))


def _by_sheet(sheet: Path, folder: Path, files: Sequence[FolderFile]) -> dict[str, SampleListing]:
    from workers.formats.tables import find, read_table

    if not sheet.resolve().is_relative_to(folder):
        raise InputError("It is a link out of the folder. Put the sheet itself there.")
    table = read_table(
        sheet, lambda row: find(row, *_FILE) and find(row, *_SAMPLE), "file and sample"
    )
    count, order = len(table.cells), table.find(*_ORDER)
    columns: list[Sequence[str | None]] = [
        [" ".join(text.split()) for text in table.cells[heading]] if heading else [None] * count
        for heading in (table.find(*patterns) for patterns in (_FILE, _SAMPLE, _SUBJECT, _GROUP))
    ]
    places = table.numbers(order) if order else range(count)
    by_name, finder = {file.name: file for file in files}, FileFinder(file.name for file in files)
    samples: dict[str, SampleListing] = {}
    spellings: dict[str, str] = {}
    taken: set[object] = set()
    for place, line, text, name, subject, group in sorted(
        zip(places, table.cells.index, *columns, strict=True)
    ):
        if not (text and name):
            raise InputError(f"Line {line} lacks its file or its sample. Fill it in.")
        name = spellings.setdefault(folded(name), name)
        listing, matches = samples.setdefault(name, SampleListing()), finder.find(text)
        listing.subject, listing.group = listing.subject or subject, listing.group or group
        pairs = (subject, listing.subject), (group, listing.group)
        if any(value and folded(value) != folded(first or "") for value, first in pairs):
            raise InputError(f"Line {line} gives {name} a second animal or group. Correct it.")
        if len(matches) > 1:
            raise InputError(f"Line {line} names {text}, which could be several. Give its folder.")
        if taken & (keys := {(name, place), *(matches or [folded(text)])}):
            raise InputError(f"Line {line} repeats a file or a place in the order. Correct it.")
        taken |= keys
        listing.files.append(by_name[matches[0]] if matches else text)
    return samples
