import math

import numpy as np
import pyarrow as pa
import pytest

from bidcast import BidcastError
from bidcast.logs.evidence import market_evidence
from bidcast.logs.reader import read_log
from bidcast.spec import Spec

HEADER = "auction,floor,bid,won,price,min_to_win,loss_code\n"
ABOVE_3 = math.nextafter(3, math.inf)


@pytest.fixture
def evidence(write):
    def of(row, **spec):
        [chunk] = read_log([write(HEADER + row)], Spec(**spec))
        return market_evidence(chunk, Spec(**spec))

    return of


@pytest.mark.parametrize(
    ("row", "low", "high", "highest"),
    [
        ("second,1,3,1,2,,0", 2, 2, 3),
        ("second,1,3,1,2,2.5,", 2, 2, 3),
        ("second,1,,1,2,,", 2, 2, 2),
        ("second,1,3,1,AUDIT,,", 1, 3, 3),
        ("second,1,3,1,,2,", 2, 2, 3),
        ("second,1,3,0,,,102", ABOVE_3, math.inf, 3),
        ("second,1,3,0,0,,", ABOVE_3, math.inf, 3),
        ("second,1,3,0,,5,", 5, math.inf, 5),
        ("second,1,3,0,,2,", ABOVE_3, math.inf, 3),
        ("first,1,3,1,3,,", 1, 3, 3),
        ("first,1,,1,3,,", 1, 3, 3),
        ("first,1,3,1,3,2,", 2, 2, 3),
        ("first,1,3,0,,5,102", 5, 5, 5),
        ("first,1,3,0,,,", ABOVE_3, math.inf, 3),
        ("first,3,3,0,,,", ABOVE_3, math.inf, 3),
        ("first,3,3,1,3,,", 3, 3, 3),
    ],
)
def test_each_kind_of_row_gives_its_interval(evidence, row, low, high, highest):
    found = evidence(row)
    assert (found.low[0], found.high[0], found.highest[0]) == (low, high, highest)
    assert not found.left_out
    assert not found.mended


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("second,1,3,0,,5,200", "lost for a reason other than price"),
        (",1,,1,,,", "won, with no bid or price"),
        ("first,1,,0,,,", "lost, with no bid"),
        ("first,4,3,0,,,", "lost, with a bid under the floor"),
    ],
)
def test_a_row_that_says_nothing_is_left_out_and_counted(evidence, row, reason):
    found = evidence(row)
    assert np.isnan([found.low, found.high, found.highest]).all()
    assert found.left_out == {reason: 1}


@pytest.mark.parametrize(
    ("row", "price", "fault"),
    [("second,1,3,1,4,,", 4, "price over the bid"), ("second,1,3,1,0.5,,", 1, "price under the floor")],
)
def test_a_price_out_of_bounds_is_mended_and_counted(evidence, row, price, fault):
    found = evidence(row)
    assert (found.low[0], found.high[0], found.mended) == (price, price, {fault: 1})


def test_a_price_needs_an_auction_type_from_its_row_or_the_spec(evidence):
    assert evidence(",1,3,1,2,,", auction="second").low[0] == 2
    assert evidence("first,1,3,1,3,,", auction="second").low[0] == 1
    with pytest.raises(BidcastError, match="no auction type"):
        evidence(",1,3,1,2,,")


def test_every_interval_holds_the_simulators_true_price(market):
    spec = Spec.load(market / "spec.toml")
    log = pa.concat_tables(read_log([market / "test.parquet"], spec, keep=["true_price"]))
    found, truth = market_evidence(log, spec), log["keep.true_price"].to_numpy()
    told = ~np.isnan(found.low)
    assert told.mean() > 0.9
    assert ((found.low <= truth + 1e-9) & (truth <= found.high + 1e-9))[told].all()
