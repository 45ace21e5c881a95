import json
from dataclasses import replace

import pytest
from pyarrow import parquet

from bidcast import Predictor, RequestError
from bidcast.bundle import Bundle
from bidcast.spec import Spec

TIME = 1_773_307_800
RICH = {"value": {"cpm": 10}}


@pytest.fixture(scope="module")
def predictor(bundle):
    return Predictor.load(bundle)


@pytest.fixture
def respecified(bundle):
    def load(overrides=None, **changes):
        read = Bundle.read(bundle)
        spec = Spec.model_validate(read.manifest.spec.model_dump() | changes)
        return Predictor(replace(read, manifest=read.manifest.model_copy(update={"spec": spec})), overrides)

    return load


def answer(predictor, imp, *candidates, **request):
    """The reply for one impression."""
    body = {"request": {"imp": [imp]} | request, "time": TIME, "candidates": list(candidates) or None}
    return predictor.predict_openrtb(body)["imps"][0]


def same(ad):
    return {name: value and pytest.approx(value, rel=1e-4) for name, value in ad.items()}


def deals(*listed, **pmp):
    return {"pmp": {"deals": list(listed)} | pmp}


def test_a_raw_request_its_flattened_form_and_its_log_rows_get_one_answer(predictor, bundle, cli, tmp_path):
    request = {
        "id": 7,
        "at": "2",
        "tmax": 120.5,
        "imp": [
            {"id": "a", "bidfloor": "0.5", "bidfloorcur": "EUR", "banner": {"format": {"h": "90"}, "pos": True}},
            {"id": "b", "secure": "1", "video": {"h": 480, "pos": 3}, "metric": [{"value": 0.9}]},
        ],
        "site": {"domain": "https://www.Site2.example/news", "cat": "IAB3"},
        "device": {"os": "iOS", "devicetype": 4.0, "geo": {"country": "DEU"}, "sua": {"browsers": 3}},
        "user": {"ext": {"sessiondepth": "4"}},
        "ext": {"exchange": "x2"},
    }
    shared = {"exchange": "x2", "domain": "site2.example", "country": "DE", "device_type": "4", "os": "ios"}
    shared |= {"categories": ["IAB3"], "session_depth": 4, "advertiser": "a1", "campaign": "k1", "creative": "c1"}
    own = [{"height": 90, "position": 1, "viewability": None}, {"height": 480, "position": 3, "viewability": 0.9}]
    terms = [{"time": TIME, "auction": "second", "floor": floor} for floor in (0.54, 0)]
    ad = {name: shared[name] for name in predictor.spec.ad}

    raw = predictor.predict_openrtb({"request": request, "time": TIME, "features": ad})
    flat = [predictor.predict(terms[i] | {"features": shared | own[i]}) for i in (0, 1)]
    rows = {
        "raw": [{"request": request, "imp": name, "time": TIME} | ad for name in "ab"],
        "flat": [terms[i] | shared | own[i] for i in (0, 1)],
    }
    for name, listed in rows.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, listed)))
    cli("predict", bundle, tmp_path / "raw.jsonl", tmp_path / "flat.jsonl", "--out", tmp_path / "out.parquet")
    logged = parquet.read_table(tmp_path / "out.parquet").to_pylist()

    def numbers(reply):
        return {name: (reply | reply["candidates"][0])[name] for name in logged[0]}

    expected = [pytest.approx(numbers(reply), rel=1e-4) for reply in flat]
    assert (raw["id"], raw["currency"], [imp["id"] for imp in raw["imps"]]) == ("7", "USD", ["a", "b"])
    assert list(map(numbers, raw["imps"])) == expected
    assert logged == expected * 2


def test_a_bare_request_is_answered_as_one_in_an_envelope(predictor, monkeypatch):
    monkeypatch.setattr("time.time", lambda: float(TIME))
    request = {"id": "r", "imp": {"id": "1", "bidfloor": 1}, "request": "an exchange's own field"}
    assert predictor.predict_openrtb(request) == predictor.predict_openrtb({"request": request, "time": TIME})


@pytest.mark.parametrize(
    ("at", "default", "expected", "warned"),
    [
        (1, "second", "first", False),
        (True, "second", "first", False),
        ("2", "first", "second", False),
        (None, "first", "first", False),
        (None, None, "second", False),
        (500, "first", "first", True),
        (501, None, "second", True),
    ],
)
def test_at_names_the_auction_else_the_spec_does_else_it_is_second_price(respecified, at, default, expected, warned):
    reply = respecified(auction=default).predict_openrtb({"at": at, "imp": [{}]})
    assert (reply["imps"][0]["auction"], "warnings" in reply) == (expected, warned)


