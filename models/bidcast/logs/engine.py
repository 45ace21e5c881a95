"""DuckDB, set up to stream local files in bounded memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import duckdb
import pyarrow as pa


@contextmanager
def cursor() -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection of its own, since a new query ends the one that a connection is streaming."""
    try:
        with _database().cursor() as connection:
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
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            "memory_limit": "1GB",
            "temp_directory": "",  # No query here sorts or joins, so none spills or leaves a scratch file.
            "threads": 1,
        }
    )
