"""Run a Celery worker: a pool of processes that share this machine's cores."""

import gc
import os
import socket
from collections.abc import Sequence
from ctypes import c_bool
from functools import cache
from multiprocessing.sharedctypes import RawArray, RawValue

from billiard.process import current_process
from celery.signals import worker_shutting_down
from kombu.transport.sqlalchemy import Transport

from workers.catalogue import ANALYSES
from workers.core.threads import cores, sharing_cores
from workers.jobs.queue import presence
from workers.jobs.queue.broker import WAKE, celery_app
from workers.settings import Settings
from workers.store.database import Database

_MOST_PROCESSES = 4
"""The default limit. Further cores are used by threads, which need less memory."""


def share_cores(available: int, wanted: int | None) -> tuple[int, int]:
    """The number of processes, and of threads in each, that together fit the cores."""
    processes = min(wanted or _MOST_PROCESSES, available)
    return processes, available // processes


def run_pool(settings: Settings, queues: Sequence[str]) -> None:
    processes, threads = share_cores(available := cores(), settings.processes)
    busy = RawArray(c_bool, processes)
    os.environ["GAMETRICS_THREADS"] = str(threads)
    Transport.polling_interval = 0.1  # the embedded broker crashes if given this as an option

    # Celery waits for running tasks when it shuts down, so they are told to hand their parts back.
    stopping = RawValue(c_bool, False)
    worker_shutting_down.connect(lambda **_: setattr(stopping, "value", True), weak=False)

    # Loaded once here, so that the children share it and no first job waits for it.
    import torch

    from workers.jobs.queue.worker import Worker

    for analysis in (a for a in ANALYSES.values() if a.queue in queues):
        analysis.preload()
    gc.freeze()  # else each child's collector would copy their pages
    gpus = torch.cuda.device_count()  # unlike `is_available`, this does not start CUDA
    hardware = f"{'CUDA GPU' if gpus else 'CPU'}; {available} cores in {processes} processes"
    presence.start_heartbeat(Database(settings.database), queues, hardware)

    @cache
    def worker() -> Worker:
        """Made in each child on first use: CUDA, PyAV and connections do not survive a fork."""
        return Worker(Database(settings.database), settings, queues, lambda: stopping.value)

    def wake() -> None:
        index = vars(current_process())["index"]
        busy[index] = True
        try:
            # A busy process borrows the cores of those that are idle.
            with sharing_cores(available, lambda: available // max(sum(busy), 1)):
                worker().drain()
        finally:
            busy[index] = False

    app = celery_app(settings)
    app.task(name=WAKE)(wake)
    app.worker_main(
        [
            "--quiet",
            "worker",
            f"--hostname={os.getpid()}@{socket.gethostname()}",
            f"--concurrency={processes}",
            f"--queues={','.join(queues)}",
            "--pool=prefork",
            "--pool-start-method=fork",
            "--without-gossip",
            "--without-mingle",
            "--without-heartbeat",
        ]
    )
