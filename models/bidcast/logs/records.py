"""Parquet and JSON Lines, whose files name each value's column."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from bidcast.logs.engine import cursor, literal
from bidcast.logs.file import LogFile
from bidcast.spec import column_key


class ParquetFile(LogFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._table = f"read_parquet({self._location}, hive_partitioning = false)"
        with self._explained(), cursor() as connection:
            table = connection.sql(f"FROM {self._table}")
            self._schema, self.rows = table.limit(0).to_arrow_table().schema, table.count("*").fetchall()[0][0]
        self._name_columns(self._schema.names)
        self.types = {column_key(field.name): field.type for field in self._schema}

    def _read(self, places: list[int], size: int) -> Iterator[list[pa.Array]]:
        cells = [f"nullif(#{at + 1}, '')" if self._schema[at].type == pa.string() else f"#{at + 1}" for at in places]
        return _stream(["row_number() OVER ()", *cells], self._table, size)


class JsonFile(LogFile):
    def __init__(self, path: Path, first_rows: int | None) -> None:
        """The columns are the keys of the `first_rows`, or of all: a writer may leave `click` out where it is 0."""
        super().__init__(path)
        self._objects = f"read_json_objects({self._location}, hive_partitioning = false)"
        with self._explained(), cursor() as connection:
            rows = f"(FROM {self._objects} LIMIT {first_rows or 'ALL'})"
            found = connection.sql(f"SELECT DISTINCT unnest(json_keys(json)) FROM {rows}").fetchall()
        spellings: dict[str, list[str]] = {}
        for (name,) in found:
            spellings.setdefault(column_key(name), []).append(name)
        self._spellings = list(spellings.values())
        self._name_columns([names[0] for names in self._spellings])

    def _read(self, places: list[int], size: int) -> Iterator[list[pa.Array]]:
        names = [name for at in places for name in self._spellings[at]]
        pointers = ", ".join(literal("/" + name.replace("~", "~0").replace("/", "~1")) for name in names)
        source = f"""(
            SELECT row, json_extract_string(json, [{pointers}]::VARCHAR[]) AS fields
            FROM (SELECT row_number() OVER () AS row, json FROM {self._objects})
            WHERE CASE WHEN starts_with(json, '{{') THEN true ELSE error('row ' || row || ': expected an object') END
        )"""
        fields = {name: f"fields[{number}]" for number, name in enumerate(names, 1)}
        cells = [f"nullif(coalesce({', '.join(map(fields.__getitem__, self._spellings[at]))}), '')" for at in places]
        return _stream(["row", *cells], source, size)


def _stream(columns: list[str], source: str, size: int) -> Iterator[list[pa.Array]]:
    named = ", ".join(f"{column} AS c{index}" for index, column in enumerate(columns))
    with cursor() as connection:
        for batch in connection.sql(f"SELECT {named} FROM {source}").to_arrow_reader(size):
            yield batch.columns
