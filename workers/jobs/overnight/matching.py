"""Match what a watched folder holds now with what the study holds. Nothing is written here.

Files are known by their content, so one that was moved or renamed is the same file. A sample is
known by the name that its schedule last saw or, if that name has gone, by its files.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from workers.formats.names import FileFinder
from workers.jobs.overnight.folders import Batch, Found, Survey
from workers.store.tables import File, Pickup, Presence, Sample


@dataclass(frozen=True)
class Holdings:
    """What a study holds from watched folders, for one kind of analysis."""

    schedule_id: int
    samples: Sequence[Sample]
    """The schedule's own, and those that a removed schedule left."""
    files: Sequence[File]
    """Of those samples, with their pickups."""
    checksums: dict[int, str]
    """By file id, for the files that have been analysed."""
    elsewhere: set[str]
    """The checksums of the files that are present in the study's other watched folders."""
    dismissed: Sequence[Pickup]
    """Of files that a person deleted in the portal."""


@dataclass(frozen=True)
class Entry:
    """A file as its sample should hold it."""

    name: str
    origin: str
    size: int
    presence: Presence
    stamp: str = ""
    sha256: str | None = None
    position: int | None = None
    was: File | None = field(default=None, compare=False)
    """The file that the study holds with this content, under any name and in any sample."""


@dataclass(frozen=True)
class Target:
    """A sample as it should be."""

    sample: Sample | None
    """None if it is new."""
    name: str | None
    """What the folder or its sheet calls it. None if they no longer do."""
    batch: Batch
    entries: list[Entry]


def entry_of(file: File) -> Entry:
    """The file as it is held now."""
    stamp, sha256 = (file.pickup.stamp, file.pickup.sha256) if file.pickup else ("", None)
    about = file.name, str(file.origin), file.size, file.presence
    return Entry(*about, stamp, sha256, file.position, file)


def match(
    survey: Survey,
    held: Holdings,
    checksum: Callable[[Found], str | None],
    is_settled: Callable[[Found], bool],
) -> list[Target]:
    """Every sample that the schedule answers for, with the files that it should hold."""
    entries = _follow_files(survey, held, checksum, is_settled)
    matched = {entry.was for entry in entries.values()}
    claimed = {
        file.sample_id
        for file in held.files
        if file in matched or Path(str(file.origin)).is_relative_to(survey.folder)
    }
    claimed |= {s.id for s in held.samples if (s.watched or {}).get("folder") == str(survey.folder)}
    samples = {
        s.id: s for s in held.samples if s.schedule_id == held.schedule_id or s.id in claimed
    }
    left = [file for file in held.files if file.sample_id in samples and file not in matched]
    vanished = _vanished(survey, held, left, entries, checksum)
    listed = _listed(survey, entries, vanished, left)
    owners = _follow_samples(listed, samples)
    absent = defaultdict(list)
    taken = {entry.was for own in listed.values() for entry in own}
    for entry in vanished:
        if entry.was and entry.was not in taken:
            absent[entry.was.sample_id].append(entry)

    targets = []
    dismissed = {pickup.stamp.partition("-")[0]: pickup for pickup in held.dismissed}
    for name, own in listed.items():
        deleted = {e: dismissed.get(e.stamp.partition("-")[0]) for e in own if not e.was}
        if not (sample := owners.get(name)):
            if any(deleted.values()) and all(deleted.get(e) or not e.stamp for e in own):
                continue  # a person deleted this sample, and its folder has not changed since
        elif not survey.sheet_stamp:  # a sheet that lists a sample says all that it has
            own = [e for e in own if not ((pickup := deleted.get(e)) and pickup.path == e.origin)]
            own += absent[sample.id]
        targets.append(Target(sample, name, survey.batches[name], own))
    unnamed = samples.keys() - {sample.id for sample in owners.values()}
    return targets + [Target(samples[key], None, Batch(), absent[key]) for key in sorted(unnamed)]


