"""Times as logs write them, as epoch seconds."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bidcast.errors import BidcastError
from bidcast.features import Floats
from bidcast.logs import cells
from bidcast.logs.engine import compute, literal

_EPOCH = (6e8, 6e9)  # 1989 to 2160. A number outside this in every unit is something else, such as 20130606.
_RANGE = (0, 253_370_000_000)  # the years 1970 to 9998, as in a request
# Only where the year comes first, since DuckDB would read 03/04/26 as the year 3.
_ISO = r"if(regexp_matches(cell, '^\d{4}\D'), epoch(try_cast(cell AS TIMESTAMPTZ)), NULL)"
_CLOCKS = [" %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S %z", ""]
_NAMED = ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%y", "%d-%b-%Y", "%a %d %b %Y", "%Y-%m-%d"]
_ORDERS = {
    "day": ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y", "%d.%m.%y", "%d.%m.%Y", *_NAMED],
    "month": ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y", *_NAMED],
}
_HINT = 'set time_format in the spec, such as "%d/%m/%Y %H:%M"'


class Clock:
    """Reads one file's times. It remembers whether the day or the month comes first, once a date has shown it."""

    def __init__(self, zone: str, pattern: str | None) -> None:
        self._zone, self._pattern = zone, pattern
        self._orders = list(_ORDERS)

    def seconds(self, column: pa.Array) -> pa.Array:
        if pa.types.is_temporal(column.type):
            found = compute("epoch(try_cast(cell AS TIMESTAMPTZ))", column, self._zone)
            cells.require(pc.equal(pc.is_null(found), pc.is_null(column)), "expected a date and a time")
        elif self._pattern == "%s":
            found = cells.numbers(column, ".")
        elif cells.is_number(column.type) and not self._pattern:
            found = _from_epoch(cells.numbers(column, "."))
        else:
            coded = pc.dictionary_encode(cells.text(column))
            try:
                found = self._from_text(pc.utf8_trim_whitespace(coded.dictionary)).take(coded.indices)
            except cells.CellError as error:
                raise cells.CellError(pc.index(coded.indices, error.index).as_py(), str(error)) from None
        inside = pc.and_(pc.greater_equal(found, _RANGE[0]), pc.less(found, _RANGE[1]))
        cells.require(inside, "expected a year from 1970 to 9998")
        return found

    def _from_text(self, text: pa.Array) -> pa.Array:
        text = pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(cells.NOTHING)), None, text)
        if self._pattern:
            found = self._parse(text, [self._pattern])
        else:
            counted = pc.if_else(pc.match_substring_regex(text, r"^\d+([.,]\d*)?$"), text, None)
            found = _from_epoch(pc.replace_substring(counted, ",", ".").cast(pa.float64()))
        if found.null_count > text.null_count:
            found = pc.coalesce(found, compute(_ISO, text, self._zone))
        if found.null_count > text.null_count and not self._pattern:
            found = pc.coalesce(found, self._from_dates(pc.if_else(pc.is_null(found), text, None)))
        expected = f"does not fit time_format {self._pattern!r}" if self._pattern else f"expected a time; {_HINT}"
        cells.require(pc.equal(pc.is_null(found), pc.is_null(text)), expected)
        return found

    def _from_dates(self, text: pa.Array) -> pa.Array:
        text = pc.replace_substring_regex(text, r"[,\s\x{202f}]+", " ")
        readings = {
            order: self._parse(text, [date + clock for clock in _CLOCKS for date in _ORDERS[order]])
            for order in self._orders
        }
        fewest = min(reading.null_count for reading in readings.values())
        self._orders = [order for order, reading in readings.items() if reading.null_count == fewest]
        first, last = readings[self._orders[0]], readings[self._orders[-1]]
        cells.require(pc.equal(first, last), f"ambiguous: the day or the month could come first; {_HINT}")
        return first

    def _parse(self, text: pa.Array, patterns: list[str]) -> pa.Array:
        try:
            parsed = f"try_strptime(cell, [{', '.join(map(literal, patterns))}])"
            return compute(f"epoch({parsed}::TIMESTAMPTZ)", text, self._zone)
        except duckdb.Error as error:
            raise BidcastError(f"time_format = {self._pattern!r}: {str(error).splitlines()[0]}") from None


def _from_epoch(column: pa.Array) -> pa.Array:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by their size."""
    count = column.to_numpy(zero_copy_only=False)
    seconds = count / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], count, "right")
    reason = 'not an epoch time since 1989; write it as a date, or set time_format, such as "%Y%m%d" or "%s"'
    cells.require(pa.array(~((seconds < _EPOCH[0]) | (seconds > _EPOCH[1]))), reason)
    if len(known := count[~np.isnan(count)]) and _could_be_date_and_hour(known).all():
        raise cells.CellError(
            int(np.isnan(count).argmin()), 'ambiguous: set time_format in the spec to "%Y%m%d%H", or "%s" for seconds'
        )
    return pa.array(seconds, from_pandas=True)


def _could_be_date_and_hour(count: Floats) -> NDArray[np.bool_]:
    """2026031409 is also a second in 2034."""
    return np.asarray(
        (count // 1e8 == 20) & (count // 1e4 % 100 <= 12) & (count // 100 % 100 <= 31) & (count % 100 < 24)
    )
