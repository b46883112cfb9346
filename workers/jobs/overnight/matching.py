"""Work out which samples and files a study should have, given a listing of its watched folder.

Files are matched by content, so one that was moved or renamed is the same file. A sample is matched
by its last name in the folder or, if that name has gone, by its files.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from workers.formats.names import FileFinder
from workers.jobs.overnight.folders import (
    FolderFile,
    FolderListing,
    SampleListing,
)
from workers.store.tables import File, Pickup, Presence, Sample


@dataclass(frozen=True)
class StudyState:
    """A study's stored samples and files from watched folders, for one kind of analysis."""

    schedule_id: int
    samples: Sequence[Sample]
    """The samples of this schedule, and those whose schedule was removed."""
    files: Sequence[File]
    """The files of those samples. A file's `pickup` holds its last known path and stamp."""
    checksums: dict[int, str]
    """The checksum of each file that has been analysed, by file id."""
    other_checksums: set[str]
    """The checksums of the files that are present in the study's other watched folders."""
    deleted: Sequence[Pickup]
    """The pickups of files that a user deleted in the portal, which must not be added again."""


@dataclass(frozen=True)
class FileState:
    """The values that a watched file's database row has, or should have."""

    name: str
    origin: str
    size: int
    presence: Presence
    stamp: str = ""
    sha256: str | None = None
    position: int | None = None
    stored: File | None = field(default=None, compare=False)
    """The study's existing file with this content, under any name and in any sample."""


@dataclass(frozen=True)
class SampleTarget:
    """The name, description and files that a sample should have."""

    sample: Sample | None
    """The stored sample, or None if it is new."""
    name: str | None
    """Its name in the folder or the sheet, or None if they no longer list it."""
    listing: SampleListing
    files: list[FileState]


def state_of(file: File) -> FileState:
    stamp, sha256 = (file.pickup.stamp, file.pickup.sha256) if file.pickup else ("", None)
    fields = file.name, str(file.origin), file.size, file.presence
    return FileState(*fields, stamp, sha256, file.position, file)


def match(
    listing: FolderListing,
    study: StudyState,
    checksum: Callable[[FolderFile], str | None],
    is_settled: Callable[[FolderFile], bool],
) -> list[SampleTarget]:
    """Return a target for each sample of the schedule, even one that has left the folder."""
    file_states = _match_files(listing, study, checksum, is_settled)
    matched = {state.stored for state in file_states.values()}
    claimed = {
        file.sample_id
        for file in study.files
        if file in matched or Path(str(file.origin)).is_relative_to(listing.folder)
    }
    folder = str(listing.folder)
    claimed |= {s.id for s in study.samples if (s.watched or {}).get("folder") == folder}
    samples = {
        s.id: s for s in study.samples if s.schedule_id == study.schedule_id or s.id in claimed
    }
    unmatched = [file for file in study.files if file.sample_id in samples and file not in matched]
    missing = _missing_files(listing, study, unmatched, file_states, checksum)
    listed = _files_by_sample(listing, file_states, missing, unmatched)
    by_name = _match_samples(listed, samples)
    absent = defaultdict(list)
    taken = {state.stored for states in listed.values() for state in states}
    for state in missing:
        if state.stored and state.stored not in taken:
            absent[state.stored.sample_id].append(state)

    targets = []
    by_stamp = {pickup.stamp.partition("-")[0]: pickup for pickup in study.deleted}
    for name, states in listed.items():
        deleted = {s: by_stamp.get(s.stamp.partition("-")[0]) for s in states if not s.stored}
        if not (sample := by_name.get(name)):
            if any(deleted.values()) and all(deleted.get(s) or not s.stamp for s in states):
                continue  # a user deleted this sample, and its folder has not changed since
        elif not listing.sheet_stamp:  # with a sheet, a sample has exactly the files listed
            states = [s for s in states if not ((old := deleted.get(s)) and old.path == s.origin)]
            states += absent[sample.id]
        targets.append(SampleTarget(sample, name, listing.samples[name], states))
    for sample_id in sorted(samples.keys() - {sample.id for sample in by_name.values()}):
        targets.append(SampleTarget(samples[sample_id], None, SampleListing(), absent[sample_id]))
    return targets


