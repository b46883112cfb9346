"""Time a call, and measure a command's time and memory."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from workers.catalogue import ANALYSES
from workers.core.data import Input, Tables
from workers.core.progress import unwatched
from workers.pipeline import local, running

Result = TypeVar("Result")
GAMETRICS = [sys.executable, "-m", "server"]


def timed(call: Callable[[], Result]) -> tuple[float, Result]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def command(*arguments: object) -> tuple[float, float]:
    """The seconds and peak megabytes of a `gametrics` command."""
    # A small process starts it, because a child's peak counts its parent's size at the fork.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    line = [sys.executable, "-c", script, *GAMETRICS, *map(str, arguments)]
    seconds, peak = timed(lambda: subprocess.check_output(line))
    return seconds, float(peak)


def analyse(kind: str, *paths: Path, **settings: Any) -> Tables:
    analysis = ANALYSES[kind]
    with TemporaryDirectory() as cache:
        sources = [Input(path.name, path, Path(cache, str(n))) for n, path in enumerate(paths)]
        outcome = running.analyse(analysis, analysis.parameters(**settings), sources, unwatched)
    if outcome.errors:
        raise RuntimeError(outcome.errors)
    return outcome.tables


def in_process(kind: str, paths: Sequence[Path], settings: dict[str, Any]) -> None:
    """All that a job does, with its report."""
    analysis = ANALYSES[kind]
    with TemporaryDirectory() as folder:
        sources = [Input(path.name, path, Path(folder, str(n))) for n, path in enumerate(paths)]
        parameters, out = analysis.parameters(**settings), Path(folder, "out")
        local.run(analysis, "analyse", parameters, sources, out, unwatched)


def public_data() -> Path:
    return Path(os.environ["GAMETRICS_TEST_DATA"])


def run_parts(*parts: Callable[[Path], None]) -> None:
    """Run the parts that the command line names, or all, each in a scratch folder."""
    for part in parts:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"\n{part.__name__}: {part.__doc__}", flush=True)
            with TemporaryDirectory() as folder:
                part(Path(folder))
