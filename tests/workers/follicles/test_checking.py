import numpy as np
import pytest

from workers.follicles.checking import Tally
from workers.follicles.simulation.checks import coverage, simulate_check, simulate_tissue


@pytest.mark.parametrize(
    ("true_count", "recall", "precision"), [(1500, 0.95, 0.9), (1500, 0.5, 0.4), (150, 0.7, 0.3)]
)
def test_the_interval_covers_the_truth(true_count, recall, precision):
    covered, ratio = coverage(80, true_count, recall, precision)
    assert (covered >= 0.88).all()
    assert ratio == pytest.approx(1, abs=0.12)


def test_the_corrected_counts_of_samples_add_up_to_their_groups():
    rng = np.random.default_rng(1)
    check = simulate_check(rng, rows := simulate_tissue(rng, 1500, 0.6, 0.6))
    halves = [
        own["predicted"].value_counts().to_dict() for _, own in rows.groupby(rows["section"] < 10)
    ]
    for name in ("follicles", "primary"):
        assert sum(check.corrected(name, Tally(own)).value for own in halves) == pytest.approx(
            check.corrected(name).value
        )
    assert check.precision().interval[0] < 0.6 < check.precision().interval[1] < 0.8
    assert check.recall().interval[0] < 0.6 < check.recall().interval[1] < 1
