"""Measurements for docs/benchmarks.md. Run one at a time: `python -m benchmarks.NAME`."""

from workers.threads import set_up_process

set_up_process()
