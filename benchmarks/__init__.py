"""Measurements for docs/benchmarks.md. Run one at a time: `python -m benchmarks.NAME`."""

from workers.core.threads import set_up_process

set_up_process()
