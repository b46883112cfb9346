"""How often the guided check's interval holds the true count, on simulated tissue."""

from pathlib import Path

from benchmarks.measuring import run_parts
from workers.follicles.simulation.checks import coverage


def intervals(_: Path) -> None:
    """How often the 95% interval holds the truth, with 100 detections and 40 fields."""
    for case in ((1500, 0.95, 0.9), (1500, 0.8, 0.7), (1500, 0.5, 0.4), (150, 0.7, 0.3)):
        (every, primordial), ratio = coverage(500, *case)
        print(f"{case}: all {every:.1%}, primordial {primordial:.1%}; corrected ÷ true {ratio:.2f}")


if __name__ == "__main__":
    run_parts(intervals)
