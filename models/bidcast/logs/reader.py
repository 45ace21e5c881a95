"""Reading a log as a stream of checked chunks, which have one schema whatever the files hold."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from bidcast import limits
from bidcast.errors import BidcastError
from bidcast.logs import cells
from bidcast.logs.file import Batch, LogFile
from bidcast.logs.files import find_files, open_file
from bidcast.logs.requests import Flattener
from bidcast.logs.times import Clock
from bidcast.spec import Outcome, Spec, StandardColumn, column_key

CHUNK_ROWS = 100_000
REQUEST_ROWS = 10_000  # A raw request is some kilobytes.

_NUMBERS = ("floor", "bid", "price", "min_to_win", "loss_code", "weight")


def read_log(
    paths: Sequence[Path],
    spec: Spec,
    *,
    keep: Sequence[str] = (),
    outcomes: bool = True,
    ads: bool = True,
    label: str = "reading",
) -> Iterator[pa.Table]:
    """The rows of files, folders and patterns, in order. A cell is null where it, or its column, is absent.

    time               float64  epoch seconds
    auction            int8     1 for first price, 2 for second
    floor              float64  never null: 0 for none
    bid, price, min_to_win      float64; these, down to `weight`, only with `outcomes`
    loss_code          int64
    won                bool     never null
    click, install     bool     null where there is no label, as for an ad that was not shown
    weight             float64  never null
    feature.NAME       float64 for a number, list<string> for tags, else the text as it was written
    keep.NAME          as in the log

    The ad's features may be absent where `ads` is false, or the log's outcomes hold no click or install.
    """
    log = _Log(paths, spec, keep, outcomes, ads)
    sizes = [file.rows for file in log.files if file.rows is not None]
    total = sum(sizes) if len(sizes) == len(log.files) else None
    with tqdm(desc=label, total=total, unit=" rows", unit_scale=True, disable=None, leave=False) as progress:
        for file in log.files:
            reader = _FileReader(log, file)
            size = REQUEST_ROWS if log.keys["request"] in file.names else CHUNK_ROWS
            for batch in file.batches(log.keys.values(), size):
                yield reader.chunk(batch)
                progress.update(len(batch.rows))
        if not log.rows_read:
            raise BidcastError(f"{log.name}: no rows")


class _Log:
    """What holds for all the files: which column has which role, and what an empty flag means."""

    def __init__(self, paths: Sequence[Path], spec: Spec, keep: Sequence[str], outcomes: bool, ads: bool) -> None:
        self.spec, self.outcomes, self.rows_read = spec, outcomes, 0
        standard = [role for role in get_args(StandardColumn) if outcomes or role not in get_args(Outcome)]
        self.names: dict[str, str] = {role: spec.column(role) for role in standard}
        self.names |= {f"feature.{name}": name for name in spec.features} | {f"keep.{name}": name for name in keep}
        self.keys = {role: column_key(name) for role, name in self.names.items()}
        found = find_files(paths)
        self.name = str(found[0]) + (f" and {len(found) - 1} more" if len(found) > 1 else "")
        self.files = [file for path in found if (file := open_file(path, spec.header, self.keys.values())).names]
        if not self.files:
            raise BidcastError(f"{self.name}: no rows")
        for file in self.files:
            file.answer_to(self.keys.values())
        self._check_columns(ads)
        self.flattener = Flattener(spec)
        self.kept_types = {f"keep.{name}": self._shared_type(column_key(name)) for name in keep}
        self.marks_only_yes = cache(self._marks_only_yes)

    def _check_columns(self, ads: bool) -> None:
        spec, present = self.spec, {key: name for file in self.files for key, name in file.names.items()}
        needed = [role for role in self.keys if "." in role or (role in spec.columns and self.keys[role])]
        if self.keys["request"] in present:
            in_request = {f"feature.{name}" for name, feature in spec.features.items() if feature.openrtb}
            needed = [role for role in needed if role not in in_request]
        if not ads or (self.outcomes and present.keys().isdisjoint([self.keys["click"], self.keys["install"]])):
            needed = [role for role in needed if role not in {f"feature.{name}" for name in spec.ad}]
        for role in needed:
            if (key := self.keys[role]) not in present:
                close = difflib.get_close_matches(key, present.keys() - self.keys.values(), 1)
                hint = f"did you mean {present[close[0]]!r}?" if close else f"it has {_listed(present)}"
                raise BidcastError(f"{self.name}: no column {self.names[role]!r}; {hint}")
        for file in self.files:
            if file.names.keys().isdisjoint(self.keys.values()):
                raise BidcastError(f"{file.path}: none of the spec's columns; it has {_listed(file.names)}")

    def _shared_type(self, key: str) -> pa.DataType:
        types = {file.types.get(key, pa.string()) for file in self.files if key in file.names}
        return types.pop() if len(types) == 1 else pa.string()

    def _marks_only_yes(self, role: str) -> bool:
        """Whether a flag is always 1 or empty, as a join with a log of wins or clicks leaves it. Empty is then no."""
        key, any_yes = self.keys[role], False
        for file in self.files:
            for batch in file.batches([key], REQUEST_ROWS) if key in file.names else ():
                flags = _read(file, batch, key, cells.flags)
                if flags.false_count:
                    return False
                any_yes |= flags.true_count > 0
        return any_yes


class _FileReader:
    def __init__(self, log: _Log, file: LogFile) -> None:
        self._log, self._file, self._spec = log, file, log.spec
        self._clock = Clock(log.spec.timezone, log.spec.time_format)
        self._decimal = log.spec.decimal if file.header else None  # JSON and Parquet write numbers one way.
        self._mark: str | None = self._decimal
        numeric = [f"feature.{name}" for name, feature in log.spec.features.items() if feature.type == "number"]
        self._numeric = {log.keys[role] for role in (*_NUMBERS, *numeric) if role in log.keys} & file.names.keys()

    def chunk(self, batch: Batch) -> pa.Table:
        log, spec = self._log, self._spec
        log.rows_read += len(batch.rows)
        self._mark = cells.decimal_mark([batch.cells[key] for key in self._numeric], self._mark) or self._decimal
        read = partial(self._column, batch)
        columns = {
            "time": read("time", self._clock.seconds, pa.float64()),
            "auction": read("auction", cells.auctions, pa.int8()),
            "floor": read("floor", self._prices, pa.float64()),
        }
        if log.outcomes:
            columns |= self._outcomes(batch)
        readers = {"number": (self._numbers, pa.float64()), "tags": (cells.tags, cells.TAGS)}
        for name, feature in spec.features.items():
            role = f"feature.{name}"
            columns[role] = read(role, *readers.get(feature.type, (cells.categories, pa.string())))
        if log.keys["request"] in batch.cells:
            flatten = partial(log.flattener.flatten, imps=read("imp", cells.text, pa.string()), floors=columns["floor"])
            flat = _read(self._file, batch, log.keys["request"], lambda raw: flatten(cells.text(raw)), quote=False)
            columns |= {role: pc.coalesce(columns[role], column) for role, column in flat.items()}
        columns["floor"] = columns["floor"].fill_null(0.0)
        for role, kind in log.kept_types.items():
            columns[role] = read(role, cells.text if kind == pa.string() else lambda kept: kept, kind)
        return pa.table(columns)

    def _outcomes(self, batch: Batch) -> dict[str, pa.Array]:
        read = partial(self._column, batch)
        columns = {role: read(role, self._prices, pa.float64()) for role in ("bid", "price", "min_to_win")}
        columns["loss_code"] = read("loss_code", self._codes, pa.int64())
        labels = {role: read(role, cells.flags, pa.bool_()) for role in ("click", "install")}
        by_code = pc.equal(columns["loss_code"], 0)
        shown = pc.or_kleene(pc.greater(columns["price"], 0), pc.or_kleene(*labels.values()))
        implied = pc.coalesce(by_code, pc.if_else(shown, True, None))
        won = pc.coalesce(read("won", partial(self._wins, implied), pa.bool_()), by_code, True)
        for role, label in labels.items():
            gaps = self._log.keys[role] in batch.cells and pc.and_(won, pc.is_null(label)).true_count
            filled = label.fill_null(False) if gaps and self._log.marks_only_yes(role) else label
            labels[role] = pc.if_else(won, filled, None)
        return columns | {"won": won} | labels | {"weight": read("weight", self._weights, pa.float64()).fill_null(1.0)}

    def _column(self, batch: Batch, role: str, read: Callable[[pa.Array], pa.Array], kind: pa.DataType) -> pa.Array:
        key = self._log.keys[role]
        return _read(self._file, batch, key, read) if key in batch.cells else pa.nulls(len(batch.rows), kind)

    def _wins(self, implied: pa.Array, column: pa.Array) -> pa.Array:
        won = pc.coalesce(cells.flags(column), implied)
        if won.null_count and self._log.marks_only_yes("won"):
            return won.fill_null(False)
        cells.require(pc.is_valid(won), "expected 1 or 0, since the row has no loss code, price or click to tell by")
        return won

    def _numbers(self, column: pa.Array) -> pa.Array:
        return cells.numbers(column, self._mark)

    def _prices(self, column: pa.Array) -> pa.Array:
        prices = cells.numbers(column, self._mark, self._spec.currency)
        inside = pc.and_(pc.greater_equal(prices, 0), pc.less_equal(prices, limits.PRICE))
        cells.require(inside, f"expected a price from 0 to {limits.PRICE:g}")
        return prices

    def _codes(self, column: pa.Array) -> pa.Array:
        codes = cells.numbers(column, self._mark, self._spec.currency)
        whole = pc.and_(pc.equal(codes, pc.floor(codes)), pc.less(pc.abs(codes), 1e15))
        cells.require(whole, "expected an OpenRTB loss code, such as 102")
        return codes.cast(pa.int64())

    def _weights(self, column: pa.Array) -> pa.Array:
        weights = self._numbers(column)
        inside = pc.and_(pc.greater(weights, 0), pc.less_equal(weights, 1e12))
        cells.require(inside, "expected a weight above 0, and at most 1e+12")
        return weights


def _read(file: LogFile, batch: Batch, key: str, read: Callable[[pa.Array], Any], quote: bool = True) -> Any:
    """Read one column, and say where a bad cell is. A request is not quoted, since it holds personal data."""
    try:
        return read(batch.cells[key])
    except cells.CellError as error:
        value = cells.text(batch.cells[key].slice(error.index, 1))[0].as_py() or ""
        shown = f"{value[:60] + '…' * (len(value) > 60)!r}: " if quote else ""
        where = f"{file.path}, row {batch.rows[error.index]}, column {file.names[key]!r}"
        raise BidcastError(f"{where}: {shown}{error}") from None


def _listed(names: dict[str, str]) -> str:
    return ", ".join(repr(name[:40]) for name in list(names.values())[:40]) + ", …" * (len(names) > 40)
