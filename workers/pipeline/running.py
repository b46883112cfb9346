"""Plan inputs and run their pieces. Commands, notebooks and workers all go through here."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from workers.core.analysis import Analysis
from workers.core.calibration import Calibration, conflicts
from workers.core.data import Input, Piece, Plan, Tables
from workers.core.errors import InputError
from workers.core.parameters import Parameters
from workers.core.progress import PLANNING, RUNNING, Progress, nth, within
from workers.core.tables import in_order, join
from workers.core.threads import batches, in_parallel, with_progress
from workers.pipeline.inputs import members, present_stamp, stamp_of
from workers.pipeline.validation import check_size, checksum_of

log = logging.getLogger(__name__)
P = TypeVar("P", bound=Parameters)
Value = TypeVar("Value")
Pieces = Sequence[tuple[Input, Piece]]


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


def analyse(
    analysis: Analysis[P], parameters: P, sources: Sequence[Input], progress: Progress
) -> Outcome:
    """Plan and run all inputs in this process, in the same parts as a server would."""
    size, total = analysis.pieces_per_part, Outcome()
    planning = within(progress, 0, PLANNING)
    plans = with_progress(partial(plan, analysis, parameters), batches(sources, size), planning)
    for planned in plans:
        total.checksums |= planned.checksums
        total.stamps |= planned.stamps
        total.calibrations |= planned.calibrations
        total.errors |= planned.errors
    total.errors |= conflicts(total.calibrations, parameters)

    wanted = ([pair for pair in each.pieces if pair[0].name not in total.errors] for each in plans)
    parts = [part for pieces in wanted for part in batches(pieces, size)]
    running = within(progress, PLANNING, PLANNING + RUNNING)
    outcomes = with_progress(partial(run, analysis, parameters), parts, running)
    total.tables = join(analysis.tables, [outcome.tables for outcome in outcomes])
    for outcome in outcomes:
        total.errors = outcome.errors | total.errors
    total.errors = changed(analysis, sources, total.stamps) | total.errors
    return total


def plan(
    analysis: Analysis[P], parameters: P, sources: Sequence[Input], progress: Progress
) -> Outcome:
    """Check the inputs and split them into pieces."""

    def plan_one(index: int, progress: Progress) -> tuple[str, Plan, str]:
        check_size(analysis, source := sources[index])
        stamp = stamp_of(members(analysis, source.path))
        # Planning comes first, as it refuses a wrong file without reading all of it.
        planned = analysis.engine.plan(source, parameters, nth(progress, 0, 2))
        return stamp, planned, checksum_of(analysis, source, nth(progress, 1, 2))

    outcome = Outcome()
    for source, (stamp, planned, checksum) in _each(sources, plan_one, outcome, progress):
        outcome.stamps[source.name], outcome.checksums[source.name] = stamp, checksum
        outcome.pieces += [(source, piece) for piece in planned.pieces]
        if planned.calibration:
            outcome.calibrations[source.name] = planned.calibration
    return outcome


def run(analysis: Analysis[P], parameters: P, pieces: Pieces, progress: Progress) -> Outcome:
    """Turn pieces into rows."""
    batched, rest = _run_in_batches(analysis, parameters, pieces, progress)

    def run_one(index: int, progress: Progress) -> Tables:
        source, piece = rest[index]
        tables = analysis.engine.run(source, piece, parameters, progress)
        return {name: rows.assign(file=source.name) for name, rows in tables.items()}

    outcome, remainder = Outcome(), within(progress, 1 - len(rest) / max(len(pieces), 1), 1)
    singles = _each([source for source, _ in rest], run_one, outcome, remainder)
    outcome.tables = join(analysis.tables, batched + [tables for _, tables in singles])
    if batched and rest:
        outcome.tables = in_order(outcome.tables, [source.name for source, _ in pieces])
    return outcome


def changed(
    analysis: Analysis[P], sources: Sequence[Input], stamps: Mapping[str, str]
) -> dict[str, str]:
    """An error for each input that has changed since it was stamped."""
    return {
        source.name: "It was changed or moved while it was being analysed. Analyse it again."
        for source in sources
        if source.name in stamps and stamps[source.name] != present_stamp(analysis, source.path)
    }


def _run_in_batches(
    analysis: Analysis[P], parameters: P, pieces: Pieces, progress: Progress
) -> tuple[list[Tables], Pieces]:
    """Also returns the pieces to run singly: all if they are few, else those of a refused batch."""
    engine = analysis.batch_engine
    # The size does not depend on the cores, because a batch's size can change a last digit.
    if not engine or (size := min(engine.BATCH, len(pieces) // 4)) < 2:
        return [], pieces

    def attempt(batch: Pieces) -> "Tables | None":
        try:
            return engine.run_batch(batch, parameters)
        except (InputError, OSError):
            return None

    groups, batched, done = batches(pieces, size), [], 0
    rest: list[tuple[Input, Piece]] = []
    for batch, tables in zip(groups, in_parallel(attempt, groups), strict=True):
        if tables is None:
            rest += batch
        else:
            batched.append(tables)
            done += len(batch)
        progress(done / len(pieces))
    return batched, rest


def _each(
    sources: Sequence[Input],
    work: Callable[[int, Progress], Value],
    outcome: Outcome,
    progress: Progress,
) -> Iterator[tuple[Input, Value]]:
    """Work on each input. One that fails gets an error in `outcome`, and stops no other."""

    def attempt(index: int, progress: Progress) -> Value | InputError:
        try:
            return work(index, progress)
        except InputError as error:
            return error
        except OSError as error:
            return InputError(f"It could not be read or stored ({error.strerror}). Try again.")
        except Exception as error:  # it is logged, and the input's result says that it failed
            log.exception("Unexpected failure on %s", sources[index].name)
            cause = type(error).__name__
            return InputError(f"Gametrics failed on it ({cause}). Report this, with the log.")

    values = with_progress(attempt, range(len(sources)), progress)
    for source, value in zip(sources, values, strict=True):
        if isinstance(value, InputError):
            outcome.errors.setdefault(source.name, " ".join(str(value).split()))
        else:
            yield source, value
