from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from bidcast import Predictor
from bidcast.bundle import Bundle
from bidcast.features import Encoder
from bidcast.spec import Spec
from bidcast.training.pipeline import train
from bidcast.training.weights import Earlier


@pytest.fixture
def rng():
    return np.random.default_rng(100)  # Not 0, whose draws are also those that training samples rows with.


@pytest.fixture(scope="session")
def in_torch():
    """A Predictor that runs a bundle's torch networks in place of its graph."""

    def load(path):
        bundle = Bundle.read(path)
        earlier, manifest = Earlier(bundle), bundle.manifest
        networks = earlier.networks(Encoder(manifest.columns, earlier.known, manifest.spec.zone))
        with patch("bidcast.predictor.Graph", return_value=networks):
            return Predictor(bundle)

    return load


@pytest.fixture(scope="session")
def learn(tmp_path_factory, in_torch):
    """Train on a log, given as a file or as columns, and return a Predictor with the bundle's `path`.

    Exporting takes most of a small run's time, so unless `exported` it is skipped and torch answers.
    """

    def run(log, spec=None, exported=False, out=None, **options):
        folder = tmp_path_factory.mktemp("training")
        out = out or folder / "model.bidcast"
        if isinstance(log, dict):
            rows = max(len(column) for column in log.values() if isinstance(column, list | np.ndarray))
            columns = {
                name: pa.array(column if isinstance(column, list | np.ndarray) else [column] * rows, from_pandas=True)
                for name, column in log.items()
            }
            parquet.write_table(pa.table(columns), log := folder / "log.parquet")
        with nullcontext() if exported else patch("bidcast.training.pipeline.export", return_value=b""):
            train([log], Spec.model_validate(spec or {}), out, **options)
        predictor = Predictor.load(out) if exported else in_torch(out)
        predictor.path = out
        return predictor

    return run


@pytest.fixture(scope="session")
def second_price():
    """The columns that a bidder logs at second price."""

    def log(price, bid):
        won = price <= bid
        return {"auction": "second", "bid": bid, "won": won, "price": np.where(won, price, np.nan)}

    return log


@pytest.fixture(scope="session")
def curve():
    def ask(predictor, bids, **request):
        return predictor.predict(request | {"bids": list(map(float, bids))})["curve"]["win_probability"]

    return ask


@pytest.fixture(scope="session")
def rate():
    def ask(predictor, task="click", **features):
        return predictor.predict({"time": 0, "features": features})["candidates"][0][f"p_{task}"]

    return ask
