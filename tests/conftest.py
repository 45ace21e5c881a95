import subprocess
import sys

import pytest

from bidcast.logs.simulator import write_market
from bidcast.spec import Spec
from bidcast.training.pipeline import train


@pytest.fixture(scope="session")
def cli():
    def run(*arguments, check=True, **options):
        done = subprocess.run(
            [sys.executable, "-m", "bidcast_cli", *map(str, arguments)], capture_output=True, text=True, **options
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    """The folder that `bidcast simulate --rows 20000 --seed 0` writes."""
    folder = tmp_path_factory.mktemp("market")
    write_market(folder, 20_000, 0)
    return folder


@pytest.fixture(scope="session")
def bundle(market):
    """Trained on the market with default settings."""
    train([market / "train.parquet"], Spec.load(market / "spec.toml"), market / "default.bidcast")
    return market / "default.bidcast"


@pytest.fixture(scope="session")
def other_bundle(market):
    """The same spec, hardly trained, and so clearly worse."""
    brief = {"epochs": 0.05, "members": 1}
    spec = Spec.model_validate(Spec.load(market / "spec.toml").model_dump() | {"win_price": brief, "response": brief})
    train([market / "train.parquet"], spec, market / "other.bidcast")
    return market / "other.bidcast"


@pytest.fixture(scope="session")
def same():
    """Whether two replies agree, their numbers to 1e-4."""

    def agree(got, expected):
        if isinstance(expected, dict):
            return got.keys() == expected.keys() and all(agree(got[key], expected[key]) for key in expected)
        if isinstance(expected, list):
            return len(got) == len(expected) and all(map(agree, got, expected))
        return got == (pytest.approx(expected, rel=1e-4, abs=1e-9) if isinstance(expected, float) else expected)

    return agree
