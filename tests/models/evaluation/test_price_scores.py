import numpy as np
import pytest
from scipy import integrate, stats

from bidcast.curve import Bins, Curves
from bidcast.evaluation.price_scores import crps, interval_loss


def uniform(ranges, rows, floor=0.0):
    """Rival bids that are uniform on 0–10, however the bins are cut."""
    mass = [(end - start) / 10 for start, end in ranges] + [0]
    return Curves(Bins(ranges), np.tile(np.array(mass, np.float32), (rows, 1)), np.full(rows, floor))


@pytest.mark.parametrize("top", [8, 5.5])
def test_crps_is_the_integral_with_floors_single_prices_and_gaps(top):
    rng = np.random.default_rng(0)
    bins = Bins([(0, 0), (0, 1), (1, 1), (1, 2.5), (3, 3), (4, 8)])
    floor = np.array([0, 0, 0.4, 1, 2.7, 3, 5, 0])
    price = np.array([0, 1, 0.4, 2, 3, 7, 5.2, 30])
    curves = Curves(bins, rng.dirichlet(np.ones(len(bins)), len(floor)).astype(np.float32), floor)
    for row, score in enumerate(crps(curves, price, top)):

        def error(bid, row=row):
            return (curves.win_probability(np.array([row]), np.array([bid]))[0] - (bid >= price[row])) ** 2

        corners = [x for x in (*bins.start, 2.5, floor[row], price[row]) if 0 < x < top]
        assert score == pytest.approx(integrate.quad(error, 0, top, points=corners)[0], abs=1e-5)


@pytest.mark.parametrize("ranges", [[(0, 0), (0, 10)], [(0, 0), (0, 0.3), (0.3, 4), (4, 4), (4, 10)]])
def test_the_interval_loss_is_the_distributions_whatever_the_bins(ranges):
    low, high = np.array([0, 2, 7, 4.0]), np.array([3, 5, np.inf, 4])
    rung = np.ceil(np.log(4) / np.log(1.05))
    cdf = stats.uniform(0, 10).cdf
    expected = [cdf(3), cdf(5) - cdf(2), 1 - cdf(7), cdf(1.05**rung) - cdf(1.05 ** (rung - 1))]
    assert interval_loss(uniform(ranges, 4), low, high, 10) == pytest.approx(-np.log(expected), rel=1e-5)


def test_a_price_at_the_floor_gets_the_jump_and_no_other_outcome_does():
    low, high = np.array([2, np.nextafter(2, 3), 2.01]), np.array([2, np.inf, 2.01])
    losses = interval_loss(uniform([(0, 0), (0, 10)], 3, floor=2), low, high, 10)
    assert losses == pytest.approx(-np.log([0.2, 0.8, (1.05**15 - 2) / 10]), rel=1e-5)


def test_all_prices_above_the_top_are_one_outcome():
    low, high = np.array([7, 500, 9.0]), np.array([7, 500, np.inf])
    assert interval_loss(uniform([(0, 0), (0, 10)], 3), low, high, 6) == pytest.approx(-np.log([0.4] * 3), rel=1e-5)
