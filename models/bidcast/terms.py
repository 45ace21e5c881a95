"""The terms of an OpenRTB impression: its floor and auction type, in the open auction or under a deal."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from bidcast import limits, values
from bidcast.paths import Path, as_list, find
from bidcast.spec import Auction

_AT: dict[float, Auction] = {1: "first", 2: "second"}

# All that this file reads of a request.
PATHS: list[Path] = [
    ("at",),
    *(("imp", field) for field in ("bidfloor", "bidfloorcur", "pmp")),
    *(("imp", kind, field) for kind in ("video", "audio") for field in ("mincpmpersec", "durfloors")),
]


class ImpressionError(ValueError):
    """An impression that cannot be answered. The others in its request can."""


class Terms(NamedTuple):
    floor: float
    auction: Literal["first", "second", "fixed"]
    barred: str | None = None  # why the candidate may not bid


def auction_type(at: Any, default: Auction) -> tuple[Auction, bool]:
    """The type that an `at` field names, else `default`; and whether the field was absent or understood."""
    if at is None:
        return default, True
    found = _AT.get(_number(at))
    return found or default, found is not None


def open_floor(imp: dict[str, Any], rates: Mapping[str, float]) -> float:
    return _converted(_price(imp, "bidfloor"), imp, rates)


def is_private(imp: dict[str, Any]) -> bool:
    return "pmp" in imp and _number(find(imp, ("pmp", "private_auction"))) == 1


def deals(imp: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By id. Of two with one id, the first counts."""
    listed = _objects(find(imp, ("pmp", "deals")))
    return {str(deal["id"]): deal for deal in reversed(listed) if deal.get("id") is not None}


def candidate_terms(
    imp: dict[str, Any],
    offered: Mapping[str, dict[str, Any]],
    auction: Auction,
    rates: Mapping[str, float],
    deal_id: object,
    duration: float | None,
) -> Terms:
    """The floor is the deal's, else the video's or audio's for the duration, else the impression's."""
    floor = _duration_floor(_objects([*as_list(imp.get("video"))[:1], *as_list(imp.get("audio"))[:1]]), duration)
    floor = open_floor(imp, rates) if floor is None else _converted(floor, imp, rates)
    if deal_id is None:
        return Terms(floor, auction, "a private auction takes bids on its deals only" if is_private(imp) else None)
    deal = offered.get(str(deal_id))
    if deal is None:
        return Terms(floor, auction, "the impression does not offer this deal")
    own = [price for price in (_price(deal, "bidfloor"), _duration_floor([deal], duration)) if price is not None]
    if own:
        floor = _converted(max(own), deal, rates)
    return Terms(floor, "fixed" if _number(deal.get("at")) == 3 else auction_type(deal.get("at"), auction)[0])


def same_id(sent: object, named: object) -> bool:
    """Ids keep their case, but 7 and "7" are one id."""
    return sent is not None and str(sent) == str(named)


def _duration_floor(offers: list[dict[str, Any]], duration: float | None) -> float | None:
    """The highest floor that `mincpmpersec` and `durfloors` set for an ad of this length."""
    if duration is None:
        return None
    floors = []
    for offer in offers:
        if per_second := _price(offer, "mincpmpersec"):
            floors.append(_product(per_second, duration))
        if len(spans := as_list(offer.get("durfloors"))) > limits.DURATION_FLOORS:
            raise ImpressionError(f"more than {limits.DURATION_FLOORS} durfloors")
        for span in _objects(spans):
            # An absent end is NaN, which compares false, so that the range is open there.
            if not (duration < _number(span.get("mindur")) or duration > _number(span.get("maxdur"))):
                floors.append(_price(span, "bidfloor") or 0.0)
    return max(floors, default=None)


def _price(holder: dict[str, Any], field: str) -> float | None:
    try:
        price = values.number(holder.get(field))
    except ValueError as error:
        raise ImpressionError(f"{field}: {error}") from None
    if price < 0:
        raise ImpressionError(f"{field}: expected a price of 0 or more")
    return None if math.isnan(price) else price


def _converted(floor: float | None, holder: dict[str, Any], rates: Mapping[str, float]) -> float:
    """`holder` is the impression or the deal. Each has its own `bidfloorcur`, and it defaults to USD."""
    if not floor:
        return 0.0
    currency = holder.get("bidfloorcur") or "USD"
    rate = rates.get(str(as_list(currency)[0]).strip().upper() or "USD")
    if rate is None:
        raise ImpressionError(
            f"the floor's currency (bidfloorcur, USD if absent) has no rate; known: {', '.join(rates)}"
        )
    if floor * rate > limits.PRICE:
        raise ImpressionError(f"the floor is above {limits.PRICE:g}")
    return floor if rate == 1 else _product(floor, rate)


def _product(price: float, factor: float) -> float:
    """Rounded, since 0.1 × 3 would otherwise be a floor just above a bid of 0.3."""
    return float(f"{price * factor:.12g}")


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in as_list(value) if type(item) is dict]


def _number(value: Any) -> float:
    try:
        return values.number(value)
    except ValueError:
        return math.nan
