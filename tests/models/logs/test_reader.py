from datetime import UTC, datetime

import pyarrow as pa
import pytest
from pyarrow import parquet

from bidcast import BidcastError
from bidcast.logs.reader import CHUNK_ROWS, read_log
from bidcast.spec import Spec


def test_a_long_log_comes_in_bounded_chunks_in_order(write):
    rows = 2 * CHUNK_ROWS + 7
    chunks = list(read_log([write("bid\n" + "".join(f"{row}\n" for row in range(rows)))], Spec()))
    assert max(map(len, chunks)) <= CHUNK_ROWS
    assert pa.concat_tables(chunks)["bid"].to_pylist() == list(range(rows))


def test_a_bad_cell_in_a_later_chunk_has_its_own_row_number(read):
    with pytest.raises(BidcastError, match=f"row {CHUNK_ROWS + 12}, column 'bid': 'x'"):
        read("bid\n" + "1\n" * (CHUNK_ROWS + 10) + "x\n")


def test_a_bid_log_and_a_click_log_make_one_log(read, write):
    bids, clicks = write("site,bid,won\na,1,0\n", "bids.csv"), write('{"site":"b","ad":7,"tap":0}', "clicks.jsonl")
    spec = {"request": {"site": "category"}, "ad": {"ad": "category"}}
    log = read([bids, clicks], columns={"click": "tap"}, **spec)
    assert [log[name] for name in ("bid", "won", "click", "feature.ad", "floor", "weight")] == [
        [1, None],
        [False, True],
        [None, False],
        [None, "7"],
        [0, 0],
        [1, 1],
    ]
    assert read([bids], **spec)["feature.ad"] == [None]


@pytest.mark.parametrize(
    "options", [{"request": {"domian": "domain"}}, {"columns": {"click": "domian"}}, {"keep": ["domian"]}]
)
def test_a_named_column_that_no_file_has_is_refused(read, options):
    with pytest.raises(BidcastError, match="no column 'domian'; did you mean 'Domain'"):
        read("Domain,bid\na,1\n", **options)


def test_an_empty_name_disowns_a_standard_column(read):
    log = read("price,click\n9.99,1\n", columns={"price": ""}, ad={"price": "number"})
    assert (log["price"], log["feature.price"]) == ([None], [9.99])


def test_without_a_won_column_the_loss_code_tells_and_else_every_row_was_shown(read):
    assert read("bid,loss_code\n1,0\n1,102\n1,\n")["won"] == [True, False, True]


def test_an_empty_won_is_told_from_the_rest_of_its_row_or_refused(read):
    log = "won,loss_code,price\n0,,\n,102,\n,,2\n"
    assert read(log)["won"] == [False, False, True]
    with pytest.raises(BidcastError, match="row 5, column 'won'"):
        read(log + ",,AUDIT\n")


@pytest.mark.parametrize("flag", ["won", "click", "install"])
def test_in_a_column_of_ones_and_empty_cells_empty_is_no_even_in_a_part_with_no_one(read, write, flag):
    parts = [write(f"bid,{flag}\n1,\n", "a.csv"), write(f"bid,{flag}\n1,1\n1,\n", "b.csv")]
    assert read(parts)[flag] == [False, True, False]


def test_beside_zeros_an_empty_click_is_no_label_and_a_lost_bid_has_none(read):
    assert read("won,click\n1,1\n1,\n1,0\n0,0\n")["click"] == [True, None, False, None]


def test_without_outcomes_they_are_neither_read_nor_checked(read):
    log = read("floor,bid,click\n1,junk,junk\n", outcomes=False, columns={"install": "absent"})
    assert log == {"time": [None], "auction": [None], "floor": [1]}


def test_parquet_times_without_a_zone_are_in_the_specs(read, tmp_path):
    naive = datetime(2026, 3, 14, 9, 30)
    for name, time in {"a": naive, "b": naive.replace(hour=0, tzinfo=UTC)}.items():
        parquet.write_table(pa.table({"time": [time], "id": [7]}), tmp_path / f"{name}.parquet")
    log = read([tmp_path], timezone="Asia/Tokyo", keep=["id"])
    assert log["time"] == [naive.replace(hour=0, tzinfo=UTC).timestamp()] * 2
    assert log["keep.id"] == [7, 7]
