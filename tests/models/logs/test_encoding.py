import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bidcast import values
from bidcast.features import HOUR, WEEKDAY, Encoder, columns_of
from bidcast.logs.encoding import encode
from bidcast.logs.reader import read_log
from bidcast.spec import Spec

REQUEST = {"slot": "category", "site": "domain", "land": "country", "visits": "number", "a": "tags", "b": "tags"}
SPEC = Spec.model_validate({"timezone": "Asia/Kolkata", "request": REQUEST, "ad": {"ad": "category", "c": "tags"}})
KNOWN = ["007", "7", "300", "1", "0.5", "x", "de", "a.example", "9007199254740993", "09", "3"]

word = st.sampled_from([*KNOWN, " X ", "DEU", "https://www.a.example/p", "new", "", " ", "300.0", "true"])
scalar = st.none() | word | st.sampled_from([7, 300.0, 0.5, True, 9007199254740993])
tags = scalar | st.lists(scalar, max_size=4) | st.lists(word, max_size=3).map(",".join)
number = st.none() | st.booleans() | st.sampled_from(["2", " 3.5 ", ""]) | st.floats(-1e300, 1e300)
row = st.fixed_dictionaries(
    dict.fromkeys(["slot", "site", "land", "ad"], scalar)
    | dict.fromkeys("abc", tags)
    | {"visits": number, "time": st.none() | st.integers(10**9, 19 * 10**8)}
)


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(row, min_size=1, max_size=8))
def test_a_logs_row_is_encoded_as_the_same_values_in_a_request(write, rows):
    columns = columns_of(SPEC, timed=True)
    encoder = Encoder(columns, {column.name: KNOWN for column in columns}, SPEC.zone)
    [chunk] = read_log([write("\n".join(map(json.dumps, rows)), "log.jsonl")], SPEC)
    inputs = encode(chunk, encoder, SPEC, "first")
    sent = [row | dict.fromkeys([HOUR, WEEKDAY], row["time"] and row["time"] // values.QUARTER) for row in rows]
    for found, side in ((inputs.request, encoder.request), (inputs.ad, encoder.ad)):
        for ours, theirs in zip(found, side.encode(sent), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("default", ["first", "second"])
def test_a_row_with_no_auction_type_takes_the_default(write, default):
    [chunk] = read_log([write("auction,floor\n1,1\n2,\n,3\n")], Spec())
    inputs = encode(chunk, Encoder([], {}, Spec().zone), Spec(), default)
    assert inputs.second.tolist() == [False, True, default == "second"]
    assert inputs.floor.tolist() == [1, 0, 3]
