import tomllib

from bidcast import Predictor
from bidcast.spec import Spec


def test_the_printed_spec_finds_the_simulators_features_and_trains(cli, market, tmp_path):
    log, spec = market / "test.parquet", tmp_path / "spec.toml"
    spec.write_text(cli("init", log).stdout + "[win_price]\nepochs = 0.1\n[response]\nepochs = 0.1\n")
    guessed, true = Spec.load(spec), Spec.load(market / "spec.toml")
    for side in ("request", "ad"):  # The log's columns of true prices and rates must not be among them.
        ours, theirs = ({name: feature.type for name, feature in getattr(s, side).items()} for s in (guessed, true))
        assert ours == theirs
    cli("train", log, "--spec", spec, "--out", tmp_path / "m.bidcast")
    assert Predictor.load(tmp_path / "m.bidcast").predict({})["expected_price"] > 0


def test_header_names_the_columns_of_a_file_without_one(cli, tmp_path):
    (tmp_path / "log.tsv").write_text("a\t1\nb\t0\n")
    spec = tomllib.loads(cli("init", tmp_path / "log.tsv", "--header", "site,click").stdout)
    assert (spec["header"], spec["request"]) == (["site", "click"], {"site": "category"})


def test_a_missing_log_is_one_message(cli, tmp_path):
    done = cli("init", tmp_path / "absent.csv", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"bidcast init: {tmp_path / 'absent.csv'}: no such file\n"