@pytest.mark.parametrize(
    ("imp", "floor"),
    [
        ({}, 0),
        ({"bidfloor": None, "bidfloorcur": None}, 0),
        ({"bidfloor": 2}, 2 / 1.25),
        ({"bidfloor": 2, "bidfloorcur": ""}, 2 / 1.25),
        ({"bidfloor": "2", "bidfloorcur": "eur"}, 2),
        ({"bidfloor": 2, "bidfloorcur": ["GBP"]}, 3),
        ({"bidfloor": 0, "bidfloorcur": "JPY"}, 0),
    ],
)
def test_a_floor_is_in_dollars_unless_it_says_otherwise_and_is_converted(respecified, imp, floor):
    euros = respecified({"gbp": 1.5}, currency="EUR", rates={"USD": 0.8, "GBP": 9})
    assert answer(euros, imp)["floor"] == pytest.approx(floor)


def test_dollars_need_a_rate_too_and_a_cur_that_excludes_the_reply_is_warned_of(respecified):
    euros = respecified(currency="EUR", rates={})
    assert "rate" in answer(euros, {"bidfloor": 1})["error"]
    replies = [euros.predict_openrtb({"imp": [{}], "cur": cur}) for cur in (["USD"], ["USD", "eur"], "EUR", None)]
    assert ["warnings" in reply for reply in replies] == [True, False, False, False]


@pytest.mark.parametrize(
    "bad", [{"bidfloor": 150, "bidfloorcur": "JPY"}, {"bidfloor": -1}, {"bidfloor": "secret"}, {"bidfloor": 1e300}, 7]
)
def test_one_bad_impression_gets_an_error_and_the_others_their_answers(predictor, bad):
    imps = [{"bidfloor": 1}, bad, {"bidfloor": 2}]
    first, failed, last = predictor.predict_openrtb({"request": {"imp": imps}, "time": TIME})["imps"]
    assert set(failed) == {"id", "error"}
    assert "secret" not in failed["error"]
    for reply, imp in ((first, imps[0]), (last, imps[2])):
        assert reply["expected_price"] == pytest.approx(answer(predictor, imp)["expected_price"], rel=1e-4)


VIDEO = {"durfloors": [{"maxdur": 15, "bidfloor": 2}, {"mindur": 16, "maxdur": 30, "bidfloor": 3}]}
EUROS = {"bidfloorcur": "EUR"}


@pytest.mark.parametrize(
    ("imp", "ad", "floor", "auction"),
    [
        (deals({"id": "d", "bidfloor": 0.25}), {"deal": "d"}, 0.25, "first"),
        (deals({"id": "x", "bidfloor": 9}, {"id": 7, "bidfloor": "3", "at": 2}), {"deal": "7"}, 3, "second"),
        (deals({"id": "d"}), {"deal": "d"}, 1, "first"),
        (deals({"id": "d", "bidfloor": 2}) | EUROS, {"deal": "d"}, 2, "first"),
        (deals({"id": "d", "bidfloor": 2} | EUROS), {"deal": "d"}, 2.16, "first"),
        (deals({"id": "d", "bidfloor": 1.5}) | {"video": VIDEO}, {"deal": "d", "duration": 30}, 1.5, "first"),
        (deals({"id": "d"} | VIDEO), {"deal": "d", "duration": 30}, 3, "first"),
        ({"video": VIDEO}, {"duration": 15}, 2, "first"),
        ({"video": VIDEO}, {"duration": 16}, 3, "first"),
        ({"video": VIDEO}, {"duration": 31}, 1, "first"),
        ({"video": VIDEO} | EUROS, {"duration": 5}, 2.16, "first"),
        ({"audio": {"mincpmpersec": 0.25}}, {"duration": 10}, 2.5, "first"),
    ],
)
def test_a_candidate_bids_under_its_deals_terms_else_its_durations_else_the_impressions(
    predictor, imp, ad, floor, auction
):
    reply = answer(predictor, {"bidfloor": 1} | imp, RICH, RICH | ad, RICH)
    before, own, after = reply["candidates"]
    assert (own.pop("floor"), own.pop("auction")) == (floor, auction)
    for found, terms in ((own, {"floor": floor, "auction": auction}), (before, {"floor": reply["floor"]})):
        flat = predictor.predict(terms | {"time": TIME, "candidates": [RICH]})
        assert found == same(flat["candidates"][0])
    assert after == same(before)
    assert reply["floor"] == (1.08 if "bidfloorcur" in imp else 1)


