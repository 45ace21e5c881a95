"""Curves and bids, against the same distribution written out as a list of prices with their chances."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidcast.bid import best_bids
from bidcast.curve import Bins, Curves

ROW = np.array([0])
PIECES = 2_000
seeded = settings(derandomize=True, deadline=None, max_examples=150)


class Case(NamedTuple):
    ranges: list
    mass: np.ndarray
    floor: float
    value: float
    cap: float

    @property
    def top(self):
        return self.ranges[-1][1]

    @property
    def curves(self):
        return Curves(Bins(self.ranges), self.mass[None], np.array([self.floor]))

    def prices(self):
        """Ascending market prices with their chances. The last stands for all that are above the top."""
        within = (np.arange(PIECES) + 0.5) / PIECES
        rival = np.concatenate([start + (end - start) * within for start, end in self.ranges] + [[np.inf] * PIECES])
        return np.maximum(rival, self.floor), self.mass.astype(float).repeat(PIECES) / PIECES

    def win(self, bids):
        covered = [
            np.clip((bids - start) / (end - start), 0, 1) if end > start else bids >= end for start, end in self.ranges
        ]
        return self.mass[:-1].astype(float) @ np.array(covered) * (bids >= self.floor)

    def bid(self, second):
        arrays = (np.array([each]) for each in (self.value, self.cap, self.floor, second))
        return [float(field[0]) for field in best_bids(self.curves, ROW, *arrays)]


@st.composite
def cases(draw):
    """Spread bins, single prices and gaps between those, at any scale. Floors and caps often fall on an edge."""
    scale = draw(st.sampled_from([1e-4, 0.013, 1.0, 4e3, 1e7]))
    edges = [0, *sorted(draw(st.sets(st.integers(1, 12), min_size=1, max_size=6)))]
    ranges = [(0.0, 0.0)]
    for start, end in pairwise(edge * scale for edge in edges):
        gap = [[(end, end)]] if ranges[-1] == (start, start) else []
        ranges += draw(st.sampled_from([[(start, end)], [(start, end), (end, end)], *gap]))
    shares = st.lists(st.sampled_from([1e-9, 0.01, 1, 3, 20]), min_size=len(ranges) + 1, max_size=len(ranges) + 1)
    mass = np.array(draw(shares))
    price = (st.integers(0, 2 * edges[-1] + 2) | st.floats(0.01, 2 * edges[-1] + 2)).map(lambda x: x / 2 * scale)
    floor, value = draw(st.just(0.0) | price), draw(price) * draw(st.sampled_from([1, 2, 30]))
    return Case(ranges, np.float32(mass / mass.sum()), floor, value, min(value, draw(st.just(np.inf) | price)))


@seeded
@given(cases())
def test_the_curve_is_the_distribution_function_zero_under_the_floor_and_flat_above_the_top(case):
    marks = np.append(case.ranges, case.floor)
    bids = np.sort(np.concatenate([np.linspace(0, 2 * case.top, 200), marks, np.nextafter(marks, 0), [1e12]]))
    win = case.curves.win_probability(ROW, bids)
    assert win == pytest.approx(case.win(bids), abs=1e-6)
    assert (np.diff(win) >= 0).all()
    assert 0 <= win.min() <= win.max() <= 1


@seeded
@given(cases())
def test_expected_and_median_price_match_numeric_integration(case):
    (expected,), (median,) = case.curves.expected_price(), case.curves.median_price()
    if case.floor > case.top:
        assert np.isnan([expected, median]).all()
        return
    prices, chances = case.prices()
    assert expected == pytest.approx(np.minimum(prices, case.top) @ chances, rel=1e-4, abs=1e-6 * case.top)
    if np.isnan(median):
        assert case.win(np.array([case.top])) < 0.5 + 1e-6
    else:
        under, at = case.win(median + np.array([-1e-4, 0]) * case.top)
        assert under - 1e-6 <= 0.5 <= at + 1e-6


@seeded
@given(cases())
def test_no_first_price_bid_earns_more_than_the_chosen_one(case):
    bid, win, cost, surplus = case.bid(second=False)
    if case.floor > min(case.cap, case.top):
        assert np.isnan([bid, win, cost, surplus]).all()
        return
    most = min(case.cap, case.top)
    tried = np.append(np.linspace(case.floor, most, 5_000), case.ranges).clip(case.floor, most)
    assert case.floor <= bid == cost <= most
    assert win == pytest.approx(case.win(np.array([bid]))[0], abs=1e-6)
    assert surplus == pytest.approx((case.value - bid) * win)
    assert surplus >= ((case.value - tried) * case.win(tried)).max() - 1e-6 * case.value


@seeded
@given(cases())
def test_a_second_price_bid_is_the_cap_and_costs_the_mean_price_under_it(case):
    bid, win, cost, surplus = case.bid(second=True)
    assert bid == case.cap if case.cap >= case.floor else np.isnan(bid)
    if case.floor <= min(case.cap, case.top):
        prices, chances = case.prices()
        won = prices <= bid
        assert case.floor <= cost <= bid
        assert cost * win == pytest.approx(prices[won] @ chances[won], abs=case.top / PIECES)
        assert surplus == pytest.approx((case.value - cost) * win)


@pytest.mark.parametrize("cuts", [[0, 10], [0, 1, 2.5, 3, 7, 10]])
@pytest.mark.parametrize(("floor", "expected"), [(0, 3), (4, 4), (7, np.nan)])
def test_against_a_price_uniform_up_to_10_a_value_of_6_bids_3_or_the_floor(cuts, floor, expected):
    case = Case([(0, 0), *pairwise(cuts)], np.float32([0, *np.diff(cuts) / 10, 0]), floor, 6.0, 6.0)
    assert case.bid(second=False)[0] == pytest.approx(expected, nan_ok=True)


def test_a_floor_between_two_peaks_is_itself_the_best_bid():
    case = Case([(0, 0), (50, 50), (51, 51)], np.float32([0, 0.9, 0.1, 0]), 50.5, 52.0, 52.0)
    assert case.bid(second=False) == pytest.approx([50.5, 0.9, 50.5, 1.35])
