from datetime import UTC, datetime

import pytest

from bidcast import BidcastError, limits


def column(name, *cells):
    """A file with the given cells, beside a column that keeps an empty one's row from being blank."""
    return f"{name}\trow\n" + "".join(f"{cell}\t{row}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", " 2 ", "+3", "4e-2", ".5", ""], [1.5, 2, 3, 0.04, 0.5, None]),
        (["1,5", "1,234", "1.234", "1.234,5", "1 234,5"], [1.5, 1.234, 1234, 1234.5, 1234.5]),
        (["1.5", "1,234", "1.234", "1,234.5"], [1.5, 1234, 1.234, 1234.5]),
        (["0,125", "2"], [0.125, 2]),
        (["$1.25", "2 USD"], [1.25, 2]),
        (["AUDIT", "${AUCTION_PRICE}", "%24%7BAUCTION_PRICE%7D", "\\N", "NaN", "0"], [None] * 5 + [0]),
    ],
)
def test_prices_are_read_however_they_are_written(read, cells, expected):
    assert read(column("price", *cells))["price"] == expected


def test_a_decimal_comma_in_one_column_settles_the_others(read):
    assert read("bid;weight\n1,5;1.000\n")["weight"] == [1000]


def test_a_number_that_could_be_two_is_refused_until_the_spec_says(read):
    with pytest.raises(BidcastError, match=r"'1,234': could be 1234 or 1\.234; set decimal"):
        read(column("bid", "1,234", "7"))
    assert read(column("bid", "1,234"), decimal=",")["bid"] == [1.234]
    assert read(column("bid", "1,234"), decimal=".")["bid"] == [1234]
    assert read('{"bid": 1.234}', "log.jsonl", decimal=",")["bid"] == [1.234]


def test_flags_and_auction_types_are_read_however_they_are_written(read):
    assert read(column("click", "1", "1.0", "1,0", "TRUE", " yes", "0", "0.0", "False", "no"))["click"] == [
        *[True] * 5,
        *[False] * 4,
    ]
    types = read(column("auction", "First", "1", "first_price", "2.0", " second ", "", "501"))["auction"]
    assert types == [1, 1, 1, 2, 2, None, None]


def test_tags_come_as_text_or_as_a_list_in_json_or_python(read):
    log = read(column("likes", "a,b", '["a", "b,c"]', "['a', 'b']", "[1, 2]", "[]", ""), request={"likes": "tags"})
    assert log["feature.likes"] == [["a", "b"], ["a", "b,c"], ["a", "b"], ["1", "2"], [], None]


@pytest.mark.parametrize(
    ("name", "cell", "cause"),
    [
        ("bid", "cheap", "expected a number"),
        ("bid", "€1", "expected a number"),
        ("bid", "-1", "expected a price"),
        ("floor", "inf", "finite"),
        ("visits", "1e999", "finite"),
        ("click", "2", "expected 1 or 0"),
        ("auction", "third", "first or second"),
        ("loss_code", "1.5", "loss code"),
        ("weight", "-2", "weight above 0"),
        ("time", "noon", "expected a time"),
        ("time", "20260314093000", "time_format"),
        ("time", "46095.39", "time_format"),
        ("time", "2026031409", "ambiguous"),
        ("time", "03/04/2026", "ambiguous: the day or the month"),
        ("time", "03/04/26 9:30", "ambiguous: the day or the month"),
        ("time", "0001-01-01 00:00", "1970"),
        pytest.param("slot", "x" * (limits.TEXT + 1), "longer than", id="long text"),
        pytest.param("likes", "x," * limits.TAGS, "more than", id="many tags"),
        pytest.param("likes", "y" * (limits.TEXT + 1), "longer than", id="long tag"),
    ],
)
def test_a_bad_cell_is_named_by_file_row_column_and_value(read, name, cell, cause):
    types = {"visits": "number", "slot": "category", "likes": "tags"}
    with pytest.raises(BidcastError) as error:
        read("A title\n\n" + column(name, "", cell), request={name: types[name]} if name in types else {})
    assert f"log.csv, row 5, column '{name}': '{cell[:60]}" in str(error.value)
    assert cause in str(error.value)
    assert len(str(error.value)) < 400


MOMENT = datetime(2017, 11, 27, 0, 30, tzinfo=UTC).timestamp()  # 9:30 in Tokyo


@pytest.mark.parametrize(
    "cell",
    [
        "2017-11-27T00:30:00Z",
        "2017-11-27T08:30:00+08:00",
        "2017-11-27 00:30:00.000 UTC",
        "2017-11-27 9:30",
        "2017/11/27 09:30:00",
        "27/11/2017 09:30",
        "11/27/17 9:30 AM",
        "27.11.2017 09:30:00",
        "Nov 27, 2017 9:30 AM",
        *(f"{MOMENT * scale:.0f}" for scale in (1, 1e3, 1e6, 1e9)),
        f"{MOMENT:.1f}",
    ],
)
def test_a_time_is_read_however_it_is_written(read, cell):
    assert read(column("time", cell, ""), timezone="Asia/Tokyo")["time"] == [pytest.approx(MOMENT, abs=1e-3), None]


def test_a_late_day_or_the_spec_settles_the_order_of_day_and_month(read):
    april_3 = datetime(2026, 4, 3, tzinfo=UTC).timestamp()
    assert read(column("time", "03/04/2026", "13/04/2026"))["time"][0] == april_3
    assert read(column("time", "04/03/2026", "04/13/2026"))["time"][0] == april_3
    assert read(column("time", "03/04/2026", "2026-04-03"), time_format="%d/%m/%Y")["time"] == [april_3] * 2
    assert read(column("time", "12"), time_format="%s")["time"] == [12]


def test_a_bad_time_format_is_named(read):
    with pytest.raises(BidcastError, match="time_format = '%Q'"):
        read(column("time", "x"), time_format="%Q")