def test_a_floor_for_a_duration_is_not_rounded_up_past_an_equal_cap(predictor):
    ad = RICH | {"duration": 3, "max_bid": 0.3}
    assert answer(predictor, {"video": {"mincpmpersec": 0.1}}, ad)["candidates"][0]["bid"] == 0.3


@pytest.mark.parametrize("price", [2.5, 400])
def test_a_fixed_price_is_bid_exactly_if_it_is_within_the_cap(predictor, price):
    ads = [{"value": {"cpm": 900}}, {"value": {"cpm": price}}, {"value": {"cpm": 2}}, RICH | {"max_bid": 2}]
    imp = deals({"id": "d", "at": 3, "bidfloor": price})
    found = answer(predictor, imp, *(ad | {"deal": "d"} for ad in ads))["candidates"]
    assert [(ad["auction"], ad["bid"], "reason" in ad) for ad in found] == [
        *[("fixed", price, False)] * 2,
        *[("fixed", None, True)] * 2,
    ]
    assert found[0]["expected_cost"] == price


@pytest.mark.parametrize(("private", "open_bid"), [(1, False), ("1", False), (True, False), (0, True), (None, True)])
def test_only_a_listed_deal_may_be_bid_on_and_a_private_auction_takes_nothing_else(predictor, private, open_bid):
    imp = deals({"id": "d", "bidfloor": 1}, private_auction=private)
    found = answer(predictor, imp, RICH, RICH | {"deal": "d"}, RICH | {"deal": "D"})["candidates"]
    assert [ad["bid"] is not None for ad in found] == [open_bid, True, False]
    assert all(ad["reason"] and ad["expected_surplus"] is None for ad in found if ad["bid"] is None)
    assert (answer(predictor, imp, RICH)["candidates"][0]["bid"] is not None) == open_bid


def test_a_deals_floor_in_a_currency_with_no_rate_is_never_used(predictor):
    imp = deals({"id": "d", "bidfloor": 150, "bidfloorcur": "JPY"})
    assert "rate" in answer(predictor, imp, RICH | {"deal": "d"})["error"]
    assert answer(predictor, imp, RICH)["candidates"][0]["bid"] > 0


def test_impressions_keep_their_order_and_their_candidates_though_ids_repeat_or_are_missing(predictor):
    imps = [{"id": "1", "bidfloor": 1}, {"id": 1, "bidfloor": 2}, {"bidfloor": 3}, {"id": "2", "bidfloor": 4}]
    ads = [{"id": "one", "imp": 1}, {"id": "all"}, {"id": "two", "imp": "2"}, {"id": "none", "imp": "None"}]
    reply = predictor.predict_openrtb({"request": {"imp": imps}, "candidates": ads, "bids": [2.5]})
    assert [(imp["id"], imp["floor"], [ad["id"] for ad in imp["candidates"]]) for imp in reply["imps"]] == [
        ("1", 1, ["one", "all"]),
        ("1", 2, ["one", "all"]),
        (None, 3, ["all"]),
        ("2", 4, ["all", "two"]),
    ]
    assert [imp["curve"]["win_probability"][0] > 0 for imp in reply["imps"]] == [True, True, False, False]


def test_the_bidders_features_override_the_requests(predictor):
    body = {"request": {"imp": [{}], "device": {"geo": {"country": "US"}}}, "time": TIME, "features": {"country": "JP"}}
    expected = answer(predictor, {}, device={"geo": {"country": "JP"}})
    assert predictor.predict_openrtb(body)["imps"] == [expected]


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"id": "r"}, ("imp",)),
        ({"imp": []}, ("imp",)),
        ({"request": {"imp": [{}]}, "candidate": []}, ("candidate",)),
        ({"request": {"imp": [{}]}, "features": {"viewability": "high"}}, ("features", "viewability")),
        (
            {"request": {"imp": [{"id": 1}]}, "candidates": [{"imp": 2}, {"features": {"creative": [1]}}]},
            ("candidates", 1, "features", "creative"),
        ),
    ],
)
def test_a_mistake_of_the_bidders_fails_the_request_and_names_its_place(predictor, body, path):
    with pytest.raises(RequestError) as refusal:
        predictor.predict_openrtb(body)
    assert refusal.value.path == path


def test_a_bundle_with_no_paths_says_so_rather_than_answer_from_no_features(predictor, respecified):
    plain = respecified(request={name: feature.type for name, feature in predictor.spec.request.items()})
    with pytest.raises(RequestError, match="`openrtb` path"):
        plain.predict_openrtb({"imp": [{}]})
