"""The files of a log: which there are, what columns each has, and its cells as they were written."""

import glob
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import duckdb
import pyarrow as pa

from bidcast.errors import BidcastError
from bidcast.logs.engine import cursor, literal
from bidcast.spec import column_key

_PARQUET = {".parquet", ".pq", ".parq"}
_JSON = {".jsonl", ".ndjson", ".json"}
_IN_FOLDERS = {*_PARQUET, *_JSON, ".csv", ".tsv", ".txt", ".log", ".gz", ".zst"}
_TOP_ROWS = 30  # The header is looked for in these.
_LINE_BYTES = 4 << 20
# Left to the sniffer, these would lose data: a row that starts with # as a comment, or the rows above a ragged one.
_DIALECT = (
    f"header = false, skip = 0, comment = '', null_padding = true, parallel = false, max_line_size = {_LINE_BYTES}"
)


class Batch(NamedTuple):
    rows: pa.Array  # each one's number in its file
    cells: dict[str, pa.Array]  # by column key


def find_files(paths: Sequence[Path]) -> list[Path]:
    """The files that some paths, folders and patterns stand for, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        matches = [path] if path.exists() else [Path(match) for match in sorted(glob.glob(str(path), recursive=True))]
        if not matches:
            raise BidcastError(f"{path}: no such file")
        for match in matches:
            files = _in_folder(match) if match.is_dir() else [match]
            if not files:
                raise BidcastError(f"{match}: no CSV, TSV, Parquet or JSON Lines file in this folder")
            for file in files:
                if not file.is_file():
                    raise BidcastError(f"{file}: not a regular file; a log is read more than once, so save it first")
                found.setdefault(file.resolve(), file)
    return list(found.values())


def _in_folder(folder: Path) -> list[Path]:
    """Hidden files, and the `_SUCCESS` and `_temporary` that Spark leaves, are not part of a log."""
    return [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file()
        and (file.suffix.lower() in _IN_FOLDERS or file.name.startswith("part-"))
        and not any(step.startswith((".", "_")) for step in file.relative_to(folder).parts)
    ]


class LogFile(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: dict[str, str] = {}  # each column's name as written, by its key
        self.types: dict[str, pa.DataType] = {}  # where a column is not text
        self.rows: int | None = None  # where the file says
        self._sql: dict[str, str] = {}
        self._repeated: set[str] = set()
        self._location = literal(glob.escape(str(path.absolute())))

    def batches(self, keys: Collection[str], size: int) -> Iterator[Batch]:
        """Those of the columns that the file has. An empty cell is null."""
        keys = [key for key in dict.fromkeys(keys) if key in self._sql]
        if repeated := self._repeated.intersection(keys):
            raise BidcastError(f"{self.path}: more than one column is named {self.names[min(repeated)]!r}")
        if not self.names:
            return
        with self._reading() as connection:
            cells = "".join(f", {self._sql[key]} AS c{index}" for index, key in enumerate(keys))
            for batch in connection.sql(f"SELECT row{cells} FROM {self._source()}").to_arrow_reader(size):
                yield Batch(batch.column(0), dict(zip(keys, batch.columns[1:], strict=True)))

    @abstractmethod
    def _source(self) -> str:
        """The SQL for the file's rows, with their numbers as `row`."""

    def _add(self, name: str, sql: str) -> None:
        if (key := column_key(name)) in self.names:
            self._repeated.add(key)
        elif key:
            self.names[key], self._sql[key] = name.strip(), sql

    def _add_partitions(self) -> None:
        """A folder named `exchange=x1` holds a column that its files leave out."""
        for folder in self.path.parent.parts if self.names else ():
            name, _, value = map(unquote, folder.partition("="))
            if value and column_key(name) not in self.names:
                self._add(name, f"nullif({literal(value)}, '__HIVE_DEFAULT_PARTITION__')")

    @contextmanager
    def _reading(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with cursor() as connection:
                yield connection
        except (duckdb.Error, OSError, UnicodeError) as error:
            raise BidcastError(f"{self.path}: {_cause(str(error))}") from None


class _Parquet(LogFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._reading() as connection:
            table = connection.sql(f"FROM read_parquet({self._location}, hive_partitioning = false)")
            schema, self.rows = table.limit(0).to_arrow_table().schema, table.count("*").fetchall()[0][0]
        self._width = len(schema)
        for index, field in enumerate(schema):
            self._add(field.name, f"nullif(f{index}, '')" if field.type == pa.string() else f"f{index}")
            self.types[column_key(field.name)] = field.type

    def _source(self) -> str:
        fields = ", ".join(f"f{index}" for index in range(self._width))
        table = f"read_parquet({self._location}, hive_partitioning = false) AS file({fields})"
        return f"(SELECT row_number() OVER () AS row, * FROM {table})"


class _JsonLines(LogFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._objects = f"read_json_objects({self._location}, hive_partitioning = false)"
        with self._reading() as connection:  # Of every row, since a writer may leave out `click` where there is none.
            found = connection.sql(f"SELECT DISTINCT unnest(json_keys(json)) FROM {self._objects}").fetchall()
        spellings: dict[str, list[str]] = {}
        for (name,) in found:
            spellings.setdefault(column_key(name), []).append(name)
        self._fields = [name for names in spellings.values() for name in names]
        place = {name: index for index, name in enumerate(self._fields, 1)}
        for names in spellings.values():
            self._add(names[0], f"nullif(coalesce({', '.join(f'fields[{place[name]}]' for name in names)}), '')")

    def _source(self) -> str:
        pointers = ", ".join(literal("/" + name.replace("~", "~0").replace("/", "~1")) for name in self._fields)
        return f"""(
            SELECT row, json_extract_string(json, [{pointers}]) AS fields
            FROM (SELECT row_number() OVER () AS row, json FROM {self._objects})
            WHERE CASE WHEN starts_with(json, '{{') THEN true ELSE error('row ' || row || ': expected an object') END
        )"""


class _Delimited(LogFile):
    def __init__(self, path: Path, header: Sequence[str], expected: Collection[str]) -> None:
        super().__init__(path)
        with self._reading() as connection:
            options = f"{self._location}, {_DIALECT}, all_varchar = true, sample_size = 2048"
            [(delimiter, escape, columns)] = connection.sql(
                f"SELECT Delimiter, Escape, len(Columns) FROM sniff_csv({options}, ignore_errors = true)"
            ).fetchall()
            self._width = max(columns, len(header)) + 1
            fields = ", ".join(f"f{index}: 'VARCHAR'" for index in range(self._width))
            # No cell is null, so that a null is a cell which its row lacks.
            self._table = f"""read_csv(
                {self._location}, {_DIALECT}, auto_detect = false, hive_partitioning = false, columns = {{{fields}}},
                delim = {literal(delimiter)}, quote = '"', escape = {literal(escape if escape == chr(92) else '"')},
                nullstr = {literal(chr(1))}, strict_mode = false
            )"""
            top = connection.sql(f"FROM {self._table} LIMIT {_TOP_ROWS}").fetchall()
        rows = [[cell for cell in row if cell is not None] for row in top]
        self._above = 0 if header or not rows else _header_row(rows, expected) + 1
        self._header = list(header) or (rows[self._above - 1] if rows else [])
        for index, name in enumerate(self._header):
            self._add(name, f"nullif(f{index}, '')")

    def _source(self) -> str:
        named = max(index for index, name in enumerate(self._header, 1) if name.strip())
        blank = " AND ".join(f"coalesce(trim(f{index}), '') = ''" for index in range(self._width))
        again = " AND ".join(
            f"f{index} IS NOT DISTINCT FROM {literal(name)}" for index, name in enumerate(self._header[:named])
        )
        surplus = " OR ".join(f"trim(f{index}) <> ''" for index in range(len(self._header), self._width))
        # The header comes again where files were joined end to end.
        return f"""(
            FROM (SELECT row_number() OVER () AS row, * FROM {self._table})
            WHERE CASE
                WHEN row <= {self._above} OR ({again}) OR ({blank}) THEN false
                WHEN f{named - 1} IS NULL THEN error('row ' || row || ': fewer cells than the header''s {named}')
                WHEN {surplus} THEN error('row ' || row || ': more cells than the header''s {named}')
                ELSE true
            END
        )"""


def open_file(path: Path, header: Sequence[str], expected: Collection[str]) -> LogFile:
    """`header` names the columns of a text file that does not; `expected` column keys help to find its own."""
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    file: LogFile
    if suffixes & _PARQUET:
        file = _Parquet(path)
    else:
        file = _JsonLines(path) if suffixes & _JSON else _Delimited(path, header, expected)
    file._add_partitions()
    return file


def _header_row(rows: list[list[str]], expected: Collection[str]) -> int:
    """The first of the rows that are about as full as any, and of those the one that names the most columns."""
    filled = [[key for cell in row if (key := column_key(cell))] for row in rows]
    fullest = max(map(len, filled))
    merit = [(2 * len(keys) > fullest, len(set(keys).intersection(expected))) for keys in filled]
    return merit.index(max(merit))


def _cause(message: str) -> str:
    """DuckDB's message without its advice, which is on options that a user cannot set, or the line that it quotes."""
    if "not utf-8 encoded" in message or "'utf-8' codec" in message:
        return "not UTF-8 text; save it as UTF-8"
    message = re.sub(r"^[\w ]*Error: |Original Line:.*", "", message)
    return " ".join(re.split(r"Possible (?:fixes|Solution)|The search space|Try |LINE \d", message)[0].split())[:300]
