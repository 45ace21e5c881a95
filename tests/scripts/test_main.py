import subprocess
import sys

import pytest

from bidcast_cli.main import COMMANDS, main

# A module set to None in sys.modules fails to import, as if it were not installed.
PLAIN_INSTALL = """
import sys
sys.modules.update(dict.fromkeys("torch duckdb pyarrow onnx onnxscript matplotlib jinja2 tqdm".split()))
"""
COMMAND = PLAIN_INSTALL + "from bidcast_cli.main import main; sys.exit(main())"


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


def test_help_lists_every_command_without_the_train_extra():
    done = python(COMMAND, "--help")
    assert done.returncode == 0
    assert all(command in done.stdout for command in COMMANDS)


def test_training_without_the_extra_says_what_to_install(market, tmp_path):
    done = python(COMMAND, "train", market / "train.parquet", "--spec", market / "spec.toml", "--out", tmp_path / "out")
    assert done.returncode == 1
    (message,) = done.stderr.splitlines()
    assert "[train]" in message
    assert not list(tmp_path.iterdir())


def test_a_bundle_answers_without_the_train_extra(bundle):
    done = python(PLAIN_INSTALL + "import bidcast; print(bidcast.Predictor.load(sys.argv[1]).predict({}))", bundle)
    assert "expected_price" in done.stdout, done.stderr


@pytest.mark.parametrize("arguments", [[], ["trian"], ["train", "log.csv"], ["train", "log", "--out=o", "--only=ads"]])
def test_a_wrong_command_line_gets_the_usage(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "usage: bidcast" in capsys.readouterr().err
