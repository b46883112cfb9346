"""Keep the portal, the workers and the scheduler running, and stop them all together."""

import logging
import os
import signal
import subprocess
import sys
import time
from functools import partial

from celery.platforms import set_pdeathsig  # type: ignore[attr-defined]

from server.runtime.lab import Lab
from server.runtime.web import listen
from workers.catalogue import QUEUES

log = logging.getLogger(__name__)

_GRACE_S = 10
_RESTART_AFTER_S = 3
"""A process that keeps failing is started no more often than this."""


def supervise(lab: Lab) -> None:
    stop_signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: stop_signals.append(received))
    # The embedded broker makes its tables on first use, which two processes must not do at once.
    for queue in QUEUES:
        lab.wake(queue, 1)

    # This process keeps the socket open, so requests wait while the portal starts or restarts.
    with listen(lab) as listener:
        commands = {"web": [f"--socket={listener.fileno()}"], "worker": [], "scheduler": []}

        def start(name: str) -> tuple[subprocess.Popen[bytes], float]:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "server", name, *commands[name]],
                env=os.environ | lab.settings.as_environment(),
                stdin=subprocess.DEVNULL,
                pass_fds=[listener.fileno()] if name == "web" else [],
                preexec_fn=partial(set_pdeathsig, "SIGKILL"),
            )
            return process, time.monotonic()

        children = {name: start(name) for name in commands}
        try:
            while not stop_signals:
                for name, (process, started) in children.items():
                    may_restart = time.monotonic() - started > _RESTART_AFTER_S
                    if process.poll() is not None and may_restart and not stop_signals:
                        log.warning("The %s ended (%d); restarting it", name, process.returncode)
                        children[name] = start(name)
                time.sleep(0.1)
        finally:
            _stop([process for process, _ in children.values()])


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + _GRACE_S
    for process in processes:
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
