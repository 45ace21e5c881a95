import csv
import io
import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from bidcast import BidcastError

SPEC = {"standard_features": True, "auction": "first", "rates": {"EUR": 2}}
BANNER = {"id": "1", "bidfloor": 0.5, "banner": {"format": [{"w": 300, "h": 250.0}]}}
VIDEO = {"id": 2, "bidfloor": "1.5", "bidfloorcur": "EUR", "video": {"w": 640, "h": "480"}}
REQUEST = {"at": 2, "imp": [BANNER, VIDEO], "site": {"page": 'https://a.example/"x"', "cat": ["IAB1", 7]}}
LONE = {"imp": BANNER, "app": {"bundle": "com.example"}}


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(row | {"request": row["request"] and json.dumps(row["request"])} for row in rows)
    return text.getvalue()


@pytest.mark.parametrize("form", ["csv", "spark.csv", "tsv", "jsonl", "parquet"])
def test_each_row_gets_its_own_impressions_features_floor_and_type(read, write, tmp_path, form):
    rows = [{"request": REQUEST, "imp": "1"}, {"request": REQUEST, "imp": "2.0"}, {"request": LONE, "imp": None}]
    texts = [row | {"request": json.dumps(row["request"])} for row in rows]
    if form == "parquet":
        parquet.write_table(pa.Table.from_pylist(texts), tmp_path / "log.parquet")
    else:
        contents = {
            "csv": as_csv(rows),
            "spark.csv": as_csv(rows, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL),
            "tsv": "request\timp\n" + "".join(f"{row['request']}\t{row['imp'] or ''}\n" for row in texts),
            "jsonl": "\n".join(map(json.dumps, rows)),
        }
        write(contents[form], f"log.{form}")
    log = read([tmp_path], **SPEC)
    assert log["floor"] == [0.5, 3, 0.5]
    assert log["auction"] == [2, 2, 1]
    assert log["feature.height"] == ["250", "480", "250"]
    assert log["feature.formats"] == [["banner"], ["video"], ["banner"]]
    assert log["feature.categories"] == [["IAB1", "7"], ["IAB1", "7"], None]
    assert log["feature.domain"] == [REQUEST["site"]["page"]] * 2 + ["com.example"]


def test_the_logs_own_cells_override_the_request_where_they_are_filled(read):
    yen = {"imp": [{"bidfloor": 150, "bidfloorcur": "JPY"}]}
    rows = [
        {"request": yen, "floor": 1, "auction": "second", "domain": "own.example"},
        {"request": LONE, "floor": None, "auction": None, "domain": None},
        {"request": None, "floor": 2, "auction": None, "domain": "flat.example"},
    ]
    log = read(as_csv(rows), **SPEC)
    assert (log["floor"], log["auction"]) == ([1, 0.5, 2], [2, 1, None])
    assert log["feature.domain"] == ["own.example", "com.example", "flat.example"]


@pytest.mark.parametrize(
    ("request_", "imp", "cause"),
    [
        (REQUEST, None, "has 2 impressions"),
        (REQUEST, "3", "no impression with the id '3'"),
        ({"imp": [BANNER, VIDEO | {"id": "1"}]}, "1", "2 different impressions"),
        ({"imp": [{"bidfloor": 150, "bidfloorcur": "JPY"}], "device": {"ip": "192.0.2.1"}}, None, "no rate"),
        (["192.0.2.1"], None, "JSON object"),
    ],
)
def test_a_request_that_cannot_be_flattened_is_named_but_not_quoted(read, request_, imp, cause):
    with pytest.raises(BidcastError, match=f"row 3, column 'request': .*{cause}") as error:
        read(as_csv([{"request": LONE, "imp": None}, {"request": request_, "imp": imp}]), **SPEC)
    assert "192.0.2.1" not in str(error.value)