def _follow_files(
    survey: Survey,
    held: Holdings,
    checksum: Callable[[Found], str | None],
    is_settled: Callable[[Found], bool],
) -> dict[Found, Entry]:
    """Each file of the folder, with the file that it was. Few have to be read for that."""
    by_path = {file.origin: file for file in held.files if file.pickup}
    was = {
        found: file
        for found in survey.files
        if (file := by_path.get(str(found.path))) and file.pickup
        if file.pickup.has_stamp(found.stamp)
    }
    unchanged = set(was.values())
    displaced = defaultdict(list)
    for file in held.files:
        if file.pickup and file not in unchanged:
            displaced[file.size].append(file)

    def is_same(file: File, found: Found) -> bool:
        if known := held.checksums.get(file.id):
            return known == checksum(found)
        # Its content was never read. Only a move keeps its name, size and modification time.
        return file.origin != str(found.path) and _keeps_times(file, found)

    # Where several files have the same content, each is matched with its likeliest first.
    likelihoods: list[Callable[[File, Found], bool]] = [
        lambda file, found: file.origin == str(found.path),
        _keeps_times,
        lambda *_: True,
    ]
    for is_likely in likelihoods:
        for found in (found for found in survey.files if found not in was):
            alike = displaced[found.size]
            if file := next((f for f in alike if is_likely(f, found) and is_same(f, found)), None):
                was[found] = file
                alike.remove(file)

    entries = {}
    for found in survey.files:
        file = was.get(found)
        is_whole = (file and file.presence != "changing") or is_settled(found)
        presence: Presence = "present" if is_whole else "changing"
        about = found.name, str(found.path), found.size, presence, found.stamp
        entries[found] = Entry(*about, held.checksums.get(file.id) if file else None, was=file)
    return entries


def _keeps_times(file: File, found: Found) -> bool:
    first_half = file.pickup.stamp.partition("-")[0] if file.pickup else None
    return first_half == found.stamp.partition("-")[0]


def _vanished(
    survey: Survey,
    held: Holdings,
    left: Sequence[File],
    entries: dict[Found, Entry],
    checksum: Callable[[Found], str | None],
) -> list[Entry]:
    """The analysed files that have gone, so that only a person knows whether they still count.

    Not among them are files that were overwritten, and those whose content is in another place,
    as it is after a copy and a later deletion.
    """
    gone = [
        replace(entry_of(file), sha256=held.checksums[file.id], position=None)
        for file in left
        if file.id in held.checksums
        if (path := Path(str(file.origin))) in survey.unreadable or not path.exists()
    ]
    sizes = {entry.size for entry in gone}
    contents = held.elsewhere | {
        entry.sha256 or checksum(found)
        for found, entry in entries.items()
        if entry.size in sizes and entry.presence == "present"
    }
    return [
        entry if entry.presence == "archived" else replace(entry, presence="missing")
        for entry in gone
        if entry.sha256 not in contents
    ]


def _listed(
    survey: Survey, entries: dict[Found, Entry], vanished: Sequence[Entry], left: Sequence[File]
) -> dict[str, list[Entry]]:
    """By the sample's name, the files that the folder or its sheet gives it."""
    gone = {entry.name: entry for entry in vanished}
    finder, awaited = FileFinder(gone), {f.name: f for f in left if f.presence == "awaited"}

    def entry(file: Found | str) -> Entry:
        if isinstance(file, Found):
            return entries[file]
        if len(names := finder.find(file)) == 1 and names[0] in gone:
            return gone.pop(names[0])
        # The sheet's text may name any path, so it never becomes one.
        return Entry(file, str(survey.folder), 0, "awaited", was=awaited.get(file))

    return {
        name: [
            replace(entry(file), position=position if survey.sheet_stamp else None)
            for position, file in enumerate(batch.files)
        ]
        for name, batch in survey.batches.items()
    }


def _follow_samples(
    listed: dict[str, list[Entry]], samples: dict[int, Sample]
) -> dict[str, Sample]:
    """By name, the sample that had this name or, failing that, the one that held most of its files.

    The name goes first, so that scans which were mixed up can be swapped between two animals.
    """
    shared = Counter(
        (name, entry.was.sample_id) for name in listed for entry in listed[name] if entry.was
    )
    namesakes = [((sample.watched or {})["name"], key) for key, sample in samples.items()]
    owners: dict[str, Sample] = {}
    free = set(samples)
    for name, key in [
        *sorted(namesakes, key=lambda pair: -shared[pair]),
        *dict(shared.most_common()),
    ]:
        if name in listed and name not in owners and key in free:
            owners[name] = samples[key]
            free.remove(key)
    return owners
