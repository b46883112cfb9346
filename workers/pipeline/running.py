"""Plan and run an analysis. The command line and the workers both go through here."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from workers.core.analysis import Analysis, Input, Piece, Plan, Tables
from workers.core.calibration import Calibration, conflicts
from workers.core.errors import InputError
from workers.core.parameters import Parameters
from workers.core.progress import PLANNING, RUNNING, Progress, nth, unwatched, within
from workers.core.tables import in_order, join
from workers.core.threads import batches, in_parallel, overlapped
from workers.formats import mrxs
from workers.formats.tables import MAX_BYTES
from workers.pipeline.inputs import members, present_stamp, stamp_of

log = logging.getLogger(__name__)
Result = TypeVar("Result")


@dataclass
class Outcome:
    """What some work gave. All but the pieces and tables are keyed by the input's name."""

    checksums: dict[str, str] = field(default_factory=dict)
    stamps: dict[str, str] = field(default_factory=dict)
    """Taken before an input is first read, to tell afterwards whether it changed meanwhile."""
    calibrations: dict[str, Calibration] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    pieces: list[tuple[Input, Piece]] = field(default_factory=list)
    tables: Tables = field(default_factory=dict)


def plan(
    analysis: Analysis, parameters: Parameters, sources: Sequence[Input], progress: Progress
) -> Outcome:
    """Check the inputs and split them into pieces."""

    def plan_one(index: int, progress: Progress) -> tuple[str, Plan, str]:
        check_size(analysis, source := sources[index])
        stamp = stamp_of(members(analysis, source.path))
        # Planning comes first, as it refuses a wrong file without reading all of it.
        planned = analysis.engine.plan(source, parameters, nth(progress, 0, 2))
        return stamp, planned, checked(analysis, source, nth(progress, 1, 2))

    outcome = Outcome()
    for source, (stamp, planned, checksum) in _each(sources, plan_one, outcome, progress):
        outcome.stamps[source.name], outcome.checksums[source.name] = stamp, checksum
        outcome.pieces += [(source, piece) for piece in planned.pieces]
        if planned.calibration:
            outcome.calibrations[source.name] = planned.calibration
    return outcome


def changed(
    analysis: Analysis, sources: Sequence[Input], stamps: Mapping[str, str]
) -> dict[str, str]:
    """An error for each input that has changed since it was stamped."""
    return {
        source.name: "It was changed or moved while it was being analysed. Analyse it again."
        for source in sources
        if source.name in stamps and stamps[source.name] != present_stamp(analysis, source.path)
    }


def run(
    analysis: Analysis,
    parameters: Parameters,
    pieces: Sequence[tuple[Input, Piece]],
    progress: Progress,
) -> Outcome:
    tables, left = _run_together(analysis, parameters, pieces, progress)

    def run_one(index: int, progress: Progress) -> Tables:
        source, piece = left[index]
        found = analysis.engine.run(source, piece, parameters, progress)
        return {name: rows.assign(file=source.name) for name, rows in found.items()}

    outcome, rest = Outcome(), within(progress, 1 - len(left) / max(len(pieces), 1), 1)
    results = _each([source for source, _ in left], run_one, outcome, rest)
    outcome.tables = join(analysis, tables + [found for _, found in results])
    if tables and left:
        outcome.tables = in_order(outcome.tables, [source.name for source, _ in pieces])
    return outcome


def _run_together(
    analysis: Analysis,
    parameters: Parameters,
    pieces: Sequence[tuple[Input, Piece]],
    progress: Progress,
) -> tuple[list[Tables], Sequence[tuple[Input, Piece]]]:
    """Also the pieces to run singly: all if they are few, else those of any group that failed."""
    size = min(analysis.together, len(pieces) // 4)  # not by the cores, which must change no digit
    if size < 2:
        return [], pieces

    def attempt(group: Sequence[tuple[Input, Piece]]) -> "Tables | None":
        with suppress(Exception):
            return analysis.engine.run_together(group, parameters)
        return None

    groups, tables, done = batches(pieces, size), [], 0
    left: list[tuple[Input, Piece]] = []
    for group, found in zip(groups, in_parallel(attempt, groups), strict=True):
        if found is None:
            left += group
        else:
            tables.append(found)
            done += len(group)
        progress(done / len(pieces))
    return tables, left


def analyse(
    analysis: Analysis, parameters: Parameters, sources: Sequence[Input], progress: Progress
) -> Outcome:
    """Plan and run everything in this process."""
    planning, running = (
        within(progress, 0, PLANNING),
        within(progress, PLANNING, PLANNING + RUNNING),
    )
    planned = overlapped(
        partial(plan, analysis, parameters), batches(sources, analysis.batch), planning
    )
    whole = Outcome()
    for each in planned:
        whole.checksums |= each.checksums
        whole.stamps |= each.stamps
        whole.calibrations |= each.calibrations
        whole.errors |= each.errors
    whole.errors |= conflicts(whole.calibrations, parameters)
    wanted = ([own for own in each.pieces if own[0].name not in whole.errors] for each in planned)
    parts = [pieces for own in wanted for pieces in batches(own, analysis.batch)]
    ran = overlapped(partial(run, analysis, parameters), parts, running)
    whole.tables = join(analysis, [each.tables for each in ran])
    for each in ran:
        whole.errors = each.errors | whole.errors
    whole.errors = changed(analysis, sources, whole.stamps) | whole.errors
    return whole


def _each(
    sources: Sequence[Input],
    work: Callable[[int, Progress], Result],
    outcome: Outcome,
    progress: Progress,
) -> Iterator[tuple[Input, Result]]:
    """Work on each input. One that fails gets an error in `outcome` and stops no other."""
    alone = len(sources) == 1

    def attempt(index: int) -> Result | InputError:
        try:
            return work(index, progress if alone else unwatched)
        except InputError as error:
            return error
        except OSError as error:
            return InputError(f"It could not be read or stored ({error.strerror}). Try again.")
        except Exception as error:
            log.exception("Unexpected failure on %s", sources[index].name)
            cause = type(error).__name__
            return InputError(f"Gametrics failed on it ({cause}). Report this, with the log.")

    # A lone input spreads its own tiles or frames over the cores.
    results = [attempt(0)] if alone else in_parallel(attempt, range(len(sources)))
    for done, (source, result) in enumerate(zip(sources, results, strict=True), 1):
        progress(done / len(sources))
        if isinstance(result, InputError):
            outcome.errors.setdefault(source.name, " ".join(str(result).split()))
        else:
            yield source, result


def check_size(analysis: Analysis, source: Input) -> None:
    source.check_is_there()
    if not (size := source.path.stat().st_size):
        raise InputError("The file is empty. Copy it again.")
    is_table = source.path.suffix.lower() in analysis.table_suffixes
    if size > (most := MAX_BYTES if is_table else analysis.most_bytes or size):
        raise InputError(f"The file holds over {most // 10**6:,} MB. Split it.")


def checked(analysis: Analysis, source: Input, progress: Progress) -> str:
    """Check that an input is all there, and return the SHA-256 of its files."""
    check_size(analysis, source)
    path = source.path
    # The .mrxs file is only a preview, which does not identify its slide.
    files = list(mrxs.files(path).values()) if mrxs.is_mrxs(path) else members(analysis, path)
    digest, done, size = hashlib.sha256(), 0, sum(file.stat().st_size for file in files)
    for file in files:
        with file.open("rb") as stream:
            while block := stream.read(2**22):
                digest.update(block)
                done += len(block)
                progress(done / size)
    return digest.hexdigest()
