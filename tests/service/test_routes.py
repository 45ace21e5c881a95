import gzip
import json

import numpy as np
import pytest

from bidcast import limits
from bidcast.logs.simulator import ADS, TEST_SPAN, Market

TIME = "2027-01-02T09:30:00Z"
RAW = {"id": "q", "at": 1, "imp": [{"id": "1", "bidfloor": 0.2}], "site": {"domain": "site1.example"}}


def ask_together(service, requests):
    """The replies to requests that reach the worker in one turn of its loop."""
    clients = [service.connect() for _ in requests]
    for client in clients:
        client.ask("/healthz")
    [worker] = service.workers
    worker.suspend()
    try:
        for client, request in zip(clients, requests, strict=True):
            client.send(*request)
    finally:
        worker.resume()
    return [client.receive() for client in clients]


def test_a_request_gets_the_predictors_answer_alone_or_batched_among_others(service, served, same):
    rng = np.random.default_rng(0)
    auctions = Market(0).draw(rng, 40, *TEST_SPAN)
    requests = []
    for row in range(40):
        ads = [{"id": int(k), "features": ADS[k], "value": {"click": 0.2}} for k in rng.integers(200, size=row % 7)]
        shared = {"time": TIME, "features": auctions.features(row), "candidates": ads}
        flat = shared | {"id": row, "floor": float(auctions.floor[row]), "auction": 1 + row % 2}
        raw = shared | {"request": RAW | {"imp": [{"id": k, "bidfloor": k / 4} for k in range(1 + row % 4)]}}
        requests.append(("/v1/predict", flat) if row % 3 else ("/v1/openrtb", raw))
    expected = [(served.predict if "predict" in path else served.predict_openrtb)(body) for path, body in requests]

    alone = [service.ask(*request) for request in requests]
    before = service.metric("bidcast_batch_size_count")
    together = ask_together(service, requests)

    assert service.metric("bidcast_batch_size_count") - before < len(requests)
    for replies in (alone, together):
        assert same([list(reply) for reply in replies], [[200, reply] for reply in expected])


@pytest.mark.parametrize("number", [b"NaN", b"Infinity", b"-Infinity", b"1e999", b'"inf"'])
def test_a_number_that_is_not_finite_is_refused_and_its_batch_unharmed(service, served, example, same, number):
    shapes = [b'{"floor": %b}', b'{"bids": [%b]}', b'{"features": {"viewability": %b}}']
    shapes += [b'{"candidates": [{"value": {"click": %b}}]}', b'{"time": %b}']
    bodies = [example, *(shape % number for shape in shapes), example]
    first, *bad, last = ask_together(service, [("/v1/predict", body) for body in bodies])
    assert {status for status, _ in bad} <= {400, 422}
    assert same([first[1], last[1]], [served.predict(example)] * 2)


def test_a_fault_in_one_request_spares_its_batch_and_is_logged_without_its_values(serve, bundle):
    prelude = """
from bidcast.predictor import Predictor
answer = Predictor.answer
def faulty(self, requests):
    for request in requests:
        if request.id == "private" + "-value":
            raise KeyError(request.id)
    return answer(self, requests)
Predictor.answer = faulty
"""
    service = serve(bundle, prelude=prelude)
    replies = ask_together(service, [("/v1/predict", {"id": name}) for name in ("a", "private-value", "b")])
    assert [(status, reply.get("id")) for status, reply in replies] == [(200, "a"), (500, None), (200, "b")]
    assert [event["exception"] for event in service.events("prediction failed")] == ["KeyError"]
    assert "private-value" not in service.log


@pytest.mark.parametrize(
    ("body", "place"),
    [
        ({"flor": 1}, ["flor"]),
        ({"floor": -1}, ["floor"]),
        ({"bids": [1] * (limits.BIDS + 1)}, ["bids"]),
        ({"candidates": [{}] * (limits.CANDIDATES + 1)}, ["candidates"]),
        ({"candidates": [{}, {"value": {"click": "much"}}]}, ["candidates", 1, "value", "click"]),
        ({"features": {"viewability": "high"}}, ["features", "viewability"]),
        ({"features": {"categories": ["a"] * (limits.TAGS + 1)}}, ["features", "categories"]),
        ({"features": {"os": "a" * (limits.TEXT + 1)}}, ["features", "os"]),
    ],
)
def test_an_invalid_field_gets_422_with_its_path(service, body, place):
    status, reply = service.ask("/v1/predict", body)
    assert (status, reply["detail"][0]["loc"]) == (422, ["body", *place])


@pytest.mark.parametrize("path", ["/v1/predict", "/v1/openrtb", "/v1/outcomes"])
@pytest.mark.parametrize("body", [b"", b"{", b"a=1", b'{"id": "\xff"}', "{}".encode("utf-16"), b"[" * 200_000])
def test_a_body_that_is_not_json_is_refused(service, path, body):
    status, reply = service.ask(path, body)
    assert status in (400, 422)
    assert reply["detail"]


