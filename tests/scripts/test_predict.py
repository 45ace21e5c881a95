import csv
import json

import pyarrow as pa
import pytest
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from bidcast import Predictor
from bidcast_cli.main import main

OUTPUTS = ["expected_price", "median_price", "p_click", "p_install"]


@pytest.fixture(scope="module")
def predictor(bundle):
    return Predictor.load(bundle)


@pytest.fixture
def predict(bundle, predictor, tmp_path):
    """Run the command on rows that lack some features. Returns its exit status."""

    def run(rows, out="out.csv", *options):
        blank = dict.fromkeys(predictor.spec.features)
        (tmp_path / "log.jsonl").write_text("\n".join(json.dumps(blank | row) for row in rows))
        return main(["predict", str(bundle), str(tmp_path / "log.jsonl"), "--out", str(tmp_path / out), *options])

    return run


def numbers(reply):
    return pytest.approx({name: (reply | reply["candidates"][0])[name] for name in OUTPUTS}, rel=1e-4)


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet"])
def test_each_row_gets_the_answer_that_its_request_gets_in_order(cli, market, bundle, predictor, tmp_path, name):
    cli("predict", bundle, market / "test.parquet", "--out", tmp_path / name, "--keep", "true_price")
    out = (parquet.read_table if "parquet" in name else arrow_csv.read_csv)(tmp_path / name)
    log = parquet.read_table(market / "test.parquet")
    assert out.column_names == [*OUTPUTS, "true_price"]
    assert out["true_price"].to_pylist() == log["true_price"].to_pylist()
    for row, found in list(zip(log.to_pylist(), out.select(OUTPUTS).to_pylist(), strict=True))[::97]:
        request = {field: row[field] for field in ("time", "auction", "floor")}
        assert found == numbers(predictor.predict(request | {"features": {f: row[f] for f in predictor.spec.features}}))


def test_a_raw_request_in_a_log_gets_the_answer_that_it_gets_when_sent(predict, predictor, tmp_path):
    imps = [{"id": "a", "bidfloor": 0.4, "banner": {"h": 250, "pos": 1}}, {"id": "b", "banner": {"h": 90}}]
    request = {"at": 2, "imp": imps, "site": {"domain": "site1.example", "cat": ["IAB1", "IAB3"]}}
    added = {"time": 1_772_841_608, "creative": "c7"}
    assert predict([added | {"request": request, "imp": imp["id"]} for imp in imps], "out.parquet") == 0
    reply = predictor.predict_openrtb({"request": request, "time": added["time"], "features": {"creative": "c7"}})
    assert parquet.read_table(tmp_path / "out.parquet").to_pylist() == list(map(numbers, reply["imps"]))


def test_a_row_with_no_time_is_scored_as_at_now(predict, predictor, tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1_772_841_608.0)
    assert predict([{}], "out.parquet") == 0
    assert parquet.read_table(tmp_path / "out.parquet").to_pylist() == [numbers(predictor.predict({}))]


def test_a_price_that_is_unknown_is_an_empty_cell(predict, tmp_path):
    assert predict([{"floor": 1e9}]) == 0
    assert (tmp_path / "out.csv").read_text().splitlines()[1].startswith(",,0.")


def test_kept_text_stays_text_in_a_spreadsheet_and_exact_in_parquet(predict, tmp_path):
    formulas, plain = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"], ["-1.5", "007", 'a,"b"\nc', "a=b"]
    for out in ("out.csv", "out.parquet"):
        assert predict([{"=note": note} for note in formulas + plain], out, "--keep", "=note") == 0
    with (tmp_path / "out.csv").open(newline="") as written:
        assert [row[-1] for row in csv.reader(written)] == [f"'{text}" for text in ["=note", *formulas]] + plain
    assert parquet.read_table(tmp_path / "out.parquet")["=note"].to_pylist() == formulas + plain


@pytest.mark.parametrize(
    ("row", "options", "cause"),
    [
        ({"floor": "low"}, [], "log.jsonl, row 2, column 'floor': 'low'"),
        ({}, ["--keep", "absent"], "no column 'absent'"),
        ({"p_click": 1}, ["--keep", "p_click"], "has a column of that name"),
    ],
)
def test_a_mistake_is_one_message_and_leaves_the_output_alone(predict, tmp_path, capsys, row, options, cause):
    (tmp_path / "out.csv").write_text("earlier")
    assert predict([{}, row], "out.csv", *options) == 1
    assert cause in capsys.readouterr().err
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert sorted(file.name for file in tmp_path.iterdir()) == ["log.jsonl", "out.csv"]


@pytest.mark.parametrize("given", ["log.parquet", ".", "*.parquet"])
def test_an_input_is_never_overwritten(bundle, tmp_path, capsys, given):
    parquet.write_table(pa.table({"floor": [1]}), log := tmp_path / "log.parquet")
    assert main(["predict", str(bundle), str(tmp_path / given), "--out", str(log)]) == 1
    assert "is one of the inputs" in capsys.readouterr().err
    assert parquet.read_table(log).column_names == ["floor"]
