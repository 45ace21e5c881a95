"""What a log's cells mean. Arrow reads the usual spellings; Python sees only a column's distinct odd ones."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bidcast import limits, values
from bidcast.logs.engine import compute

TAGS = pa.list_(pa.string())

# How R, pandas and databases write "no value". In a column of names each of these is a name.
NOTHING = frozenset(("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-"))
_FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y", "won", "win"), True)
_FLAGS |= dict.fromkeys(("0", "false", "f", "no", "n", "lost", "loss"), False)
_AUCTIONS = {"1": 1, "1st": 1, "first": 1, "2": 2, "2nd": 2, "second": 2}
_MACRO = re.compile(r"audit|(\$|%24)?(\{|%7b)[\w:%]+(\}|%7d)|%%\w+%%")
_LISTED = """CASE
    WHEN NOT starts_with(cell, '[') THEN string_split(cell, ',')
    WHEN json_valid(cell) THEN from_json(cell, '["VARCHAR"]')
    ELSE coalesce(try_cast(cell AS VARCHAR[]), string_split(cell, ','))
END"""
_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "CNY": "¥", "INR": "₹", "KRW": "₩"}
_SPACES = " \u00a0\u202f'’"
_NUMBER = {
    mark: rf"[-+]?(\d*|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{2,3}})*[{group}{_SPACES}]\d{{3}})([{mark}]\d*)?(e[-+]?\d+)?"
    for mark, group in (".,", ",.")
}


class CellError(ValueError):
    def __init__(self, index: int, reason: str) -> None:
        super().__init__(reason)
        self.index = index


def require(good: pa.Array, reason: str) -> None:
    """Fail at the first cell that is not good. A null passes."""
    if (index := pc.index(good, False).as_py()) >= 0:
        raise CellError(index, reason)


def by_value(column: pa.Array, read: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
    """Apply `read` once to each distinct value."""
    coded = pc.dictionary_encode(column)
    found = []
    for code, value in enumerate(coded.dictionary.to_pylist()):
        try:
            found.append(read(value))
        except ValueError as error:
            raise CellError(pc.index(coded.indices, code).as_py(), str(error)) from None
    return pa.array(found, kind).take(coded.indices)


def text(column: pa.Array) -> pa.Array:
    """Any column as text, spelled as the same value in a request would be."""
    kind = column.type
    if pa.types.is_floating(kind):
        return by_value(column.cast(pa.string()), lambda value: values.category(float(value)), pa.string())
    if pa.types.is_nested(kind):
        return compute("to_json(cell)::VARCHAR", column)
    if pa.types.is_binary(kind):
        return compute("coalesce(try(decode(cell)), hex(cell))", column)
    return column.cast(pa.string()) if kind == pa.string() or is_number(kind) else compute("cell::VARCHAR", column)


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def categories(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        require(pc.is_null(column), "expected text or a number; a list needs the type `tags`")
    column = text(column)
    if (pc.max(pc.binary_length(column)).as_py() or 0) > limits.TEXT:
        require(pc.less_equal(pc.utf8_length(column), limits.TEXT), f"longer than {limits.TEXT} characters")
    return column


def tags(column: pa.Array) -> pa.Array:
    """Lists, comma-separated text, or lists as JSON and Python write them."""
    if not pa.types.is_list(column.type):
        column = text(column)
        bracketed = pc.any(pc.starts_with(column, "[")).as_py()
        column = compute(_LISTED, column) if bracketed else pc.split_pattern(column, ",")
    counts = pc.list_value_length(column)
    require(pc.less_equal(counts, limits.TAGS), f"more than {limits.TAGS} tags")
    try:
        items = categories(column.flatten())
    except CellError as error:
        raise CellError(pc.list_parent_indices(column)[error.index].as_py(), str(error)) from None
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(counts.fill_null(0))])
    return pa.ListArray.from_arrays(offsets, items, TAGS, mask=pc.is_null(column))


def flags(column: pa.Array) -> pa.Array:
    return by_value(text(column), _flag, pa.bool_())


def _flag(cell: str) -> bool | None:
    word = values.category(cell.replace(",", ".")) or ""
    if word not in _FLAGS and word not in NOTHING:
        raise ValueError("expected 1 or 0, true or false, or yes or no")
    return _FLAGS.get(word)


def auctions(column: pa.Array) -> pa.Array:
    return by_value(text(column), _auction, pa.int8())


def _auction(cell: str) -> int | None:
    word = re.sub(r"[-_ ]?price$", "", values.category(cell.replace(",", ".")) or "")
    own_type = word.isdecimal() and int(word) >= 500  # An exchange's own, which takes the spec's as a request's does.
    if word not in _AUCTIONS and word not in NOTHING and not own_type:
        raise ValueError("expected first or second, or 1 or 2")
    return _AUCTIONS.get(word)


def decimal_mark(columns: Iterable[pa.Array], earlier: str | None = None) -> str | None:
    """The mark that the numbers in some columns use: the point where none has a comma, None where they leave doubt."""
    written = [column for column in columns if column.type == pa.string()]
    if not any(_holds(column, "." if earlier == "," else ",") for column in written):
        return earlier or "."
    cells = pc.utf8_trim_whitespace(pc.unique(pa.chunked_array(written)))
    point, comma = (pc.match_substring_regex(cells, f"^{_NUMBER[mark]}$", ignore_case=True) for mark in ".,")
    only_point, only_comma = pc.any(pc.and_not(point, comma)).as_py(), pc.any(pc.and_not(comma, point)).as_py()
    if only_point != only_comma:
        return "." if only_point else ","
    return "," if earlier == "," and not only_point else None


def numbers(column: pa.Array, mark: str | None, currency: str | None = None) -> pa.Array:
    """Finite numbers. With `currency` they are a notice's: its sign may be there, or a macro in the number's place."""
    if is_number(column.type) and column.type != pa.float32():  # As text, a single's 0.1 stays 0.1.
        found = column.cast(pa.float64(), safe=False)
    else:
        found = _written(column.cast(pa.string()) if column.type == pa.float32() else text(column), mark, currency)
    require(pc.invert(pc.is_inf(found)), "expected a finite number")
    return pc.if_else(pc.is_nan(found), None, found)


def _written(column: pa.Array, mark: str | None, currency: str | None) -> pa.Array:
    if mark is None and not _holds(column, ","):
        mark = "."
    if mark == ".":
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.float64())
    column = pc.utf8_trim_whitespace(column)
    plain = pc.match_substring_regex(column, rf"^-?\d+([{mark}]\d+)?$" if mark else r"^-?\d+$")
    usual = pc.replace_substring(pc.if_else(plain, column, None), ",", ".").cast(pa.float64())
    odd = by_value(pc.if_else(plain, None, column), lambda cell: _number(cell, mark, currency), pa.float64())
    return pc.coalesce(usual, odd)


def _holds(column: pa.Array, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(column, mark)).as_py())


def _number(cell: str, mark: str | None, currency: str | None) -> float:
    cell = cell.strip().casefold().replace("−", "-")
    if cell in NOTHING or (currency and _MACRO.fullmatch(cell)):
        return math.nan
    for sign in (currency.casefold(), _SIGNS.get(currency, "")) if currency else ():
        cell = cell.removeprefix(sign).removesuffix(sign).strip()
    if cell in ("true", "false"):
        return float(cell == "true")
    readings = {
        each: float(re.sub(rf"[^-+\de{each}]", "", cell).replace(",", "."))
        for each, pattern in _NUMBER.items()
        if re.fullmatch(pattern, cell) and re.match(r"[-+]?[.,]?\d", cell)
    }
    if mark in readings:
        return readings[mark]
    if not readings:
        raise ValueError("expected a number")
    if mark is not None:
        raise ValueError(f'expected a number with "{mark}" as its decimal mark')
    if len(set(readings.values())) > 1:
        either = " or ".join(f"{reading:.15g}" for reading in readings.values())
        raise ValueError(f'could be {either}; set decimal = "." or "," in the spec')
    return readings.popitem()[1]
