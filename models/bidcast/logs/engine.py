"""DuckDB, set up to stream local files in bounded memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import duckdb
import pyarrow as pa

_LOCAL = dict.fromkeys(
    ("autoinstall_known_extensions", "autoload_known_extensions", "enable_external_file_cache"), False
)


@contextmanager
def cursor(spill: Path | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection of its own, since a new query ends the one that a connection is streaming.

    An aggregate that may outgrow memory needs a `spill` folder.
    """
    try:
        with _spilling(spill) if spill else _database().cursor() as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield connection
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # What DuckDB makes of Ctrl-C.
            raise KeyboardInterrupt from None
        raise


def compute(expression: str, column: pa.Array, zone: str = "UTC") -> pa.Array:
    """An SQL expression in `cell`, for each cell of `column`."""
    with cursor() as connection:
        connection.execute(f"SET TimeZone = {literal(zone)}")
        result = connection.from_arrow(pa.table({"cell": column})).select(expression).to_arrow_table()
    return result.column(0).combine_chunks()


def literal(text: str) -> str:
    """`text` as a string in SQL."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={**_LOCAL, "memory_limit": "1GB", "temp_directory": "", "threads": 1})


def _spilling(folder: Path) -> duckdb.DuckDBPyConnection:
    # One thread, so that sums of floats, and with them the trained model, are the same in every run.
    return duckdb.connect(config={**_LOCAL, "memory_limit": "400MB", "temp_directory": str(folder), "threads": 1})
