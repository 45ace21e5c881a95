import gzip
import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from bidcast import BidcastError

SPEC = {"request": {"slot": "category", "country": "country", "likes": "tags"}}
CLEAN = 'slot,country,likes,min_to_win,won\n007,NA,"a,b",1.5,1\n9007199254740993,None,,0.25,0\n,#null,c,1200,1\n'
ROWS = [
    {"slot": "007", "country": "NA", "likes": ["a", "b"], "min_to_win": 1.5, "won": True},
    {"slot": "9007199254740993", "country": "None", "likes": None, "min_to_win": 0.25, "won": False},
    {"slot": None, "country": "#null", "likes": ["c"], "min_to_win": 1200, "won": True},
]
HEAD, *BODY = CLEAN.splitlines(keepends=True)


def test_ids_stay_exact_and_only_an_empty_cell_is_missing(read):
    log = read(CLEAN, **SPEC)
    assert log["feature.slot"] == ["007", "9007199254740993", None]
    assert log["feature.country"] == ["NA", "None", "#null"]
    assert log["feature.likes"] == [["a", "b"], None, ["c"]]
    assert log["min_to_win"] == [1.5, 0.25, 1200]


SAVED = {
    "tabs": CLEAN.replace(",", "\t").replace('"a\tb"', "a,b"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace('"a;b"', "a,b").replace(".", ","),
    "pipes": CLEAN.replace(",", "|").replace('"a|b"', "a,b"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "title": "Bids; March, 2026\n\n" + CLEAN,
    "title from a spreadsheet": "Bids,,,,\n,,,,\n" + CLEAN,
    "sep line": "sep=,\n" + CLEAN,
    "comments above": "# exported today\n# by the bidder\n" + CLEAN,
    "blank rows": HEAD + "\n" + BODY[0] + ",,,,\n  \n" + BODY[1] + BODY[2] + "\n,,,,\n",
    "header case and padding": " Slot ,COUNTRY, Likes,Min_To_Win ,WON\n" + "".join(BODY),
    "header in words": CLEAN.replace("min_to_win", "Min To Win"),
    "delimiter ends each row": HEAD + "".join(BODY).replace("\n", ",\n"),
    "unnamed index column": "," + HEAD + "".join(f"{at},{row}" for at, row in enumerate(BODY)),
    "joined parts": "\ufeff" + HEAD + BODY[0] + "\ufeff" + HEAD + BODY[1] + BODY[2],
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, form):
    assert read(SAVED[form], **SPEC) == read(CLEAN, **SPEC)


@pytest.mark.parametrize("name", ["log.jsonl", "log.jsonl.gz", "log.json", "log.parquet", "it's [1].csv.gz"])
def test_every_format_reads_alike(read, write, tmp_path, name):
    if name.endswith(".parquet"):
        parquet.write_table(pa.Table.from_pylist(ROWS), tmp_path / name)
    elif name.endswith(".json"):
        write(json.dumps(ROWS, indent=1), name)
    else:
        write("\n".join(map(json.dumps, ROWS)) if "jsonl" in name else CLEAN, name)
    assert read([tmp_path / name], **SPEC) == read(CLEAN, **SPEC)


def test_a_json_key_counts_however_late_it_first_comes_and_in_any_case(read):
    log = read('{"bid": 1}\n' * 30_000 + '{"Bid": 2, "floor": 1, "id": 9007199254740993}\n', "log.jsonl", keep=["id"])
    assert (log["bid"][-1], log["floor"][-1], log["keep.id"][-1]) == (2, 1, "9007199254740993")


def test_typed_parquet_columns_are_spelled_as_in_a_request(read, tmp_path):
    table = {"whole": [300.0, float("nan")], "big": [2**53 + 1, None], "raw": [b"x1", None], "ids": [[1, 2], None]}
    parquet.write_table(pa.table(table | {"bid": pa.array([0.1, 2], pa.float32())}), tmp_path / "log.parquet")
    log = read([tmp_path], request=dict.fromkeys(table, "category") | {"ids": "tags"})
    assert [log[f"feature.{name}"] for name in table] == [[v, None] for v in ("300", str(2**53 + 1), "x1", ["1", "2"])]
    assert log["bid"] == [0.1, 2]


def test_parts_are_read_in_order_and_once_from_a_folder_or_a_pattern(read, write, tmp_path):
    for at, row in enumerate(BODY):
        write(HEAD + row, f"day/part-{at}.csv.gz")
    for name, content in {"_SUCCESS": "", "part-3.csv": "", "part-4.csv": HEAD, "_temporary/a.csv": CLEAN}.items():
        write(content, f"day/{name}")
    for paths in (["day"], ["day/*.gz"], ["day/part-0.csv.gz", "day"]):
        assert read([tmp_path / path for path in paths], **SPEC) == read(CLEAN, **SPEC)


def test_a_partition_folder_supplies_its_column(read, write, tmp_path):
    write("bid\n1\n", "log/exchange=a%20b/0.csv")
    write("bid\n2\n", "log/exchange=c/0.csv")
    assert read([tmp_path / "log"], request={"exchange": "category"})["feature.exchange"] == ["a b", "c"]


def test_the_specs_header_names_a_file_that_has_none(read):
    assert read("".join(BODY), header=HEAD.strip().split(","), **SPEC) == read(CLEAN, **SPEC)
    assert read("Floor,bid\n1,2\n", header=["bid", "floor", "won"])["bid"] == [2]


def test_names_and_cells_that_look_like_sql_or_comments_are_only_text(read):
    name = """x') OR error('no"""
    assert read(f"{name},bid\n#1,1\n'2',2\n", request={name: "category"})[f"feature.{name}"] == ["#1", "'2'"]


@pytest.mark.parametrize("cell", ['"say ""hi"", twice"', '"say \\"hi\\", twice"'])
def test_a_quote_in_a_cell_is_doubled_or_escaped(read, cell):
    assert read(f"bid,note\n1,{cell}\n", keep=["note"])["keep.note"] == ['say "hi", twice']


def test_a_quoted_cell_may_first_come_late(read):
    assert read("bid,note\n" + "1,a\n" * 30_000 + '1,"b,\nc"\n', keep=["note"])["keep.note"][-1] == "b,\nc"


MANY = "".join(f"{row},x\n" for row in range(50_000))
BROKEN = {
    "short row": ("log.csv", "bid,note\n1,a\n2\n3,c\n", "row 3: fewer cells"),
    "long row": ("log.csv", "bid,note\n1,a\n2,b\n3,c,d\n", "row 4: more cells"),
    "much longer row": ("log.csv", "bid,note\n" + MANY + "3,c,,e\n", "row 50002: more cells"),
    "open quote": ("log.csv", 'bid,note\n1,"a\n' + MANY, "row 2: a quote is never closed"),
    "two columns of one name": ("log.csv", "bid,Bid\n1,2\n", "more than one column is named 'bid'"),
    "Latin-1": ("log.csv", "bid,note\n1,é\n".encode("latin-1"), "UTF-8"),
    "late Latin-1": ("log.csv", f"bid,note\n{MANY}1,é\n".encode("latin-1"), "UTF-8"),
    "UTF-16": ("log.csv", "bid\n1\n".encode("utf-16"), "UTF-8"),
    "cut gzip": ("log.csv.gz", gzip.compress(f"bid,note\n{MANY}".encode())[:-999], "Truncated"),
    "cut JSON": ("log.jsonl", '{"bid": 1}\n{"bid":', "Malformed JSON"),
    "JSON that is no object": ("log.jsonl", '{"bid": 1}\n2\n', "row 2: expected an object"),
    "not Parquet": ("log.parquet", "bid\n1\n", "Parquet"),
    "workbook": ("log.xlsx", b"PK", "convert"),
    "empty": ("log.csv", "", "no rows"),
    "header alone": ("log.csv", "bid\n", "no rows"),
    "another file altogether": ("log.csv", "a,b\n1,2\n", "none of the spec's columns; it has 'a', 'b'"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_file_is_refused_by_name_with_the_cause(read, fault):
    name, content, cause = BROKEN[fault]
    with pytest.raises(BidcastError, match=f"{name}.*({cause})"):
        read(content, name)


def test_a_missing_file_is_named(read, tmp_path):
    with pytest.raises(BidcastError, match=r"absent\.csv: no such file"):
        read([tmp_path / "absent.csv"])
