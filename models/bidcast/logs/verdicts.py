"""Guessing what one column of a log is: a feature of some type, or something to leave out."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bidcast import limits
from bidcast.features import HOUR, WEEKDAY, Floats
from bidcast.logs import cells, names
from bidcast.logs.roles import Roles, as_numbers
from bidcast.spec import FeatureType, column_key

_PERSONAL_VALUES = (
    r"^\s*(\S+@\S+\.\w+|\d{1,3}(\.\d{1,3}){2}\.(\d{1,3}|\*)|([0-9a-f]{0,4}:){4,7}[0-9a-f]*|mozilla/.*)\s*$"
)
_TIME_VALUES = r"^\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4})\b"
_TIME_NAMES = re.compile(r"\b(timestamp|ts|date|datetime|at)$")
_FEW = 20  # Up to this many whole numbers are learnt one by one, whether they are ids or not.


class Verdict(NamedTuple):
    type: FeatureType | None  # None to leave the column out
    reason: str
    ad: bool = False


class Judge:
    def __init__(self, roles: Roles, whole: bool) -> None:
        """`whole`: whether the sample is all of the log."""
        self._whole = whole
        won, code = roles.values("won"), roles.values("loss_code")
        self._shown = won == 1 if "won" in roles.columns else ~(code > 0)
        self._labels = {"click": roles.values("click") == 1, "install": roles.values("install") == 1}
        self._prices = {role: roles.values(role) for role in ("price", "min_to_win", "bid")}

    def verdict(self, name: str, column: pa.Array) -> Verdict:
        words, filled = names.words(name), column.drop_null()
        if column_key(name) in (HOUR, WEEKDAY):
            return Verdict(None, "bidcast works this out from the time")
        if not len(filled):
            return Verdict(None, "empty" if self._whole else "empty in the rows read")
        numbers, distinct, ad = _numbers(column), pc.count_distinct(filled).as_py(), bool(names.AD.search(words))
        kind = _type(words, filled, numbers, distinct)
        if names.OUTCOME.search(words) and not names.HISTORY.search(words):
            return Verdict(None, "by its name, known only after the bid, so it would give the outcome away")
        if reason := _unfit(words, filled) or self._leak(column, numbers, ad):
            return Verdict(None, reason)
        if names.ROW.search(words) or (distinct > 0.95 * len(column) > 20 and _arbitrary(kind, numbers)):
            return Verdict(None, "a row id: it names one event, so nothing is learnt from it")
        if distinct == 1 and not column.null_count and self._whole:
            return Verdict(None, "the same in every row")
        if kind == "number" and numbers is not None:
            return Verdict(kind, f"from {np.nanmin(numbers):g} to {np.nanmax(numbers):g}", ad)
        return Verdict(kind, f"{distinct:,} value{'s' * (distinct > 1)}", ad)

    def _leak(self, column: pa.Array, numbers: Floats | None, ad: bool) -> str | None:
        # Only the response model sees an ad's features, and only for shown ads, so they may be absent on a loss.
        if not ad and _betrays(column, self._shown):
            return "gives the outcome away: it tells which bids won"
        shown = column.filter(self._shown)
        for task, label in self._labels.items():
            if _betrays(shown, label[self._shown]):
                return f"gives the outcome away: it tells which ads got the {task}"
        for role, prices in self._prices.items():
            if numbers is not None and _proportional(numbers, prices):
                return f"gives the outcome away: it follows the {role} column"
        return None


def _numbers(column: pa.Array) -> Floats | None:
    try:
        found: Floats = as_numbers(column).to_numpy(zero_copy_only=False)
    except cells.CellError:
        return None
    return None if np.isnan(found).all() else found


def _unfit(words: str, filled: pa.Array) -> str | None:
    personal_values = _share(filled, _PERSONAL_VALUES) > 0.5 and "version" not in words
    if personal_values or (names.PERSONAL.search(words) and not names.QUANTITY.search(words)):
        return "personal data"
    if _share(filled, r"^\s*(\[\s*)?\{") > 0.5:
        return "holds JSON objects"
    if pc.max(pc.utf8_length(filled)).as_py() > limits.TEXT:
        return f"has text of over {limits.TEXT} characters"
    if _share(filled, _TIME_VALUES) > 0.9 or _TIME_NAMES.search(words):
        return "a time, which never comes again"
    return None


def _type(words: str, filled: pa.Array, numbers: Floats | None, distinct: int) -> FeatureType:
    if names.LIST.search(words) and _share(filled, ",") > 0:
        return "tags"
    if numbers is not None and _share(filled, r"^\s*0\d") == 0:
        return "number" if _is_quantity(words, numbers[~np.isnan(numbers)], distinct) else "category"
    if names.DOMAIN.search(words) and _share(filled, r"\w\.\w") > 0.5:
        return "domain"
    if _share(filled, r"^\[.*\]$") > 0.5 or (_share(filled, ",") > 0.1 and _items_recur(filled, distinct)):
        return "tags"
    return "country" if names.COUNTRY.search(words) else "category"


def _is_quantity(words: str, numbers: Floats, distinct: int) -> bool:
    if (numbers != np.floor(numbers)).any():
        return "version" not in words
    last = words.rpartition(" ")[2]
    if names.QUANTITY.search(words) and not names.IDENTIFIER.fullmatch(last):
        return True
    if names.IDENTIFIER.search(words) or distinct <= _FEW:
        return False
    found, counts = np.unique(numbers, return_counts=True)
    if found[0] >= 1e5 and found[-1] < 10 * found[0]:  # all about as long as each other
        return False
    if 10 <= counts.min() <= counts.max() < 3 * np.median(counts):  # all about as frequent as each other
        return False
    # A quantity's frequent values have neighbours that are about as frequent. An id's do not.
    above = np.where(np.diff(found, append=np.inf) == 1, np.roll(counts, -1), 0)
    beyond_chance = np.maximum(np.abs(counts - above) - 1.5 * np.sqrt(counts + above), 0)
    return bool(beyond_chance[counts < counts.max()].sum() < 0.15 * (len(numbers) - counts.max()))


def _items_recur(filled: pa.Array, distinct: int) -> bool:
    """Whether the parts between commas come in many combinations, unlike those of "Austin, TX"."""
    return bool(pc.count_distinct(pc.split_pattern(filled, ",").flatten()).as_py() <= distinct)


def _arbitrary(kind: FeatureType, numbers: Floats | None) -> bool:
    """Whether values that never repeat are labels: text, or a counter."""
    if kind != "number" or numbers is None:
        return kind == "category"
    return bool((numbers == np.floor(numbers)).all() and (np.diff(numbers) > 0).mean() > 0.95)


def _betrays(column: pa.Array, outcome: NDArray[np.bool_]) -> bool:
    """Whether a column has one value on one side of an outcome, and others only on the other side."""
    codes = pc.dictionary_encode(column, null_encoding="encode").indices.to_numpy()
    for side in (outcome, ~outcome) if outcome.any() and not outcome.all() else ():
        usual = np.bincount(codes[~side]).argmax()
        marked = codes != usual
        hits, misses = (marked & side).sum(), (marked & ~side).sum()
        blank = column[int(np.argmin(marked))].as_py() in (None, "0")
        telling = hits >= 0.99 * side.sum() or (blank and not misses and side.mean() < 0.5)
        by_chance = side.mean() ** hits if side.mean() < 0.5 else (1 - side.mean()) ** (~side).sum()
        if telling and misses <= 0.01 * min(hits, (~side).sum()) and by_chance < 1e-5:
            return True
    return False


def _proportional(numbers: Floats, prices: Floats) -> bool:
    both = (numbers > 0) & (prices > 0)
    if both.sum() < 20 or np.ptp(numbers[both]) == 0 or np.ptp(prices[both]) == 0:
        return False
    return bool(np.corrcoef(np.log(numbers[both]), np.log(prices[both]))[0, 1] > 0.999)


def _share(filled: pa.Array, pattern: str) -> float:
    return float(pc.match_substring_regex(filled, pattern, ignore_case=True).true_count / len(filled))