def test_the_largest_request_is_answered(service, example):
    body = json.dumps({"bids": [1] * limits.BIDS, "candidates": example["candidates"] * limits.CANDIDATES}).encode()
    status, reply = service.ask("/v1/predict", body.ljust(limits.BODY_BYTES))
    assert (status, len(reply["candidates"])) == (200, limits.CANDIDATES)
    assert service.ask("/v1/predict", body.ljust(limits.BODY_BYTES + 1))[0] == 413


@pytest.mark.parametrize(
    "oddity",
    [{"tmax": 120.5}, {"id": 7}, {"device": {"sua": {"browsers": 3}}}, {"imp": RAW["imp"][0] | {"secure": "1"}}],
)
def test_an_exchanges_oddities_are_answered_as_usual(service, same, oddity):
    plain, odd = (service.ask("/v1/openrtb", {"request": raw, "time": TIME})[1] for raw in (RAW, RAW | oddity))
    assert same(odd["imps"], plain["imps"])


def test_a_floor_in_another_currency_is_converted_or_is_that_impressions_error(service):
    imps = [{"id": code, "bidfloor": 150, "bidfloorcur": code} for code in ("JPY", "KRW")]
    yen, won = service.ask("/v1/openrtb", RAW | {"imp": imps})[1]["imps"]
    assert yen["floor"] == 1.5
    assert "no rate" in won["error"]


def test_an_unexpanded_macro_is_never_a_floor_of_zero(service):
    [imp] = service.ask("/v1/openrtb", RAW | {"imp": [{"id": "1", "bidfloor": "${AUCTION_PRICE}"}]})[1]["imps"]
    assert "bidfloor" in imp["error"]


def test_gzip_and_a_byte_order_mark_change_nothing(service):
    body = json.dumps({"request": RAW, "time": TIME}).encode()
    plain = service.ask("/v1/openrtb", body)
    assert plain[0] == 200
    assert service.ask("/v1/openrtb", gzip.compress(body), {"Content-Encoding": "GZIP"}) == plain
    assert service.ask("/v1/openrtb", b"\xef\xbb\xbf" + body, {"Content-Type": "text/plain"}) == plain


@pytest.mark.parametrize(
    ("body", "encoding", "status"),
    [
        (gzip.compress(b"{}".ljust(limits.BODY_BYTES)), "gzip", 200),
        (gzip.compress(b"{}".ljust(limits.BODY_BYTES + 1)), "gzip", 413),
        (gzip.compress(b"{}")[:-4], "gzip", 400),
        (gzip.compress(b"{}") + b"more", "gzip", 400),
        (b"{}", "gzip", 400),
        (b"{}", "br", 415),
    ],
    ids=["at the limit", "past it", "cut short", "trailing bytes", "not packed", "brotli"],
)
def test_a_packed_body_must_be_whole_and_within_the_limit(service, body, encoding, status):
    assert service.ask("/v1/predict", body, {"Content-Encoding": encoding})[0] == status


def test_the_model_route_describes_what_replies_hold(service):
    model, reply = service.ask("/v1/model")[1], service.ask("/v1/predict", {})[1]
    assert (model["id"], model["grid"]) == (reply["model"], reply["curve"]["bid"])
    assert model["tasks"] == ["win_price", "click", "install"]
    assert {"name": "creative", "type": "category", "side": "ad", "openrtb": []} in model["features"]
    assert model["rates"]["JPY"] == 0.01
    assert model["validation"].keys() == {"win_price", "response"}


def test_nothing_but_the_documented_routes_answers(service):
    assert service.ask("/v1/predict")[0] == 405
    assert service.ask("/v1/model", {}, method="PUT")[0] == 405
    assert service.ask("/v1/reload", {})[0] == 404
    assert service.ask("/v1/predict?trace=1", {})[0] == 200


def test_with_a_token_every_v1_route_needs_it_and_the_open_ones_show_nothing_from_the_log(serve, bundle):
    service = serve(bundle, env={"BIDCAST_TOKEN": "s3cret\n"})
    routes = [("/v1/predict", {}), ("/v1/openrtb", RAW), ("/v1/outcomes", {"outcomes": []}), ("/v1/model?a", None)]
    for route in routes:
        for wrong in ({}, {"Authorization": "Bearer"}, {"Authorization": "Bearer s3cre"}, {"Authorization": "s3cret"}):
            assert service.ask(*route, wrong)[0] == 401
        assert service.ask(*route, {"Authorization": "bearer s3cret"})[0] == 200
    for disguised in ("//v1/model", "/%761/model", "/docs/../v1/model", "http://localhost/v1/model"):
        assert service.ask(disguised)[0] in (401, 404)
    for path in ("/healthz", "/readyz", "/metrics", "/docs", "/openapi.json"):
        status, body = service.ask(path)
        assert status == 200
        assert "site1.example" not in str(body)
    assert "s3cret" not in service.log
