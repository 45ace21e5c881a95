"""What a raw value means: one function for each feature type, used alike on logs and on requests."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime, tzinfo
from functools import cache
from typing import Any

from bidcast import limits

QUARTER = 900  # Every time zone's offset is a whole number of quarter hours.

_WHOLE = re.compile(r"(-?\d+)\.0+")
_HOST = re.compile(r"(?:[a-z][a-z0-9+.-]*:)?//(?:[^/?#@]*@)?([^/?#]*)|([^/?#]*)")
_HOST_NOISE = re.compile(r"^(?:www\.)+|(?:\.|:\d+)+$")
_TRUTH = {"true": "1", "false": "0"}


def category(value: object) -> str | None:
    """Trimmed text without case, or None where it is missing. 300, "300" and "300.0" are one value; "007" is not 7."""
    if value is None:
        return None
    if isinstance(value, float):
        if math.isnan(value):
            return None
        value = int(value) if value.is_integer() else value
    elif not isinstance(value, (str, int)):
        raise ValueError("expected text or a number")
    text = str(value)
    if len(text) > limits.TEXT:
        raise ValueError(f"longer than {limits.TEXT} characters")
    text = text.strip().casefold().replace("\xa0", " ")
    if text.endswith("0") and (whole := _WHOLE.fullmatch(text)):
        return whole[1]
    return _TRUTH.get(text, text) or None


def domain(value: object) -> str | None:
    """A category that reduces a URL to its host, without `www.` or a port."""
    text = category(value)
    if text is None or not (host := _HOST.match(text)):
        return None
    return _HOST_NOISE.sub("", (host[1] or host[2] or "")[:300]) or None


def country(value: object) -> str | None:
    """A category that reads ISO 3166 alpha-3 codes as alpha-2."""
    text = category(value)
    return text and _alpha_2().get(text, text)


def tags(value: object) -> Sequence[Any]:
    """The raw tags in a list, in comma-separated text or in a single value. Each is then a category."""
    if not isinstance(value, (list, tuple)):
        value = value.split(",", limits.TAGS) if isinstance(value, str) else [value]
    if len(value) > limits.TAGS:
        raise ValueError(f"more than {limits.TAGS} tags")
    return value


def number(value: Any) -> float:
    """A finite number, or NaN where it is missing."""
    if value is None:
        return math.nan
    try:
        found = float(value)
    except (TypeError, ValueError, OverflowError):
        if isinstance(value, str) and not value.strip():
            return math.nan
        raise ValueError("expected a number") from None
    if not math.isfinite(found):
        raise ValueError("expected a finite number")
    return found


def fold(kind: str, zone: tzinfo) -> Callable[[Any], str | None]:
    """The function for a type of category. `hour` and `weekday` read the number of quarter hours since the epoch."""
    if kind in ("hour", "weekday"):
        pattern = "%H" if kind == "hour" else "%u"
        return lambda at: None if at is None else datetime.fromtimestamp(at * QUARTER, zone).strftime(pattern)
    return {"category": category, "tags": category, "domain": domain, "country": country}[kind]


@cache
def _alpha_2() -> dict[str, str]:
    import pycountry  # Slow to import, and most specs have no country.

    return {place.alpha_3.casefold(): place.alpha_2.casefold() for place in pycountry.countries} | {"uk": "gb"}
