import numpy as np
import pytest

from bidcast import BidcastError, Predictor
from bidcast.logs.simulator import ADS, DAY, TEST_SPAN, Market
from bidcast.logs.simulator_files import write_log
from bidcast.predictor import parse_request

SPEC = {"request": {"site": "category"}, "ad": {"creative": "category"}}
SPEC |= {name: {"members": 1, "epochs": 5} for name in ("win_price", "response")}


@pytest.fixture(scope="module")
def day(second_price):
    """Prices are uniform from 0 to `dearest`. Each site has its own click rate, and creative y doubles its odds."""

    def log(rates, dearest=4.0, bid=3.0, rows=4_000):
        rng = np.random.default_rng(len(rates))
        site, creative = rng.choice(list(rates), rows), rng.choice(["x", "y"], rows)
        chance = np.vectorize(rates.get)(site)
        click = rng.random(rows) < np.where(creative == "y", 2 * chance / (1 + chance), chance)
        return second_price(rng.uniform(0, dearest, rows), bid) | {"site": site, "creative": creative, "click": click}

    return log


@pytest.fixture(scope="module")
def old(learn, day):
    return learn(day({"a": 0.05, "b": 0.3}), SPEC)


def test_a_new_value_is_learnt_and_one_that_the_day_lacks_is_remembered(learn, day, old, rate):
    new = learn(day({"a": 0.05, "c": 0.4}), SPEC, start=old.path)
    assert [rate(new, site=site, creative="x") for site in "abc"] == pytest.approx([0.05, 0.3, 0.4], abs=0.08)


@pytest.mark.parametrize("only", ["win_price", "response"])
def test_only_one_model_is_trained_and_the_other_answers_as_before_though_ids_move(learn, day, old, curve, rate, only):
    new = learn(day({"a": 0.2, "c": 0.2, "d": 0.2}, dearest=8), SPEC, start=old.path, only=only)
    for site in "abc":
        features = {"site": site, "creative": "y"}
        prices, clicks = zip(
            *((curve(m, [2], features=features), rate(m, **features)) for m in (old, new)), strict=True
        )
        assert (prices[0] == prices[1], clicks[0] == clicks[1]) == (only == "response", only == "win_price")


def test_higher_bids_extend_the_curve(learn, day, old, curve):
    new = learn(day({"a": 0.05, "b": 0.3}, bid=4.0), SPEC, start=old.path, only="win_price")
    assert curve(old, [2, 3, 4], features={"site": "a"}) == pytest.approx([0.5, 0.75, 0.75], abs=0.05)
    assert curve(new, [2, 3, 4], features={"site": "a"}) == pytest.approx([0.5, 0.75, 1], abs=0.05)


def test_a_model_that_never_saw_a_loss_learns_of_dearer_prices(learn, day, curve):
    wins = learn(day({"a": 0.1}, dearest=3), SPEC, only="win_price")
    new = learn(day({"a": 0.1}, dearest=8, bid=6.0), SPEC, start=wins.path, only="win_price")
    assert (wins.manifest.win_price.wins_only, new.manifest.win_price.wins_only) == (True, False)
    assert curve(new, [3, 6], features={"site": "a"}) == pytest.approx([3 / 8, 6 / 8], abs=0.1)


@pytest.mark.parametrize(("change", "named"), [({"ad": {}}, "features"), ({"currency": "EUR"}, "currency")])
def test_a_spec_that_means_something_else_is_refused(learn, day, old, change, named):
    with pytest.raises(BidcastError, match=f"--from needs the {named}"):
        learn(day({"a": 0.1}, rows=50), SPEC | change, start=old.path)


def test_a_small_day_leaves_the_models_no_worse(learn, bundle, rng, tmp_path):
    market, before = Market(0), Predictor.load(bundle)
    write_log(tmp_path / "day.parquet", market, rng, 400, (TEST_SPAN[0], TEST_SPAN[0] + DAY))
    after = learn(tmp_path / "day.parquet", before.spec.model_dump(), start=bundle)
    auctions, ads, bids = market.draw(rng, 2_000, *TEST_SPAN), rng.integers(24, size=2_000), [0.5, 1, 2, 3]
    requests = [
        {"time": float(time), "auction": 1 + int(second), "floor": float(floor), "bids": bids}
        | {"features": auctions.features(row) | ADS[ad]}
        for row, (time, second, floor, ad) in enumerate(zip(*auctions[:3], ads, strict=True))
    ]
    rates = market.rates(auctions, ads)

    def losses(predictor):
        replies = predictor.answer(list(map(parse_request, requests)))
        curves = np.array([reply.curve.win_probability for reply in replies])
        found, true = (
            np.array([[r.candidates[0].p_click, r.candidates[0].p_install] for r in replies]),
            np.column_stack([rates.p_click, rates.p_install]),
        )
        entropy = -(true * np.log(found) + (1 - true) * np.log1p(-found)).mean(0)
        return np.append(entropy, np.abs(curves - market.win_probability(auctions, bids)).mean())

    assert (losses(after) < losses(before) * [1.015, 1.015, 1.05]).all(), (losses(after), losses(before))
    assert after.manifest.response.period[0] == before.manifest.response.period[0]
