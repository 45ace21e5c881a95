import numpy as np
import pytest
from scipy import stats

from bidcast.evaluation.jackknife import BLOCKS, block_sums, estimate, replicates


@pytest.mark.parametrize("level", [95, 99])
def test_with_one_row_in_each_block_the_interval_is_students(level):
    values = np.random.default_rng(0).normal(size=BLOCKS)
    total, weight = replicates(block_sums(np.arange(BLOCKS), np.ones(BLOCKS), np.c_[values, np.ones(BLOCKS)])).T
    found = estimate(total / weight, level)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(level / 100), abs=1e-4
    )


def test_the_interval_of_a_weighted_mean_holds_the_truth_95_times_in_100():
    rng, held = np.random.default_rng(0), 0
    for _ in range(600):
        values = np.c_[rng.exponential(size=1000), np.ones(1000)]
        total, weight = replicates(block_sums(rng.integers(BLOCKS, size=1000), rng.uniform(1, 9, 1000), values)).T
        found = estimate(total / weight)
        held += found.low <= 1 <= found.high
    assert held / 600 == pytest.approx(0.95, abs=0.025)
