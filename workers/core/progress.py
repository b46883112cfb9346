"""Report how far some work has come."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[float], None]
"""A callback that takes the fraction done. It raises to cancel the work, so call it often."""

PLANNING, RUNNING, FINISHING = 0.1, 0.85, 0.05
"""The share of a progress bar that each step fills."""


def unwatched(_: float) -> None:
    """A progress callback that does nothing."""


def within(progress: Progress, start: float, end: float) -> Progress:
    """The progress of one step, which fills the bar from `start` to `end`."""
    return lambda done: progress(start + done * (end - start))


def nth(progress: Progress, index: int, count: int) -> Progress:
    """The progress of one of `count` equal steps."""
    return within(progress, index / count, (index + 1) / count)
