"""Requests and replies as they go over the wire. These types parse, write and document them."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from bidcast import limits
from bidcast.errors import RequestError
from bidcast.spec import Auction

Price = Annotated[float, Meta(ge=0, le=limits.PRICE)]
Id = Annotated[str, Meta(max_length=limits.TEXT)] | int | None
Scalar = str | int | float | bool | None
FeatureValues = dict[str, Scalar | list[Scalar]]
Time = datetime | Annotated[float, Meta(ge=0, le=1e14, description="epoch seconds or milliseconds")]
BidList = Annotated[list[Price], Meta(max_length=limits.BIDS)]
Estimate = float | None | UnsetType  # null where it is unknown (NaN until written), left out where it does not apply

T = TypeVar("T")


class Value(Struct, forbid_unknown_fields=True, gc=False):
    """What a thousand impressions, one click and one install are worth."""

    cpm: Price = 0.0
    click: Price = 0.0
    install: Price = 0.0


class Candidate(Struct, forbid_unknown_fields=True, gc=False):
    """An ad that could fill the slot."""

    id: Id = None
    features: FeatureValues | None = None
    value: Value | None = None
    max_bid: Price | None = None


class Request(Struct, forbid_unknown_fields=True, gc=False):
    """One ad slot. Prices are CPM in the model's currency."""

    id: Id = None
    time: Time | None = None
    auction: Literal["first", "second", 1, 2] | None = None
    floor: Price | None = None
    features: FeatureValues | None = None
    bids: BidList | None = None
    candidates: Annotated[list[Candidate], Meta(max_length=limits.CANDIDATES)] | None = None


class OpenRtbCandidate(Candidate, gc=False):
    """An ad for every impression, or for the one that it names."""

    imp: Id = None
    deal: Id = None
    duration: Annotated[float, Meta(gt=0, le=86_400, description="seconds")] | None = None


class OpenRtbEnvelope(Struct, forbid_unknown_fields=True, gc=False):
    """An exchange's bid request, beside what the bidder adds to it."""

    request: Annotated[msgspec.Raw, Meta(extra_json_schema={"type": "object"})]  # parsed later, and only in part
    time: Time | None = None
    features: FeatureValues | None = None
    bids: BidList | None = None
    candidates: Annotated[list[OpenRtbCandidate], Meta(max_length=limits.CANDIDATES)] | None = None


class Curve(Struct, gc=False):
    bid: list[float]
    win_probability: list[float]


class CandidateReply(Struct, gc=False):
    id: Id
    p_click: float | UnsetType = UNSET
    p_install: float | UnsetType = UNSET
    value: float | UnsetType = UNSET
    bid: Estimate = UNSET
    win_probability: Estimate = UNSET
    expected_cost: Estimate = UNSET
    expected_surplus: Estimate = UNSET
    reason: str | UnsetType = UNSET
    floor: float | UnsetType = UNSET
    auction: Literal["first", "second", "fixed"] | UnsetType = UNSET


class Reply(Struct, gc=False):
    id: Id
    model: str
    currency: str
    auction: Auction
    floor: float
    expected_price: Estimate
    median_price: Estimate
    curve: Curve | UnsetType | None
    candidates: list[CandidateReply]
    warnings: list[str] | UnsetType = UNSET


class ImpError(Struct, gc=False):
    id: Id
    error: str


class OpenRtbReply(Struct, gc=False):
    id: Id
    model: str
    currency: str
    imps: Annotated[list[Any], Meta(description="for each impression, a Reply or an ImpError")]
    warnings: list[str] | UnsetType = UNSET


encode = msgspec.json.Encoder().encode

_AT = re.compile(r"(.*?)(?: - at (?:`key` in )?`\$(.*)`)?", re.DOTALL)
_FIELD = re.compile(r"Object (?:contains unknown|missing required) field `(.*)`", re.DOTALL)


def parser(kind: type[T]) -> Callable[[Any], T]:
    """A function from JSON, as bytes or already as Python objects, to `kind`. It raises RequestError."""
    decode = msgspec.json.Decoder(kind).decode

    def parse(body: Any) -> T:
        try:
            return decode(body.removeprefix(b"\xef\xbb\xbf")) if type(body) is bytes else msgspec.convert(body, kind)
        except msgspec.ValidationError as error:
            raise _invalid(str(error)) from None
        except (msgspec.DecodeError, UnicodeError):
            raise RequestError("the body is not valid JSON in UTF-8", status=400) from None
        except RecursionError:
            raise RequestError(f"nested more than {limits.NESTING} levels deep") from None

    return parse


def _invalid(text: str) -> RequestError:
    """msgspec gives the path only as part of its message."""
    found = _AT.fullmatch(text)
    message, where = found.groups("") if found else (text, "")
    path: list[str | int] = [key or int(index) for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", where)]
    if field := _FIELD.fullmatch(message):
        return RequestError("unknown field" if "unknown" in message[:30] else "required", *path, field[1][:100])
    return RequestError("not one of the allowed values" if message.startswith("Invalid enum") else message, *path)
