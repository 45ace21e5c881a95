import json
import tomllib

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from bidcast.logs.draft import draft_spec
from bidcast.logs.reader import read_log
from bidcast.spec import Spec

ROWS = 3000


@pytest.fixture
def draft(tmp_path):
    """The spec for a log of these columns, and its text. The log must read under it."""

    def of(columns, **options):
        log = tmp_path / "log.csv"
        csv.write_csv(pa.table(columns), log, csv.WriteOptions(**options))
        text = draft_spec([log])
        spec = Spec.model_validate(tomllib.loads(text))
        assert sum(map(len, read_log([log], spec))) == len(pa.table(columns))
        return spec, text

    return of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def types(features):
    return {name: feature.type for name, feature in features.items()}


def test_the_usual_names_of_the_standard_columns_are_recognised(draft):
    usual = {"time": "Event Time", "floor": "bidfloor", "bid": "bidPrice", "won": "is_win", "price": "paying_price"}
    usual |= {"click": "is_clicked", "install": "conversion", "min_to_win": "minimum_bid_to_win", "auction": "at"}
    cells = {name: ["1", "1"] for name in usual.values()} | {"Event Time": ["2026-03-14 9:30"] * 2}
    assert draft(cells)[0].columns == usual


@pytest.mark.parametrize(("paid", "auction"), [(1.0, "first"), (0.6, "second")])
def test_the_auction_type_follows_from_what_winners_paid(draft, rng, paid, auction):
    bid = rng.uniform(1, 2, 50)
    assert draft({"bid": bid, "price": bid * paid})[0].auction == auction


def test_ids_are_told_from_quantities_and_the_ad_from_the_request(draft, rng):
    ids = rng.choice(100_000, 300, replace=False)
    columns = {
        "a": ids[rng.zipf(1.3, ROWS) % 300],
        "b": rng.integers(1, 60, ROWS),
        "c": [f"{code:03}" for code in rng.geometric(0.05, ROWS)],
        "site_id": rng.geometric(0.05, ROWS),
        "d": rng.geometric(0.05, ROWS),
        "e": rng.lognormal(8, 2, ROWS).round(),
        "f": rng.normal(size=ROWS),
        "impressions_today": rng.poisson(2, ROWS),
        "g": [",".join(rng.choice(list("abcdefgh"), 3)) for _ in range(ROWS)],
        "town": rng.choice(["Austin, TX", "Paris, FR"], ROWS),
        "page_url": rng.choice(["https://a.example/1", "https://b.example/2"], ROWS),
        "geo_country": rng.choice(["US", "NA"], ROWS),
        "ad_slot": rng.choice(["top", "side"], ROWS),
        "creative_id": rng.integers(1, 500, ROWS),
        "click": rng.random(ROWS) < 0.1,
    }
    spec, _ = draft(columns)
    assert types(spec.request) == (
        dict.fromkeys(["a", "b", "c", "site_id", "town", "ad_slot"], "category")
        | dict.fromkeys(["d", "e", "f", "impressions_today"], "number")
        | {"g": "tags", "page_url": "domain", "geo_country": "country"}
    )
    assert types(spec.ad) == {"creative_id": "category"}


def test_row_ids_personal_data_and_leaks_are_left_out_with_the_reason(draft, rng):
    won = rng.random(ROWS) < 0.6
    click, price = won & (rng.random(ROWS) < 0.1), rng.lognormal(size=ROWS)
    left_out = {
        "a": (np.arange(ROWS), "row id"),
        "b": ([rng.bytes(8).hex() for _ in range(ROWS)], "row id"),
        "request_id": (rng.integers(0, ROWS // 2, ROWS), "row id"),
        "user_id": (rng.integers(0, 50, ROWS), "personal"),
        "lat": (rng.normal(size=ROWS), "personal"),
        "c": ([f"192.0.2.{host}" for host in rng.integers(0, 50, ROWS)], "personal"),
        "d": ([f"u{user}@mail.example" for user in rng.integers(0, 50, ROWS)], "personal"),
        "conversion_time": (rng.integers(0, 50, ROWS), "outcome"),
        "e": (pa.array(rng.random(ROWS), mask=~click), "click"),
        "f": (click * (rng.random(ROWS) < 0.5) * 3, "click"),
        "g": (np.where(won, "served", "outbid"), "won"),
        "h": (price / 1000, "price"),
        "i": (["x"] * ROWS, "same"),
        "j": (rng.choice(["2026-03-14", "2026-03-15"], ROWS), "time"),
    }
    honest = {
        "hint": click ^ (rng.random(ROWS) < 0.1),
        "clicks_last_7d": rng.poisson(1, ROWS),
        "rare": pa.array(rng.integers(0, 3, ROWS), mask=rng.random(ROWS) < 0.99),
        "creative": pa.array(rng.integers(0, 9, ROWS), mask=~won),
    }
    outcomes = {"won": won, "click": click, "price": pa.array(price, mask=~won)}
    spec, text = draft({name: column for name, (column, _) in left_out.items()} | honest | outcomes)
    assert spec.features.keys() == honest.keys()
    reasons = dict(line[4:].split(": ", 1) for line in text.splitlines() if line.startswith("#   "))
    assert [name for name, (_, word) in left_out.items() if word not in reasons[name]] == []


@pytest.mark.parametrize(
    ("cell", "pattern"), [("14102100", "%y%m%d%H"), ("2014102100", "%Y%m%d%H"), ("20141021000104008", "%Y%m%d%H%M%S%g")]
)
def test_a_time_in_digits_gets_its_format(draft, cell, pattern):
    assert draft({"timestamp": [cell], "click": [1]})[0].time_format == pattern


def test_an_ambiguous_date_is_left_to_the_user(write):
    text = draft_spec([write("time,click\n03/04/2026,1\n")])
    assert "ambiguous" in text
    assert "time_format" not in tomllib.loads(text)


def test_a_standard_name_on_another_kind_of_column_is_disowned(draft):
    spec, _ = draft({"time": [3, 17], "auction": ["k1", "k2"], "request": ["get", "put"], "click": [0, 1]})
    assert spec.columns == {"time": "", "auction": "", "request": ""}


def test_any_column_name_is_written_safely(draft):
    names = ['a"b', "a.b", "städt\\e", "x\n[ad]", "# y"]
    assert list(draft({name: ["p", "q"] for name in names} | {"click": [0, 1]})[0].request) == names


def test_a_log_with_no_header_gets_one(draft, rng):
    spec, _ = draft({"a": rng.integers(0, 2, 99), "b": rng.random(99)}, include_header=False, delimiter="\t")
    assert spec.header == ("column_1", "column_2")
    assert (spec.columns, types(spec.request)) == ({"click": "column_1"}, {"column_2": "number"})


def test_raw_requests_turn_the_standard_features_on(draft):
    request = json.dumps({"imp": [{"id": "1", "bidfloor": 1, "bidfloorcur": "EUR"}]})
    spec, _ = draft({"bid_request": [request] * 2, "imp_id": ["1", "1"], "click": [0, 1]})
    assert (spec.columns, spec.currency) == ({"request": "bid_request", "imp": "imp_id"}, "EUR")
    assert spec.request["domain"].openrtb


@pytest.mark.parametrize(("name", "head", "row"), [("a.csv", "click\n", "1\n"), ("a.jsonl", "", '{"click":1}\n')])
def test_only_the_start_of_a_long_log_is_read(write, name, head, row):
    assert "a sample of 100,000 rows" in draft_spec([write(head + row * 1_500_000 + "broken,{\n", name)])
