from datetime import UTC
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy import stats

from bidcast import BidcastError, RequestError
from bidcast.curve import Bins
from bidcast.features import Encoder
from bidcast.settings import WinPriceSettings
from bidcast.training.bins import positions
from bidcast.training.store import Batch, Side
from bidcast.training.summary import describe
from bidcast.training.win_price import WinPriceNetwork, label_distributions

ROWS = 2_000
BRIEF = {"win_price": {"epochs": 3, "members": 1}}
DAY = 86_400


@pytest.mark.parametrize(("price", "holder"), [(0.5, 1), (1, 1), (1.5, 2), (2, 3), (2.5, 4), (3, 4), (3.5, 5)])
def test_a_seen_price_trains_the_bin_that_a_bid_of_that_price_completes(price, holder):
    """1 is a cut, 2 a peak, 3 the top, and above it is the open bin."""
    bins, seen = Bins([(0, 0), (0, 1), (1, 2), (2, 2), (2, 3)]), np.array([price], float)
    assert positions(bins, seen, seen, np.zeros(1), floor_aware=True).tolist() == [[holder, holder + 1]]


def test_a_label_is_a_normal_density_and_one_hot_where_sigma_is_0():
    baseline = torch.full([12], 1 / 12)
    for keep_peaks in (False, True):
        assert torch.allclose(label_distributions(baseline, 0, keep_peaks), torch.eye(12))
    density = stats.norm.pdf(np.arange(1, 11), loc=5, scale=1.5)
    assert label_distributions(baseline, 1.5, False)[5].tolist() == pytest.approx([0, *density, 0], abs=1e-6)


def test_the_paper_preset_descends_the_published_cross_entropy():
    bins = Bins([(0, 0), *pairwise(range(7))])
    network = WinPriceNetwork(Encoder([], {}, UTC), WinPriceSettings(preset="paper"), bins, [1 / 8] * 8)
    seen = torch.tensor([1, 3, 6])  # Part of the first's and the last's label falls outside the bins.
    side = Side(torch.zeros(3, 0, dtype=torch.int64), torch.zeros(3, 0), torch.zeros(0), torch.zeros(0))
    floor, second, target = torch.zeros(3), torch.ones(3, dtype=torch.bool), torch.stack([seen, seen + 1.0], 1)
    labels = np.pad(stats.norm.pdf(np.arange(1, 7), loc=seen[:, None]), ((0, 0), (1, 1)))
    published = -(torch.tensor(labels) * network.logits(side, floor, second).log_softmax(2))
    ours = network(Batch(side, side, floor, second, target, torch.ones(3), torch.zeros(3)))
    got, expected = (torch.autograd.grad(loss.sum(), network.output.bias)[0] for loss in (ours, published))
    assert torch.allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("scale", [0.013, 4_000])
def test_a_price_that_most_rows_share_is_a_jump_at_that_price(learn, second_price, curve, rng, scale):
    price = np.where(rng.random(ROWS) < 0.8, 2, rng.uniform(0, 4, ROWS)) * scale
    model = learn(second_price(price, 5.0 * scale), BRIEF)
    assert curve(model, np.array([1, 1.9999, 2, 3]) * scale) == pytest.approx([0.05, 0.1, 0.9, 0.95], abs=0.04)
    assert model.predict({})["median_price"] == 2 * scale


def test_one_price_in_every_row_is_learnt_and_a_log_of_wins_is_marked(learn, curve):
    model = learn({"price": [2.0] * 200}, BRIEF | {"auction": "second"})
    assert curve(model, [1.99, 2]) == pytest.approx([0, 1], abs=0.05)
    assert len(set(model.predict({})["curve"]["bid"])) >= 20
    assert model.manifest.win_price.wins_only
    assert "wins_only" in describe(model.manifest)


def test_lost_auctions_keep_the_market_from_looking_cheap_and_nothing_is_claimed_above_the_top(
    learn, second_price, curve, rng
):
    model = learn(second_price(rng.uniform(0, 10, ROWS), rng.choice([1.0, 2, 4], ROWS, p=[0.2, 0.2, 0.6])), BRIEF)
    assert curve(model, [1, 2, 3, 4, 9]) == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.4], abs=0.04)
    reply = model.predict({"auction": "first", "candidates": [{"value": {"cpm": 100}}]})
    assert reply["expected_price"] == pytest.approx(0.4 * 2 + 0.6 * 4, abs=0.1)
    assert reply["median_price"] is None
    assert reply["candidates"][0]["bid"] == pytest.approx(4, abs=0.1)
    assert "first-price" in reply["warnings"][0]
    assert reply["curve"] == model.predict({"auction": "second"})["curve"]
    assert not model.manifest.win_price.wins_only
    assert "p_click" not in reply["candidates"][0]
    with pytest.raises(RequestError, match=r"candidates\.1\.value\.click"):
        model.predict({"candidates": [{}, {"value": {"click": 1}}]})


