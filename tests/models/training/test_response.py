import numpy as np
import pytest

from bidcast import BidcastError
from bidcast.bundle import Bundle
from bidcast.training.weights import Earlier

ROWS = 4_000
BRIEF = {"response": {"epochs": 4}}
SITE = BRIEF | {"request": {"site": "category"}}
DAY = 86_400


@pytest.fixture
def clicks(rng):
    """Site a is clicked one time in ten, and site b four."""
    site = rng.choice(["a", "b"], ROWS)
    return {"site": site, "click": rng.random(ROWS) < np.where(site == "a", 0.1, 0.4)}


@pytest.fixture
def by_site(rate):
    return lambda model, **features: [rate(model, site=site, **features) for site in "ab"]


TRUE = pytest.approx([0.1, 0.4], abs=0.05)


def test_first_price_wins_alone_train_clicks_and_no_market(learn, clicks, by_site):
    model = learn(clicks | {"bid": 2.0, "price": 2.0}, SITE | {"auction": "first"})
    assert by_site(model) == TRUE
    assert "no losses" in " ".join(model.manifest.notes)
    first, second = (model.predict({"auction": at, "candidates": [{"value": {"cpm": 3}}]}) for at in (1, 2))
    assert not {"curve", "expected_price", "median_price"} & set(first)
    assert set(first["candidates"][0]) == {"id", "p_click", "value", "bid", "reason"}
    assert (first["candidates"][0]["bid"], second["candidates"][0]["bid"]) == (None, 3)


def test_a_lost_auction_is_not_an_ad_that_nobody_clicked(learn, clicks, by_site, rng):
    won = rng.random(ROWS) < 0.7
    assert by_site(learn(clicks | {"won": won, "click": clicks["click"] & won}, SITE)) == TRUE


def test_the_order_of_the_log_does_not_matter(learn, clicks, by_site, monkeypatch):
    monkeypatch.setattr("bidcast.logs.reader.CHUNK_ROWS", 500)
    monkeypatch.setattr("bidcast.training.store._BUCKET_BYTES", 50_000)
    order = np.lexsort((clicks["site"], clicks["click"]))
    assert by_site(learn({name: column[order] for name, column in clicks.items()}, SITE)) == TRUE


def test_down_sampled_negatives_give_probabilities_on_the_true_scale(learn, clicks, by_site):
    model = learn(clicks | {"weight": np.where(clicks["click"], 1, 10)}, SITE)
    assert by_site(model) == pytest.approx([0.1 / 9.1, 0.4 / 6.4], rel=0.3)


