from dataclasses import replace

import pyarrow as pa
import pytest
from pyarrow import parquet

from bidcast import Predictor
from bidcast.bundle import Bundle


@pytest.fixture(scope="session")
def predictor(bundle):
    return Predictor.load(bundle)


@pytest.fixture(scope="session")
def log(market):
    return parquet.read_table(market / "test.parquet")


@pytest.fixture
def saved(tmp_path):
    """Writes a table, with some columns replaced or added, and returns it as a list of logs."""

    def save(table, name="log.parquet", **columns):
        parquet.write_table(pa.table({key: table[key] for key in table.column_names} | columns), tmp_path / name)
        return [tmp_path / name]

    return save


@pytest.fixture(scope="session")
def altered(bundle):
    """The bundle's Predictor, with some fields of its manifest or spec replaced."""
    whole = Bundle.read(bundle)

    def alter(spec=None, **fields):
        fields["spec"] = whole.manifest.spec.model_copy(update=spec)
        return Predictor(replace(whole, manifest=whole.manifest.model_copy(update=fields)))

    return alter