def test_second_price_loss_notices_do_not_make_a_market_that_the_bids_cover_look_dear(learn, second_price, curve, rng):
    price = rng.uniform(0, 10, 6_000)
    log = second_price(price, rng.choice([1.0, 10], 6_000))
    model = learn(log | {"min_to_win": np.where(log["won"], np.nan, price)}, BRIEF)
    assert curve(model, [3, 5, 8]) == pytest.approx([0.3, 0.5, 0.8], abs=0.04)


def test_second_price_loss_notices_bound_the_prices_that_no_bid_reaches(learn, second_price, curve, rng):
    price = np.where(rng.random(ROWS) < 0.5, rng.uniform(0, 1, ROWS), rng.uniform(8, 10, ROWS))
    log = second_price(price, 2.0)
    model = learn(log | {"min_to_win": np.where(log["won"], np.nan, price - 1)}, BRIEF)
    assert curve(model, [2, 6]) == pytest.approx([0.5, 0.5], abs=0.05)
    assert model.predict({})["expected_price"] > 4


def test_first_price_wins_and_losses_teach_the_market_and_not_the_bidders_payments(learn, curve, rng):
    price, bid, floor = rng.uniform(0, 10, 6_000), rng.uniform(2, 9, 6_000), rng.choice([0.0, 4.0], 6_000)
    price, bid = np.maximum(price, floor), np.maximum(bid, floor)
    log = {"floor": floor, "bid": bid, "won": bid >= price, "price": np.where(bid >= price, bid, np.nan)}
    model = learn(log, BRIEF | {"auction": "first"})
    assert curve(model, [2, 3, 5, 7]) == pytest.approx([0.2, 0.3, 0.5, 0.7], abs=0.06)
    assert curve(model, [3.99, 4, 7], floor=4) == pytest.approx([0, 0.4, 0.7], abs=0.06)


@pytest.mark.parametrize("preset", ["tuned", "paper"])
def test_each_auction_type_has_its_own_market(learn, curve, rng, preset):
    second = rng.random(ROWS) < 0.5
    price = rng.uniform(1, 2, ROWS) + 2 * second
    log = {"auction": 1 + second, "bid": 5.0, "won": True, "price": np.where(second, price, 5), "min_to_win": price}
    model = learn(log, {"win_price": {"preset": preset, "epochs": 12, "members": 1}})
    assert curve(model, [1.5, 2.5], auction="first") == pytest.approx([0.5, 1], abs=0.1)
    assert curve(model, [2.5, 3.5], auction="second") == pytest.approx([0, 0.5], abs=0.1)


@pytest.mark.parametrize(
    ("log", "why"),
    [
        ({"auction": "first", "won": True, "price": 2.0, "floor": [0.5, 2.0] * 50}, "no losses and no min_to_win"),
        ({"auction": "second", "won": [False] * 100}, "no win"),
        ({"auction": "second", "won": [True] * 5, "price": 1.0}, "5 rows"),
    ],
)
def test_a_log_that_cannot_show_the_market_says_why(learn, log, why):
    with pytest.raises(BidcastError, match=why):
        learn(log | {"bid": 2.0})


def test_down_sampled_losses_count_by_their_weight(learn, second_price, curve, rng):
    price = rng.uniform(0, 10, 8_000)
    price = price[(price <= 2) | (rng.random(8_000) < 0.1)]
    model = learn(second_price(price, 2.0) | {"weight": np.where(price > 2, 10, 1)}, BRIEF)
    assert curve(model, [1, 2]) == pytest.approx([0.1, 0.2], abs=0.03)


def test_half_life_halves_a_rows_weight(learn, second_price, curve, rng):
    recent = np.arange(ROWS) % 2
    log = second_price(rng.uniform(0, 1, ROWS) + 2 * recent, 5.0) | {"time": 1.7e9 + recent * 14 * DAY}
    model = learn(log, BRIEF | {"half_life": "84h"})
    assert curve(model, [1], time=1.7e9) == pytest.approx([1 / 17], abs=0.025)
