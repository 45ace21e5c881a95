"""From raw values to the arrays that the networks take.

All categories share one table of ids. With F of them, id f is the unknown value of category f, id F + f is its
missing value, and the known values follow, one category after another.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import tzinfo
from itertools import chain, cycle, repeat
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidcast import values
from bidcast.settings import Table
from bidcast.spec import FeatureType, Spec

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]

HOUR, WEEKDAY = "time.hour", "time.weekday"
_LARGEST = 1e30  # Numbers are clipped to this, which leaves room for arithmetic in single precision.
_CHUNK = 20_000


class Column(Table):
    """One input of the networks."""

    name: str
    type: FeatureType | Literal["hour", "weekday"]
    side: Literal["request", "ad"]


def columns_of(spec: Spec, timed: bool) -> list[Column]:
    """The spec's features, and the hour and weekday if the log has times."""
    listed = [Column(name=name, type=feature.type, side="request") for name, feature in spec.request.items()]
    clock = [Column(name=HOUR, type="hour", side="request"), Column(name=WEEKDAY, type="weekday", side="request")]
    ads = [Column(name=name, type=feature.type, side="ad") for name, feature in spec.ad.items()]
    return listed + (clock if timed else []) + ads


class Features(NamedTuple):
    """The features of some requests, or of some ads."""

    ids: Ints  # [rows, categories]
    numbers: Singles  # [rows, numbers], NaN where missing
    tags: Ints  # [tags of all the rows]
    tag_slots: Ints  # the same shape, ascending: row × tag features + tag feature


class Inputs(NamedTuple):
    """Everything that one call of the graph scores."""

    request: Features
    ad: Features
    owner: Ints  # [ads]: each one's request
    floor: Floats  # [requests]
    second: NDArray[np.bool_]  # [requests]: whether the auction is second price


class Vocabulary(dict[Any, int]):
    """The id of any raw value of one feature. A value that is spelled as it is stored costs one dict look-up."""

    __slots__ = ("_fold", "_room", "known", "missing", "unknown")

    def __init__(self, fold: Callable[[Any], str | None], known: Sequence[str], first: int, unknown: int, missing: int):
        super().__init__({None: missing})
        for start in range(0, len(known), _CHUNK):  # In parts, so that a reload lets the serving thread run.
            self.update(zip(known[start : start + _CHUNK], range(first + start, first + len(known)), strict=False))
        self._fold, self.unknown, self.missing = fold, unknown, missing
        self.known = range(first, first + len(known))
        self._room = min(len(known), 100_000) + 1_000

    def __missing__(self, raw: Any) -> int:
        found = self.get(self._fold(raw), self.unknown)
        if found != self.unknown and self._room and len(str(raw)) < 100:
            self._room -= 1
            self[raw] = found
        return found

    @property
    def all_ids(self) -> list[int]:
        return [self.unknown, self.missing, *self.known]

    def ids(self, raw: Iterable[Any]) -> Ints:
        return np.fromiter(map(self.__getitem__, raw), np.int64)


class Side:
    """The features of the request, or those of the ad."""

    def __init__(self, columns: Sequence[Column], vocabularies: Mapping[str, Vocabulary]) -> None:
        self.categories = [column.name for column in columns if column.type not in ("number", "tags")]
        self.numbers = [column.name for column in columns if column.type == "number"]
        self.tags = [column.name for column in columns if column.type == "tags"]
        self.names = frozenset(column.name for column in columns)
        self._lookups = [(name, vocabularies[name].__getitem__) for name in self.categories]
        self._of_tags = [vocabularies[name] for name in self.tags]

    def encode(self, rows: Sequence[Mapping[str, Any]]) -> Features:
        """Raises TypeError or ValueError for a value of the wrong kind."""
        lookups = self._lookups
        found = [lookup(row.get(name)) for row in rows for name, lookup in lookups]
        ids = np.fromiter(found, np.int64, len(found))
        numbers, tags, slots = _NO_NUMBERS, _NO_IDS, _NO_IDS
        if self.numbers:
            numbers = single(np.array([values.number(row.get(name)) for row in rows for name in self.numbers]))
        if self.tags:
            lists = [values.tags(row.get(name)) for row in rows for name in self.tags]
            counts = list(map(len, lists))
            vocabularies = chain.from_iterable(map(repeat, cycle(self._of_tags), counts))
            tags = np.fromiter(map(dict.__getitem__, vocabularies, chain.from_iterable(lists)), np.int64)
            slots = np.arange(len(counts)).repeat(counts)
        shape = len(rows)
        return Features(
            ids.reshape(shape, len(self.categories)), numbers.reshape(shape, len(self.numbers)), tags, slots
        )


class Encoder:
    def __init__(self, columns: Sequence[Column], known: Mapping[str, Sequence[str]], zone: tzinfo) -> None:
        self.columns = columns
        categorical = [column for column in columns if column.type != "number"]
        self.vocabularies: dict[str, Vocabulary] = {}
        self.size = 2 * len(categorical)
        for index, column in enumerate(categorical):
            fold, listed = values.fold(column.type, zone), known[column.name]
            self.vocabularies[column.name] = Vocabulary(fold, listed, self.size, index, len(categorical) + index)
            self.size += len(listed)
        self.request = Side([column for column in columns if column.side == "request"], self.vocabularies)
        self.ad = Side([column for column in columns if column.side == "ad"], self.vocabularies)

    def fault(self, side: Side, row: Mapping[str, Any]) -> tuple[str, str] | None:
        """The first feature in `row` that cannot be encoded, and why."""
        for name in row:
            try:
                side.encode([{name: row[name]}])
            except TypeError:
                return name, "expected text or a number"
            except ValueError as error:
                return name, str(error)
        return None

    def gaps(self, inputs: Inputs) -> Ints:
        """[2 × categories + numbers]: how often each category was unknown, then missing, then each number missing."""
        reserved = 2 * len(self.vocabularies)
        request, ad = inputs.request, inputs.ad
        ids = np.concatenate((request.ids, ad.ids, request.tags, ad.tags), axis=None)
        counts = np.bincount(ids[ids < reserved], minlength=reserved)
        absent = [np.isnan(side.numbers).sum(0) for side in (request, ad) if side.numbers.shape[1]]
        return np.concatenate((counts, *absent))


def single(numbers: Floats) -> Singles:
    return np.minimum(np.maximum(numbers, -_LARGEST), _LARGEST).astype(np.float32)


_NO_NUMBERS: Singles = np.empty(0, np.float32)
_NO_IDS: Ints = np.empty(0, np.int64)
