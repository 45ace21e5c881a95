"""DuckDB, set up to stream local files in bounded memory."""

from functools import cache

import duckdb
import pyarrow as pa


def cursor() -> duckdb.DuckDBPyConnection:
    """A connection of its own, since a new query ends the one that a connection is streaming."""
    connection = _database().cursor()
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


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
            "memory_limit": "2GB",
            "temp_directory": "",  # No query here sorts or joins, so nothing spills and no scratch file is left.
            "threads": 1,
        }
    )
