"""How many cores a process may use, and the one way to spread work over them.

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
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Event, current_thread
from typing import TypeVar

from workers.core.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_POOL = "gametrics-pool"
_shared_cores: ContextVar[tuple[int, Callable[[], int]] | None] = ContextVar("cores", default=None)
_SWITCH_S = 1e-4
"""With Python's default, a network's thread would wait 5 ms after each layer for another thread."""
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
    _keep_freed_memory()
    sys.setswitchinterval(_SWITCH_S)
    # The libraries make a million lasting objects, which need not be searched for garbage so often.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@contextmanager
def libraries_on_one_thread() -> Iterator[None]:
    """Like `set_up_process`, for a while, in a process that is not ours, such as a notebook's."""
    import cv2
    import torch
    from threadpoolctl import threadpool_limits

    _keep_freed_memory()
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        sys.setswitchinterval(_SWITCH_S)
        with threadpool_limits(1):
            yield


def _keep_freed_memory() -> None:
    # glibc hands each freed image back to the kernel, and fetching the pages again took 40% of a
    # network's time. Blocks of up to 32 MB are kept instead, up to 256 MB of them.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**28)


@contextmanager
def sharing_cores(total: int, free: Callable[[], int]) -> Iterator[None]:
    """Let work in this block use up to `total` cores, but at each moment only the `free` ones."""
    token = _shared_cores.set((total, free))
    try:
        yield
    finally:
        _shared_cores.reset(token)


def in_parallel(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    stop: Callable[[], None] = lambda: None,
) -> Iterator[Result]:
    """Like `map`, on the cores that are free, and only a few items ahead of the consumer.

    Calls may be nested. They share one pool of threads, and so stay within the cores. When the
    consumer leaves, `stop` is called before the calls that still run are waited for.
    """
    total, free = _shared_cores.get() or (cores(), None)
    is_nested = current_thread().name.startswith(_POOL)
    if total == 1 or (is_nested and free and free() < total):
        yield from map(function, items)
        return
    pending: deque[tuple[Item, Future[Result]]] = deque()

    def oldest() -> Result:
        # A thread of the pool works instead of waiting, or all might wait for each other.
        for index, (item, future) in enumerate(list(pending) if is_nested else []):
            if not pending[0][1].done() and future.cancel():
                pending[index] = item, (done := Future[Result]())
                done.set_result(function(item))
        return pending.popleft()[1].result()

    try:
        for item in items:
            pending.append((item, _pool(total).submit(copy_context().run, function, item)))
            available = free() if free else total
            while len(pending) >= (available if available < total else 2 * total + 1):
                yield oldest()
        while pending:
            yield oldest()
    finally:  # the caller may close what they are reading
        stop()
        wait([future for _, future in pending if not future.cancel()])


def with_progress(
    work: Callable[[Item, Progress], Result], items: Sequence[Item], progress: Progress
) -> list[Result]:
    """`in_parallel` for long tasks. Each reports its progress, and stops there if another fails."""
    shares, stopped = [0.0] * len(items), Event()

    def do(index: int) -> Result:
        def advance(share: float) -> None:
            if stopped.is_set():
                raise KeyboardInterrupt
            shares[index] = share
            progress(sum(shares) / len(shares))

        result = work(items[index], advance)
        advance(1)
        return result

    if len(items) == 1:  # it has the whole pool for its own tiles or frames
        return [do(0)]
    return list(in_parallel(do, range(len(items)), stopped.set))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, _POOL)


def batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
