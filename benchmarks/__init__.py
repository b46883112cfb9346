"""Measurements for docs/benchmarks.md. Run one at a time: `python -m benchmarks.NAME`."""

from workers.threads import limit_libraries

limit_libraries()
