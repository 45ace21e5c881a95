"""One file of a log, whatever its format: what columns it has, and its cells as they were written."""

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
from bidcast.logs.engine import literal
from bidcast.spec import column_key


class Batch(NamedTuple):
    rows: pa.Array  # each one's number in its file
    cells: dict[str, pa.Array]  # by column key


def letters(name: str) -> str:
    """What `Min To Win`, `minToWin` and `min_to_win` have in common."""
    return re.sub(r'[\s"_-]', "", column_key(name))


class LogFile(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: dict[str, str] = {}  # each column's name as written, by its key
        self.types: dict[str, pa.DataType] = {}  # where a column may be other than text
        self.rows: int | None = None  # where the file says
        self.header: list[str] = []  # of a text file
        self._places: dict[str, int] = {}
        self._constants: dict[str, str | None] = {}
        self._repeated: set[str] = set()
        self._location = literal(glob.escape(str(path.absolute())))  # for SQL

    def batches(self, keys: Collection[str], size: int) -> Iterator[Batch]:
        """Those of the columns that the file has. An empty cell is null."""
        if repeated := self._repeated.intersection(keys):
            raise BidcastError(f"{self.path}: more than one column is named {self.names[min(repeated)]!r}")
        stored = [key for key in dict.fromkeys(keys) if key in self._places]
        constants = {key: pa.scalar(value, pa.string()) for key, value in self._constants.items() if key in keys}
        with self._explained():
            for rows, *columns in self._read([self._places[key] for key in stored], size):
                repeats = {key: pa.repeat(value, len(rows)) for key, value in constants.items()}
                yield Batch(rows, dict(zip(stored, columns, strict=True)) | repeats)

    def answer_to(self, keys: Collection[str]) -> None:
        """Where no column has the very name of a key, let one that has its letters stand for it."""
        spare = {letters(key): key for key in self._places if key not in keys}
        for key in keys:
            if key and key not in self.names and (own := spare.pop(letters(key), None)):
                self.names[key], self._places[key] = self.names.pop(own), self._places.pop(own)
                self.types[key] = self.types.get(own, pa.string())

    @abstractmethod
    def _read(self, places: list[int], size: int) -> Iterator[list[pa.Array]]:
        """Up to `size` rows at a time: their numbers, and then the columns at `places`."""

    def _name_columns(self, names: Sequence[str]) -> None:
        for place, name in enumerate(names):
            if (key := column_key(name)) in self.names:
                self._repeated.add(key)
            elif key:
                self.names[key], self._places[key] = name.strip(), place
        # A folder named `exchange=x1` holds a column that its files leave out.
        for folder in self.path.parent.parts if self.names else ():
            name, _, value = map(unquote, folder.partition("="))
            if value and (key := column_key(name)) and key not in self._places:
                self.names[key], self._constants[key] = name, None if value == "__HIVE_DEFAULT_PARTITION__" else value

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """A library's error, without its advice on options that a user cannot set."""
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
            cause = re.split(r"Possible |Try |LINE \d", re.sub(r"^[\w ]*Error: ", "", str(error)))[0]
            if isinstance(error, UnicodeError) or "invalid UTF8" in cause:
                cause = "not UTF-8 text; save it as UTF-8"
            elif "straddl" in cause:
                cause = "a row is too long, or a quote is never closed"
            raise BidcastError(f"{self.path}: {' '.join(cause.split())[:300]}") from None
