"""How many cores a process may use, and a bounded way to use them.

Libraries run on one thread each, and tiles or frames are spread over a pool instead. Reading then
overlaps the network, and the numbers do not depend on how many cores there are.
"""

import atexit
import ctypes
import gc
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache
from threading import Event, current_thread
from typing import TypeVar

from workers.core.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_POOL, _MOST_OVERLAPPED = "gametrics-pool", 4
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LIBRARY_POOLS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "VIPS_CONCURRENCY",
)


def cores() -> int:
    """Cores that this process may use, within a container's quota or a worker's share."""
    from joblib import cpu_count  # imports numpy, which must come after `set_up_process`

    return int(os.environ.get("GAMETRICS_THREADS") or cpu_count())


def set_up_process() -> None:
    """Hold numerical libraries to one thread, and tune for a pool. Call it before importing any."""
    os.environ.update(dict.fromkeys(_LIBRARY_POOLS, "1"))
    # glibc hands each freed image back to the kernel, and fetching the pages again took 40% of a
    # network's time. Blocks of up to 32 MB are kept instead, up to 256 MB of them.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**28)
    # After each layer of a network, its thread would wait 5 ms for one that is running Python.
    sys.setswitchinterval(1e-4)
    # The libraries make a million lasting objects, which need not be searched for garbage so often.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@dataclass
class _Loan:
    """A pool's process may borrow the cores of siblings that are idle."""

    most: int = 0
    now: Callable[[], int] = cores


loan = _Loan()


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on the cores that are free, drawing only a few items ahead of the consumer."""
    most = loan.most or cores()
    if most == 1 or _is_in_pool():
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(_pool(most).submit(function, item))
            free = loan.now() if loan.most else most
            while len(pending) >= (free if free < most else 2 * most + 1):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:  # the caller may close what they are reading
        wait([future for future in pending if not future.cancel()])


def _is_in_pool() -> bool:
    """Such a thread does its own work. If all waited for the pool, none would be left to do it."""
    return current_thread().name.startswith(_POOL)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """All callers share it, so that together they stay within the cores."""
    return ThreadPoolExecutor(threads, _POOL)


def overlapped(
    work: Callable[[Item, Progress], Result], items: Sequence[Item], progress: Progress
) -> list[Result]:
    """Do a few at a time, where each uses `in_parallel` but leaves gaps for the others to fill."""
    shares, stopped = [0.0] * len(items), Event()

    def do(index: int) -> Result:
        def advance(share: float) -> None:
            if stopped.is_set():
                raise KeyboardInterrupt
            shares[index] = share
            progress(sum(shares) / len(shares))

        return work(items[index], advance)

    if _is_in_pool():
        return list(map(do, range(len(items))))
    with ThreadPoolExecutor(min(cores(), _MOST_OVERLAPPED)) as drivers:
        try:
            return list(drivers.map(do, range(len(items))))
        finally:
            stopped.set()


def batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
