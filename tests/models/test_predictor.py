"""The rules of `/v1/predict`'s reply."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bidcast import Predictor, RequestError, wire
from bidcast.logs.simulator import ADS, TEST_SPAN, Market
from bidcast.predictor import parse_request

ASK = {"time": "2026-03-12T09:30:00Z", "floor": 0.5, "features": {"exchange": "x1", "domain": "site1.example"}}
BIDDING = {"value", "bid", "win_probability", "expected_cost", "expected_surplus"}


@pytest.fixture(scope="module")
def predictor(bundle):
    return Predictor.load(bundle)


def leaves(reply):
    if isinstance(reply, dict):
        return [leaf for key in sorted(reply) for leaf in [key, *leaves(reply[key])]]
    return [leaf for item in reply for leaf in leaves(item)] if isinstance(reply, list) else [reply]


def same(reply):
    return [pytest.approx(leaf, rel=1e-4) if isinstance(leaf, float) else leaf for leaf in leaves(reply)]


def varied(count):
    """Requests that differ in every way that a batch could mix up."""
    rng = np.random.default_rng(1)
    auctions = Market(0).draw(rng, count, *TEST_SPAN)
    ads = [
        {"id": k, "features": ADS[k] if k % 5 else None, "value": {"cpm": k / 20, "click": 0.1} if k % 3 else None}
        | ({"max_bid": 1.0} if k % 4 == 0 else {})
        for k in range(len(ADS))
    ]
    return [
        {
            "id": row,
            "time": float(auctions.time[row]),
            "auction": 1 + int(auctions.second[row]),
            "floor": float(auctions.floor[row]) if row % 11 else 1e6,
            "features": auctions.features(row) | (ADS[row] if row % 4 == 0 else {"new": 1} if row % 7 == 0 else {}),
            "bids": rng.uniform(0, 5, row % 4).tolist() if row % 3 == 0 else None,
            "candidates": [ads[k] for k in rng.integers(len(ads), size=row % 6)] if row % 5 else None,
        }
        for row in range(count)
    ]


def test_an_empty_request_gets_the_grid_and_one_candidate_without_a_bid(predictor):
    reply = predictor.predict({})
    assert set(reply) - {"id"} == {
        *("model", "currency", "auction", "floor", "expected_price", "median_price", "curve", "candidates")
    }
    assert (reply["currency"], reply["auction"], reply["floor"]) == ("USD", "first", 0)
    assert reply["curve"]["bid"] == sorted(set(predictor.manifest.win_price.grid))
    assert len(reply["curve"]["win_probability"]) >= 20
    assert [set(ad) - {"id"} for ad in reply["candidates"]] == [{"p_click", "p_install"}]


def test_the_curve_answers_bids_in_their_order_and_its_integral_is_the_expected_price(predictor):
    top = predictor.manifest.win_price.top
    reply = predictor.predict(ASK | {"bids": [2, 0.49, 0.5, 2, top, 1e9]})
    at_2, under, at_floor, again, at_top, above = reply["curve"]["win_probability"]
    assert 0 == under < at_floor < at_2 == again < at_top == above <= 1
    edges = np.concatenate([[0], np.geomspace(0.5, top, 1_000)])
    curve = predictor.predict(ASK | {"bids": ((edges[1:] + edges[:-1]) / 2).tolist()})["curve"]["win_probability"]
    assert reply["expected_price"] == pytest.approx((1 - np.array(curve)) @ np.diff(edges), rel=1e-3)
    around = predictor.predict(ASK | {"bids": [reply["median_price"] * side for side in (0.999, 1.001)]})
    assert around["curve"]["win_probability"][0] < 0.5 < around["curve"]["win_probability"][1]


def test_each_bid_follows_from_its_value_its_cap_and_the_served_curve(predictor):
    bids = 0
    for request in varied(60):
        reply = predictor.predict(request)
        for sent, ad in zip(request["candidates"] or [], reply["candidates"], strict=False):
            assert ad["id"] == sent["id"]
            assert BIDDING & set(ad) == (BIDDING if sent["value"] else set())
            if not sent["value"]:
                continue
            assert ad["value"] == pytest.approx(sent["value"]["cpm"] + 100 * ad["p_click"])
            cap = min(ad["value"], sent.get("max_bid", np.inf))
            assert (ad["bid"] is None) == ("reason" in ad) == (cap < request["floor"])
            if ad["bid"] is None:
                continue
            tried = np.linspace(request["floor"], cap, 999)
            at_bid, *curve = predictor.predict(request | {"bids": [ad["bid"], *tried.tolist()]})["curve"][
                "win_probability"
            ]
            assert request["floor"] <= ad["expected_cost"] <= ad["bid"] <= cap
            assert ad["win_probability"] == pytest.approx(at_bid, rel=1e-4)
            assert ad["expected_surplus"] == pytest.approx((ad["value"] - ad["expected_cost"]) * at_bid, rel=1e-4)
            if reply["auction"] == "second":
                assert ad["bid"] == cap
            else:
                assert ad["expected_surplus"] >= ((ad["value"] - tried) * curve).max() * (1 - 1e-4)
            bids += 1
    assert bids > 40


def test_a_value_adds_impressions_clicks_and_installs_and_a_first_price_bid_stops_at_the_top(predictor):
    ads = [{"value": {"cpm": 1, "click": 0.4, "install": 6}}, {"value": {"cpm": 1e12}}, {"value": {}}]
    ad, rich, worthless = predictor.predict(ASK | {"candidates": ads})["candidates"]
    assert ad["value"] == pytest.approx(1 + 1000 * (0.4 * ad["p_click"] + 6 * ad["p_install"]))
    assert rich["bid"] <= predictor.manifest.win_price.top
    assert worthless["bid"] is None


def test_a_floor_above_all_that_training_saw_gives_nulls_and_a_warning(predictor):
    reply = predictor.predict({"floor": 1e4, "candidates": [{"value": {"cpm": 1e5}}]})
    assert [reply["expected_price"], reply["median_price"], reply["curve"], reply["candidates"][0]["bid"]] == [None] * 4
    assert "floor" in reply["warnings"][0]
    assert "floor" in reply["candidates"][0]["reason"]


def test_a_request_gets_the_same_answer_alone_in_a_batch_and_beside_bad_ones(predictor):
    requests = varied(100)
    alone = [predictor.predict(request) for request in requests]
    assert leaves(json.loads(wire.encode(predictor.answer(list(map(parse_request, requests)))))) == same(alone)
    bad = {"features": {"viewability": "high"}}
    first, *good, last = predictor.answer(list(map(parse_request, [bad, *requests[:20], bad])))
    assert first.path == last.path == ("features", "viewability")
    assert leaves(json.loads(wire.encode(good))) == same(alone[:20])


def test_threads_can_share_a_predictor(predictor):
    requests = varied(60)
    alone = [predictor.predict(request) for request in requests]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(predictor.predict, requests * 5)) == alone * 5


def test_a_candidate_is_scored_as_if_alone_and_takes_what_it_lacks_from_the_request(predictor):
    many = predictor.predict(ASK | {"candidates": [{"features": ad} for ad in ADS]})["candidates"]
    assert len({ad["p_click"] for ad in many}) > 24
    for k in (0, 57, 199):
        inline = ASK | {"features": ASK["features"] | ADS[k]}
        mixed = ASK | {"features": inline["features"] | {"creative": "c2"}}
        mixed["candidates"] = [{"features": {"creative": ADS[k]["creative"]}}]
        for request in (inline, mixed):
            assert leaves(predictor.predict(request)["candidates"]) == same([many[k]])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"height": "250", "os": "ios", "country": "DE"}, {"height": 250.0, "os": " iOS", "country": "deu"}),
        ({"domain": "site1.example", "viewability": 0.5}, {"domain": "http://www.site1.example/", "viewability": ".5"}),
        ({"categories": ["IAB1", "IAB2"]}, {"categories": "iab2, iab1,"}),
        ({}, {"os": "", "domain": None, "categories": [], "viewability": ""}),
        ({"os": "new", "categories": ["new"]}, {"os": "newer", "categories": ["newer"]}),
    ],
)
def test_features_that_mean_the_same_get_the_same_answer_without_a_warning(predictor, one, other):
    first, second = (predictor.predict(ASK | {"features": features}) for features in (one, other))
    assert leaves(first) == same(second)
    assert "warnings" not in first


def test_a_time_is_one_moment_however_it_is_written_and_defaults_to_now(predictor, monkeypatch):
    expected, seconds = predictor.predict(ASK), 1_773_307_800
    monkeypatch.setattr("time.time", lambda: float(seconds))
    for time in ("2026-03-12T18:30:00+09:00", "2026-03-12T09:30:00", seconds, seconds * 1000, None):
        assert predictor.predict(ASK | {"time": time}) == expected
    assert predictor.predict(ASK | {"time": seconds + 12 * 3600}) != expected


def test_an_unknown_feature_is_ignored_and_named(predictor):
    reply = predictor.predict(
        ASK | {"features": ASK["features"] | {"mood": 1}, "candidates": [{"features": {"colour": "red"}}]}
    )
    assert [warning.split()[-1] for warning in reply.pop("warnings")] == ["colour", "mood"]
    assert reply == predictor.predict(ASK)


@pytest.mark.parametrize(
    ("request_", "path"),
    [
        ({"flor": 1}, ("flor",)),
        ({"floor": -1}, ("floor",)),
        ({"floor": float("nan")}, ("floor",)),
        ({"bids": [1, float("inf")]}, ("bids", 1)),
        ({"bids": [1] * 1_001}, ("bids",)),
        ({"candidates": [{}] * 501}, ("candidates",)),
        ({"auction": "secret"}, ("auction",)),
        ({"time": "secret"}, ("time",)),
        ({"features": {"os": ["secret"]}}, ("features", "os")),
        ({"features": {"viewability": "secret"}}, ("features", "viewability")),
        ({"features": {"viewability": float("inf")}}, ("features", "viewability")),
        ({"candidates": [{}, {"features": {"creative": ["secret"]}}]}, ("candidates", 1, "features", "creative")),
        ({"candidates": [{"value": {"click": -1}}]}, ("candidates", 0, "value", "click")),
    ],
)
def test_a_bad_field_is_named_by_its_path_and_never_quoted(predictor, request_, path):
    with pytest.raises(RequestError) as refusal:
        predictor.predict(request_)
    assert (refusal.value.status, refusal.value.path) == (422, path)
    assert "secret" not in str(refusal.value)


def test_the_largest_request_and_the_most_extreme_numbers_are_answered(predictor):
    features = {"viewability": -1e308, "session_depth": 1e308}
    ads = [{"value": {"install": 1e12}}] * 500
    reply = predictor.predict({"floor": 5e-324, "features": features, "bids": [1e12] * 1_000, "candidates": ads})
    assert None not in leaves([reply["expected_price"], reply["curve"], reply["candidates"][-1]["expected_surplus"]])
    assert len(reply["candidates"]) == 500
