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
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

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
    if most == 1:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(most) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            free = loan.now() if loan.most else most
            while len(pending) >= (free if free < most else 2 * most + 1):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
