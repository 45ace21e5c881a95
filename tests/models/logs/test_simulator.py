"""The simulator is the other tests' oracle, so what it draws must agree with what it calls the truth."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from bidcast.errors import BidcastError
from bidcast.logs import simulator_files
from bidcast.logs.simulator import ADS, ROUND_PRICE, TRAIN_SPAN, Market, write_market
from bidcast.spec import Spec


@pytest.fixture(scope="module")
def world():
    return Market(3)


@pytest.fixture(scope="module")
def log(world):
    return world.log(np.random.default_rng(0), 100_000, *TRAIN_SPAN)


def within_sampling_error(happened, chance):
    return np.all(np.abs((happened - chance).sum(0)) <= 4 * np.sqrt((chance * (1 - chance)).sum(0)))


def test_drawn_prices_follow_the_true_curves(world):
    auctions = world.draw(np.random.default_rng(0), 100_000, *TRAIN_SPAN)
    bids = np.array([0, 0.1, 0.499, 0.5, 0.999, 1, 1.3, 2, 5, 20])
    curves, wins = world.win_probability(auctions, bids), auctions.market_price[:, None] <= bids
    assert (np.diff(curves) >= 0).all()
    assert (curves[bids < auctions.floor[:, None]] == 0).all()
    for part in (auctions.second, ~auctions.second, curves[:, 6] > 0.6, curves[:, 6] < 0.3):
        assert within_sampling_error(wins[part], curves[part])
    at_floor = world.win_probability(auctions, auctions.floor[:, None])[:, 0]
    assert within_sampling_error(auctions.market_price == auctions.floor, at_floor)


def test_prices_pile_up_at_the_floor_and_at_round_prices_and_differ_by_auction_type(log):
    price, above = log["true_price"], log["true_price"] > log["floor"]
    assert 0.1 < 1 - above.mean() < 0.4
    assert (price[above] % ROUND_PRICE == 0).mean() > 0.05
    assert np.median(price[log["auction"] == 1]) > 1.1 * np.median(price[log["auction"] == 0])


@pytest.mark.parametrize("task", ["click", "install"])
def test_outcomes_follow_the_true_rates(log, task):
    happened, chance = log[task][log["won"]], log[f"true_p_{task}"][log["won"]]
    for part in np.array_split(chance.argsort(), 4):
        assert within_sampling_error(happened[part], chance[part])


def test_some_installs_come_without_a_click(log):
    assert 0.05 < np.mean(log["click"][log["install"] == 1] == 0) < 0.5


def test_the_best_ad_depends_on_the_request(world):
    auctions = world.draw(np.random.default_rng(0), 500, *TRAIN_SPAN)
    chances = np.array([world.rates(auctions, np.full(500, ad)).p_click for ad in range(len(ADS))])
    assert np.bincount(chances.argmax(0)).max() < 400


def test_the_log_shows_only_what_a_bidder_sees(log):
    won, second, filtered = log["won"], log["auction"] == 1, log["loss_code"] == 200
    assert 0.5 < won.mean() < 0.7
    assert np.array_equal(won[~filtered], (log["bid"] >= log["true_price"])[~filtered])
    assert np.array_equal(log["price"][won & second], log["true_price"][won & second])
    assert np.array_equal(log["price"][won & ~second], log["bid"][won & ~second])
    assert all(np.isnan(log[name][~won]).all() for name in ("price", "click", "install"))
    assert filtered.any()
    assert np.isnan(log["min_to_win"][filtered]).all()


def test_files_hold_the_spec_s_columns_in_order_of_time_and_only_the_test_log_has_the_truth(tmp_path, monkeypatch):
    monkeypatch.setattr(simulator_files, "_CHUNK", 300)
    write_market(tmp_path, 1000, seed=1)
    spec = Spec.load(tmp_path / "spec.toml")
    train, test = (pq.read_table(tmp_path / f"{name}.parquet") for name in ("train", "test"))
    assert (len(train), len(test)) == (1000, 200)
    assert set(spec.features) < set(train.column_names)
    assert all(feature.openrtb for feature in spec.request.values())
    assert not any(name.startswith("true_") for name in train.column_names)
    assert set(test.column_names) - set(train.column_names) == {"true_price", "true_p_click", "true_p_install"}
    times = train["time"].to_pylist() + test["time"].to_pylist()
    assert times == sorted(times)


def test_a_row_s_features_are_the_same_in_a_request_and_in_the_file(world, tmp_path):
    simulator_files.write_log(tmp_path / "log.parquet", world, np.random.default_rng(5), 50, TRAIN_SPAN)
    auctions = world.draw(np.random.default_rng(5), 50, *TRAIN_SPAN)
    for index, row in enumerate(pq.read_table(tmp_path / "log.parquet").to_pylist()):
        assert auctions.features(index).items() <= row.items()


def test_the_seed_fixes_the_files(tmp_path):
    def written(seed):
        write_market(tmp_path, 200, seed)
        return (tmp_path / "train.parquet").read_bytes()

    assert written(1) == written(1) != written(2)


@pytest.mark.parametrize("name", ["spec.toml", "train.parquet"])
def test_files_that_were_not_simulated_are_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(BidcastError, match="not simulated"):
        write_market(tmp_path, 100, 0)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


@pytest.mark.parametrize(("rows", "seed", "named"), [(0, 0, "rows = 0"), (100, -1, "seed = -1")])
def test_a_bad_option_is_named_and_nothing_is_written(tmp_path, rows, seed, named):
    with pytest.raises(BidcastError, match=named):
        write_market(tmp_path / "out", rows, seed)
    assert not (tmp_path / "out").exists()
