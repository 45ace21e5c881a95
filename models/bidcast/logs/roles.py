"""Guessing which of a log's columns are the standard ones, and the settings that reading them takes."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bidcast.features import Floats
from bidcast.logs import cells, names
from bidcast.logs.sample import Sample
from bidcast.logs.times import Clock
from bidcast.spec import Auction, StandardColumn, column_key

_GLANCE = 20  # A role goes by the first values, so that `train` reports a bad cell further down.
_COMPACT_TIMES = {8: ["%Y%m%d", "%y%m%d%H"], 10: ["%Y%m%d%H"], 12: ["%Y%m%d%H%M"], 14: ["%Y%m%d%H%M%S"]}
_COMPACT_TIMES[17] = ["%Y%m%d%H%M%S%g"]
_YEARS = (946e6, 4102e6)  # 2000 to 2100


class Roles:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self.time_format: str | None = None
        self.time_fault: str | None = None
        self.columns: dict[StandardColumn, str] = {}
        for role, usual in names.USUAL.items():
            self._assign(role, usual)
        if not self.columns.keys() & {"click", "install", "won", "price"}:
            self._assign("click", names.LABELS + [names.compact(name) for name in sample.header[:1]])

    @property
    def disowned(self) -> list[StandardColumn]:
        """The standard names that columns of the log have while holding something else."""
        keys = {column_key(name) for name in self._sample.columns}
        return [role for role in names.USUAL if role in keys and role not in self.columns]

    def values(self, role: StandardColumn) -> Floats:
        """A standard column as numbers; all NaN where there is none, or it has a bad cell."""
        if role in self.columns:
            with suppress(cells.CellError):
                read = self._reader(role)(self._sample.columns[self.columns[role]])
                return np.asarray(read.cast(pa.float64()).to_numpy(zero_copy_only=False))
        return np.full(len(next(iter(self._sample.columns.values()))), np.nan)

    def auction(self) -> tuple[Auction, str] | None:
        """The type for rows and requests that do not say, and the grounds for it."""
        types, bid, price = self.values("auction"), self.values("bid"), self.values("price")
        if (both := np.isnan(types) & (bid > 0) & (price > 0) & (self.values("won") != 0)).any():
            if np.isclose(price[both], bid[both], rtol=0.01).mean() > 0.9:
                return "first", "winners paid what they bid"
            return "second", "winners paid less than they bid"
        if not np.isnan(types).all():
            return "first" if (types == 1).sum() >= (types == 2).sum() else "second", "the log's commonest type"
        if "price" in self.columns:
            return "second", 'CHECK: a guess; if these prices are your own bids, write "first"'
        if self.columns.keys() & {"bid", "min_to_win"}:
            return "first", 'CHECK: a guess; the other type is "second"'
        return None

    def _assign(self, role: StandardColumn, usual: list[str]) -> None:
        if role == "imp" and "request" not in self.columns and "imp" not in map(column_key, self._sample.columns):
            return
        free = [name for name in self._sample.columns if name not in self.columns.values()]
        free.sort(key=lambda name: column_key(name) != role)
        for name in [name for wanted in usual for name in free if names.compact(name) == wanted]:
            if self._fits(role, name):
                self.columns[role] = name
                return

    def _fits(self, role: StandardColumn, name: str) -> bool:
        column, exact = self._sample.columns[name].drop_null(), column_key(name) == role
        if not len(column):
            return exact
        if role == "time":
            of_outcome = names.OUTCOME.search(names.words(name)) and "click" in self.columns
            return not of_outcome and self._reads_as_time(column, exact)
        if role in ("request", "imp"):
            return role == "imp" or pc.match_substring(column[:_GLANCE], '"imp"').true_count > 0
        if role == "auction":  # A column of this name may hold the auction's id.
            return _reads(cells.auctions, column[:_GLANCE])
        return exact or _reads(self._reader(role), column[:_GLANCE])

    def _reader(self, role: StandardColumn) -> Callable[[pa.Array], pa.Array]:
        if role in ("won", "click", "install"):
            return cells.flags
        return cells.auctions if role == "auction" else partial(as_numbers, currency="USD")

    def _reads_as_time(self, column: pa.Array, exact: bool) -> bool:
        first = column[0].as_py().strip()
        for pattern in _COMPACT_TIMES.get(len(first), []) if first.isdecimal() else []:
            with suppress(cells.CellError):
                span = pc.min_max(Clock("UTC", pattern).seconds(column)).as_py()
                if _YEARS[0] < span["min"] <= span["max"] < _YEARS[1]:
                    self.time_format = pattern
                    return True
        try:
            Clock("UTC", None).seconds(column)
        except cells.CellError as error:
            if "ambiguous" in str(error) or error.index > 0 or (exact and len(first) > 8):
                self.time_fault = f"{column[error.index].as_py()[:40]!r}: {error}"
            return self.time_fault is not None
        return True


def as_numbers(column: pa.Array, currency: str | None = None) -> pa.Array:
    """A column that leaves its decimal mark in doubt is still one of numbers; `train` asks which is meant."""
    return cells.numbers(column, cells.decimal_mark([column]) or ".", currency)


def _reads(read: Callable[[pa.Array], pa.Array], column: pa.Array) -> bool:
    try:
        read(column)
    except cells.CellError:
        return False
    return True
