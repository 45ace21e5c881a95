"""A default model, trained on 20,000 simulated rows, against the simulator's truth on later days."""

import numpy as np
import pytest

from bidcast import Predictor
from bidcast.logs.simulator import ADS, TEST_SPAN, Market
from bidcast.predictor import parse_request

BIDS = [0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 5]
VALUE = 3.0
MARKET = Market(0)
AUCTIONS = MARKET.draw(np.random.default_rng(5), 8_000, *TEST_SPAN)
SHOWN = np.random.default_rng(6).integers(24, size=8_000)
each_type = pytest.mark.parametrize("rows", [~AUCTIONS.second, AUCTIONS.second], ids=["first", "second"])


@pytest.fixture(scope="module")
def replies(bundle):
    requests = [
        {
            "time": float(AUCTIONS.time[row]),
            "auction": 1 + int(AUCTIONS.second[row]),
            "floor": float(AUCTIONS.floor[row]),
            "features": AUCTIONS.features(row),
            "bids": BIDS,
            "candidates": [{"features": ADS[ad], "value": {"cpm": VALUE}}],
        }
        for row, ad in enumerate(SHOWN)
    ]
    return Predictor.load(bundle).answer(list(map(parse_request, requests)))


def column(replies, field):
    return np.array([getattr(reply.candidates[0], field) for reply in replies], float)


@each_type
def test_the_curves_are_the_true_ones(replies, rows):
    found = np.array([reply.curve.win_probability for reply in replies])[rows]
    true = MARKET.win_probability(AUCTIONS, BIDS)[rows]
    assert found.mean(0) == pytest.approx(true.mean(0), abs=0.035)
    assert np.abs(found - true).mean() < 0.55 * np.abs(true.mean(0) - true).mean()


@each_type
def test_bids_cost_and_earn_what_was_expected_and_nearly_the_most_there_is(replies, rows):
    rows = rows & (AUCTIONS.floor <= VALUE)
    bid, win, cost, surplus = (
        column(replies, f) for f in ("bid", "win_probability", "expected_cost", "expected_surplus")
    )
    won = bid >= AUCTIONS.market_price
    paid = np.where(AUCTIONS.second, AUCTIONS.market_price, bid)
    assert (win * cost)[rows].mean() == pytest.approx((won * paid)[rows].mean(), rel=0.06)
    assert surplus[rows].mean() == pytest.approx((won * (VALUE - paid))[rows].mean(), rel=0.06)
    tried = np.arange(0, 61) / 20
    best = ((VALUE - tried) * MARKET.win_probability(AUCTIONS, tried)).max(1)
    assert (won * (VALUE - paid))[rows].mean() > 0.9 * best[rows].mean()


@pytest.mark.parametrize(("task", "tolerance"), [("click", 0.15), ("install", 0.4)])
def test_the_rates_have_the_true_total_and_rank_the_ads(replies, task, tolerance):
    """The tolerances are about three standard errors of the log's few hundred clicks and few dozen installs."""
    found, true = column(replies, f"p_{task}"), getattr(MARKET.rates(AUCTIONS, SHOWN), f"p_{task}")
    assert found.mean() == pytest.approx(true.mean(), rel=tolerance)
    high = found > np.quantile(found, 0.75)
    assert true[high].mean() > 1.5 * true[~high].mean()
