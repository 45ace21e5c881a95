import gzip

import pyarrow as pa
import pytest

from bidcast.logs.reader import read_log
from bidcast.spec import Spec


@pytest.fixture
def write(tmp_path):
    """Save text, or bytes, under a name. Text in a .gz file is gzipped."""

    def save(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = gzip.compress(content.encode()) if name.endswith(".gz") else content.encode()
        path.write_bytes(content)
        return path

    return save


@pytest.fixture
def read(write):
    """A whole log as a dict of lists. The log is a list of paths, or one file's content."""

    def columns(log, name="log.csv", keep=(), outcomes=True, **spec):
        paths = log if isinstance(log, list) else [write(log, name)]
        return pa.concat_tables(read_log(paths, Spec.model_validate(spec), keep=keep, outcomes=outcomes)).to_pydict()

    return columns