def _match_files(
    listing: FolderListing,
    study: StudyState,
    checksum: Callable[[FolderFile], str | None],
    is_settled: Callable[[FolderFile], bool],
) -> dict[FolderFile, FileState]:
    """Match each file in the folder with a stored one: by stamp if possible, else by checksum."""
    by_path = {file.origin: file for file in study.files if file.pickup}
    matches = {
        on_disk: file
        for on_disk in listing.files
        if (file := by_path.get(str(on_disk.path))) and file.pickup
        if file.pickup.has_stamp(on_disk.stamp)
    }
    unchanged = set(matches.values())
    candidates = defaultdict(list)
    for file in study.files:
        if file.pickup and file not in unchanged:
            candidates[file.size].append(file)

    def is_same(file: File, on_disk: FolderFile) -> bool:
        if sha256 := study.checksums.get(file.id):
            return sha256 == checksum(on_disk)
        # There is no checksum yet, so take the same name, size and modification time for a move.
        return file.origin != str(on_disk.path) and _has_same_mtime(file, on_disk)

    # Among files with the same content, prefer the same path, then the same modification time.
    preferences: list[Callable[[File, FolderFile], bool]] = [
        lambda file, on_disk: file.origin == str(on_disk.path),
        _has_same_mtime,
        lambda *_: True,
    ]
    for is_preferred in preferences:
        for on_disk in (on_disk for on_disk in listing.files if on_disk not in matches):
            preferred = (file for file in candidates[on_disk.size] if is_preferred(file, on_disk))
            if file := next((file for file in preferred if is_same(file, on_disk)), None):
                matches[on_disk] = file
                candidates[on_disk.size].remove(file)

    file_states = {}
    for on_disk in listing.files:
        file = matches.get(on_disk)
        is_complete = (file and file.presence != "changing") or is_settled(on_disk)
        presence: Presence = "present" if is_complete else "changing"
        fields = on_disk.name, str(on_disk.path), on_disk.size, presence, on_disk.stamp
        sha256 = study.checksums.get(file.id) if file else None
        file_states[on_disk] = FileState(*fields, sha256, stored=file)
    return file_states


def _has_same_mtime(file: File, on_disk: FolderFile) -> bool:
    first_half = file.pickup.stamp.partition("-")[0] if file.pickup else None
    return first_half == on_disk.stamp.partition("-")[0]


def _missing_files(
    listing: FolderListing,
    study: StudyState,
    unmatched: Sequence[File],
    file_states: dict[FolderFile, FileState],
    checksum: Callable[[FolderFile], str | None],
) -> list[FileState]:
    """List the analysed files that have left the folder. A user must say if they still count.

    This excludes files that were overwritten, and those of which a copy is still being watched.
    """
    gone = [
        replace(state_of(file), sha256=study.checksums[file.id], position=None)
        for file in unmatched
        if file.id in study.checksums
        if (path := Path(str(file.origin))) in listing.unreadable or not path.exists()
    ]
    sizes = {state.size for state in gone}
    contents = study.other_checksums | {
        state.sha256 or checksum(on_disk)
        for on_disk, state in file_states.items()
        if state.size in sizes and state.presence == "present"
    }
    return [
        state if state.presence == "archived" else replace(state, presence="missing")
        for state in gone
        if state.sha256 not in contents
    ]


def _files_by_sample(
    listing: FolderListing,
    file_states: dict[FolderFile, FileState],
    missing: Sequence[FileState],
    unmatched: Sequence[File],
) -> dict[str, list[FileState]]:
    """Return, by sample name, the files that the folder or its sheet assigns to the sample."""
    gone = {state.name: state for state in missing}
    finder, awaited = FileFinder(gone), {f.name: f for f in unmatched if f.presence == "awaited"}

    def state_for(file: FolderFile | str) -> FileState:
        if isinstance(file, FolderFile):
            return file_states[file]
        if len(names := finder.find(file)) == 1 and names[0] in gone:
            return gone.pop(names[0])
        # A sheet could name any path on the server, so its text is never used as the origin.
        return FileState(file, str(listing.folder), 0, "awaited", stored=awaited.get(file))

    return {
        name: [
            replace(state_for(file), position=position if listing.sheet_stamp else None)
            for position, file in enumerate(sample.files)
        ]
        for name, sample in listing.samples.items()
    }


def _match_samples(
    listed: dict[str, list[FileState]], samples: dict[int, Sample]
) -> dict[str, Sample]:
    """Match each listed name with the sample of that name, or else the one with most of its files.

    Names take priority, so that scans which were mixed up can be swapped between two animals.
    """
    shared = Counter(
        (name, state.stored.sample_id) for name in listed for state in listed[name] if state.stored
    )
    namesakes = [((sample.watched or {})["name"], sample.id) for sample in samples.values()]
    by_name: dict[str, Sample] = {}
    unmatched = set(samples)
    for name, sample_id in [
        *sorted(namesakes, key=lambda pair: -shared[pair]),
        *dict(shared.most_common()),
    ]:
        if name in listed and name not in by_name and sample_id in unmatched:
            by_name[name] = samples[sample_id]
            unmatched.remove(sample_id)
    return by_name