def test_trainings_own_down_sampling_is_undone(learn, rate, rng, monkeypatch):
    monkeypatch.setattr("bidcast.training.response_lesson._FEWEST_QUIET_ROWS", 100)
    click = rng.random(40_000) < 0.01
    assert rate(learn({"click": click}, BRIEF)) == pytest.approx(click.mean(), rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_rare_clicks_add_up_to_the_logs_total_whichever_rows_are_held_out(learn, rate, rng, seed):
    click = rng.random(20_000) < 0.005
    model = learn({"click": click}, {"response": {"epochs": 1, "members": 1}}, seed=seed)
    assert rate(model) == pytest.approx(click.mean(), rel=0.1)


def test_a_log_with_no_click_says_so_and_one_with_a_single_click_trains(learn, rate):
    with pytest.raises(BidcastError, match=r"0 of 500 .* click"):
        learn({"click": [0] * 500})
    model = learn({"click": [1] + [0] * 499, "install": 0}, BRIEF)
    assert 0.0002 < rate(model) < 0.02
    assert model.tasks == ["click"]
    assert "no install model" in " ".join(model.manifest.notes)


@pytest.mark.parametrize("numbers", ["piecewise", "scaled"])
def test_constant_empty_and_huge_numbers_leave_the_other_rows_unharmed(learn, rate, rng, numbers):
    x = rng.random(ROWS)
    log = {"x": np.append(x[1:], 1e30), "same": 7.0, "empty": np.full(ROWS, np.nan)}
    spec = {"request": dict.fromkeys(log, "number"), "response": {"epochs": 5, "numbers": numbers}}
    model = learn(log | {"click": rng.random(ROWS) < 0.6 * np.roll(x, -1)}, spec)
    assert [rate(model, x=x, same=7) for x in (0.2, 0.8)] == pytest.approx([0.12, 0.48], abs=0.08)
    assert rate(model, x=0.2, same=9, empty=3) == pytest.approx(0.12, abs=0.08)
    assert 0 <= rate(model, x=1e30) <= 1


def test_rare_capped_and_unseen_ids_share_a_trained_vector(learn, rate, rng):
    """Beyond two common ids, each comes once or twice and is clicked often."""
    ids = np.array(["007"] * 1_500 + ["9007199254740993"] * 1_000 + [f"rare{row * 2 // 3}" for row in range(1_500)])
    click = rng.random(ROWS) < np.repeat([0.05, 0.2, 0.6], [1_500, 1_000, 1_500])
    model = learn({"site": ids, "click": click}, SITE | {"max_values": 2})
    assert Earlier(Bundle.read(model.path)).known == {"site": ["007", "9007199254740993"]}
    assert [rate(model, site=site) for site in ("007", 9007199254740993)] == pytest.approx([0.05, 0.2], abs=0.06)
    (unknown,) = {rate(model, site=site) for site in ("rare0", "new", 7, 9007199254740992)}
    assert unknown > 0.4


def test_an_id_that_was_only_in_lost_auctions_is_scored_as_unknown(learn, clicks, rate):
    won = np.arange(ROWS) >= 100
    spec = SITE | {"response": {"preset": "paper", "epochs": 1, "encode_under": 0}}
    model = learn(clicks | {"won": won, "site": np.where(won, clicks["site"], "lost")}, spec)
    assert rate(model, site="lost") == rate(model, site="new") != rate(model, site="a")


def test_a_vocabulary_far_larger_than_a_batch_is_learnt(learn, clicks, by_site, rng):
    """Its gradients are sparse."""
    spec = BRIEF | {"request": {"site": "category", "user": "category"}, "min_count": 1}
    model = learn(clicks | {"user": rng.integers(10**9, size=ROWS)}, spec)
    assert by_site(model, user="new") == TRUE


def test_target_encoding_does_not_show_a_row_its_own_label(learn, rng):
    """Labels are noise and each id has two rows, so any skill, in either direction, is a leak."""
    response = {"encode_under": 4_096, "epochs": 6, "members": 1}
    log = {"site": np.arange(ROWS) // 2, "click": rng.random(ROWS) < 0.5}
    trained = learn(log, SITE | {"response": response}).manifest.response
    assert trained.encoded == ["site"]
    assert trained.validation["click_auc"] == pytest.approx(0.5, abs=0.1)
    assert trained.validation["click_ne"] > 0.98


def test_an_install_without_a_click_counts(learn, clicks, rate, rng):
    install = rng.random(ROWS) < np.where(clicks["click"], 0.2, np.where(clicks["site"] == "a", 0.3, 0))
    model = learn(clicks | {"install": install}, SITE)
    assert [rate(model, "install", site=site) for site in "ab"] == pytest.approx([0.29, 0.08], abs=0.05)


def test_rows_within_the_install_window_count_for_clicks_only(learn, rate, rng):
    recent = np.arange(ROWS) % 2 == 1
    log = {
        "time": 1.7e9 + recent * 7 * DAY,
        "click": rng.random(ROWS) < np.where(recent, 0.5, 0.1),
        "install": rng.random(ROWS) < np.where(recent, 0.01, 0.2),
    }
    model = learn(log, BRIEF | {"install_window": "2d"})
    (ad,) = model.predict({"time": 1.7e9})["candidates"]
    assert [ad["p_click"], ad["p_install"]] == pytest.approx([0.3, 0.2], abs=0.05)
    assert model.manifest.response.rates["install"] == pytest.approx(log["install"][~recent].mean())
    assert list(model.manifest.response.left_out.values()) == [ROWS / 2]
