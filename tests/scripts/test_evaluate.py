import json
import shutil

import pytest


def test_the_table_shows_the_scores_and_the_replay(cli, bundle, market):
    done = cli("evaluate", bundle, market / "test.parquet", "--value-click", "0.1")
    for text in ("4,000 rows", "no features", "CRPS", "AUC", "won auctions only", "0.1 USD for a click", "full value"):
        assert text in done.stdout
    assert done.stderr == ""


def test_a_worse_bundle_exits_3_and_still_gets_its_json_and_report(cli, bundle, other_bundle, market, tmp_path):
    page = tmp_path / "report.html"
    arguments = market / "test.parquet", "--json", "--against"
    done = cli("evaluate", other_bundle, *arguments, bundle, "--report", page, check=False)
    assert (done.returncode, done.stderr) == (3, "")
    results = json.loads(done.stdout)
    assert results["scores"]["interval_loss"]["difference"]["low"] > 0
    assert f"is worse than {results['against']}" in page.read_text(encoding="utf-8")
    assert json.loads(cli("evaluate", bundle, *arguments, other_bundle).stdout)["worse"] == []


def test_a_bad_log_gets_one_message_and_leaves_the_old_report(cli, bundle, tmp_path):
    (tmp_path / "log.csv").write_text("bid,won\n1,1\n")
    (tmp_path / "report.html").write_text("old")
    done = cli("evaluate", bundle, "log.csv", "--report", "report.html", cwd=tmp_path, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "log.csv: no column" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.csv", "report.html"]
    assert (tmp_path / "report.html").read_text() == "old"


def test_the_report_never_replaces_an_input(cli, bundle, market, tmp_path):
    copy = shutil.copy(bundle, tmp_path / "model.html")
    done = cli("evaluate", copy, market / "test.parquet", "--report", copy, check=False)
    assert "is one of the inputs" in done.stderr
    assert copy.read_bytes() == bundle.read_bytes()


@pytest.mark.parametrize("amount", ["-1", "nan"])
def test_a_value_must_be_an_amount(cli, amount):
    done = cli("evaluate", "model", "log", "--value-cpm", amount, check=False)
    assert done.returncode == 2
    assert "expected a number from 0" in done.stderr
