"""The files of a log: which there are, what columns each has, and its cells as they were written."""

import glob
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import duckdb
import pyarrow as pa

from bidcast.errors import BidcastError
from bidcast.logs.engine import cursor, literal
from bidcast.logs.header import LINE_BYTES, find_header, letters
from bidcast.spec import column_key

_PARQUET = {".parquet", ".pq", ".parq"}
_JSON = {".jsonl", ".ndjson", ".json"}
_IN_FOLDERS = {*_PARQUET, *_JSON, ".csv", ".tsv", ".txt", ".log", ".gz", ".zst"}
_COMPRESSION = {".gz": "gzip", ".zst": "zstd"}
_TOP_LINES = 50  # The header is looked for in these.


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
        self.header: list[str] = []  # of a text file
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

    def answer_to(self, keys: Collection[str]) -> None:
        """Where no column has the very name of a key, let one that has its letters stand for it."""
        spare = {letters(key): key for key in self.names if key not in keys}
        for key in keys:
            if key and key not in self.names and (own := spare.pop(letters(key), None)):
                self.names[key], self._sql[key] = self.names.pop(own), self._sql.pop(own)
                self.types[key] = self.types.get(own, pa.string())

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
    def __init__(self, path: Path, first_rows: int | None) -> None:
        super().__init__(path)
        self._objects = f"read_json_objects({self._location}, hive_partitioning = false)"
        with self._reading() as connection:  # Of every row, since a writer may leave out `click` where there is none.
            rows = f"(FROM {self._objects} LIMIT {first_rows or 'ALL'})"
            found = connection.sql(f"SELECT DISTINCT unnest(json_keys(json)) FROM {rows}").fetchall()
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
            with pa.input_stream(str(path.absolute()), _COMPRESSION.get(path.suffix.lower())) as stream:
                text = io.TextIOWrapper(stream, "utf-8-sig", newline="")
                lines = list(islice(iter(lambda: text.readline(LINE_BYTES), ""), _TOP_LINES))
            if not "".join(lines).strip():
                return
            found = find_header(lines, expected)
            self._options = f"""{self._location}, delim = {literal(found.delimiter)}, quote = '"', header = false,
                null_padding = true, parallel = false, max_line_size = {LINE_BYTES}"""
            self._escape = '"'
            if any('\\"' in line for line in lines):  # Spark writes a quote in a cell this way, and so does JSON.
                sniffed = connection.sql(f"SELECT Escape FROM sniff_csv({self._options}, ignore_errors = true)")
                self._escape = "\\" if sniffed.fetchall() == [("\\",)] else '"'
        # Strict reading finds a quote that is never closed, but allows only one kind of line end.
        self._strict = len({line.endswith("\r\n") for line in lines if line.endswith("\n")}) < 2
        self._above, self._empty_lines = (0, 0) if header else (found.place, found.empty_lines)
        self.header = list(header) or found.names
        for index, name in enumerate(self.header):
            self._add(name, f"nullif(f{index}, '')")

    def _source(self) -> str:
        fields = [f"f{index}" for index in range(len(self.header) + 1)]  # One more, for a delimiter that ends a row.
        width = max(number for number, name in enumerate(self.header, 1) if name.strip())
        # No written cell is null, so that a null is a cell which its row lacks.
        table = f"""read_csv(
            {self._options}, auto_detect = false, hive_partitioning = false, nullstr = chr(1),
            columns = {dict.fromkeys(fields, "VARCHAR")}, escape = '{self._escape}', strict_mode = {self._strict}
        )"""
        blank = " AND ".join(f"coalesce(trim({field}), '') = ''" for field in fields)
        # The header comes again where files were joined end to end, each perhaps with its byte-order mark.
        again = " AND ".join(
            f"{field} IN ({literal(name)}, chr(65279) || {literal(name)})"
            for field, name in zip(fields, self.header[:width], strict=False)
        )
        return f"""(
            FROM (SELECT row_number() OVER () + {self._empty_lines} AS row, * FROM {table})
            WHERE CASE
                WHEN row <= {self._above + self._empty_lines} OR ({again}) OR ({blank}) THEN false
                WHEN {fields[width - 1]} IS NULL THEN error('row ' || row || ': fewer cells than the header has')
                WHEN trim({fields[-1]}) <> '' THEN error('row ' || row || ': more cells than the header has')
                ELSE true
            END
        )"""


def open_file(path: Path, header: Sequence[str], expected: Collection[str], first_rows: int | None = None) -> LogFile:
    """`header` names the columns of a text file that does not; `expected` column keys help to find its own.

    With `first_rows`, a JSON key that first comes after that many rows is not a column.
    """
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    file: LogFile
    if suffixes & {".xlsx", ".xls", ".zip", ".bz2", ".xz", ".avro", ".orc"}:
        raise BidcastError(f"{path}: expected CSV, TSV, Parquet or JSON Lines; unpack or convert it first")
    if suffixes & _PARQUET:
        file = _Parquet(path)
    else:
        file = _JsonLines(path, first_rows) if suffixes & _JSON else _Delimited(path, header, expected)
    file._add_partitions()
    return file


def _cause(message: str) -> str:
    """DuckDB's message without its advice, which is on options that a user cannot set, or the line that it quotes."""
    if "not utf-8 encoded" in message or "'utf-8' codec" in message:
        return "not UTF-8 text; save it as UTF-8"
    if "reached an invalid state" in message:
        return "a quote is out of place, or the line ends change between LF and CRLF part of the way through"
    if "Expected Number of Columns" in message:
        return f"row {re.findall(r'[0-9]+', message)[0]}: more cells than the header has"
    message = re.sub(r"^[\w ]*Error: |(?s:Original Line:.*?)(?=Value with|Maximum line|$)", "", message)
    return " ".join(re.split(r"Possible (?:fixes|Solution)|The search space|Try |LINE \d", message)[0].split())[:300]
