"""The spec: which features there are, where the log keeps them, and how to train."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator, model_validator

from bidcast import paths
from bidcast.errors import BidcastError
from bidcast.settings import ResponseSettings, Table, WinPriceSettings

Auction = Literal["first", "second"]
FeatureType = Literal["number", "category", "domain", "country", "tags"]
Outcome = Literal["bid", "won", "price", "min_to_win", "loss_code", "click", "install", "weight"]
StandardColumn = Literal["time", "auction", "floor", "request", "imp", Outcome]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def seconds(duration: str | None) -> float:
    """The length of a duration such as "36h"; 0 for None."""
    if duration is None:
        return 0.0
    if found := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([smhdw])\s*", duration.lower()):
        return float(found[1]) * _SECONDS[found[2]]
    raise ValueError('expected a number and a unit (s, m, h, d or w), such as "2d"')


def _duration(text: str) -> str | None:
    return text if seconds(text) else None


def _currency(code: str) -> str:
    if not re.fullmatch("[A-Za-z]{3}", code.strip()):
        raise ValueError("expected a three-letter currency code")
    return code.strip().upper()


def _auction(given: object) -> object:
    text = str(given).strip().lower()
    return given and {"1": "first", "2": "second"}.get(text, text)


Currency = Annotated[str, AfterValidator(_currency)]
Duration = Annotated[str, AfterValidator(_duration)]


def column_key(name: str) -> str:
    """Headers match whatever their case and padding."""
    return name.strip().casefold()


class Feature(Table):
    type: FeatureType
    openrtb: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_type(cls, given: Any) -> Any:
        return {"type": given} if isinstance(given, str) else given

    @field_validator("openrtb", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @field_validator("openrtb")
    @classmethod
    def _check_paths(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        for path in given:
            paths.parse(path)
        return given


class Spec(Table):
    currency: Currency = "USD"
    auction: Annotated[Auction | None, BeforeValidator(_auction)] = None
    install_window: Duration | None = None
    half_life: Duration | None = None
    timezone: str = "UTC"
    time_format: str | None = None
    decimal: Literal[".", ","] | None = None
    header: tuple[str, ...] = ()
    max_values: Annotated[int, Field(ge=1)] = 1_000_000
    min_count: Annotated[int, Field(ge=1)] = 2
    rates: dict[Currency, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    columns: dict[StandardColumn, str] = Field(default_factory=dict)
    request: dict[str, Feature] = Field(default_factory=dict)
    ad: dict[str, Feature] = Field(default_factory=dict)
    win_price: WinPriceSettings = WinPriceSettings()
    response: ResponseSettings = ResponseSettings()

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise BidcastError(f"{path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise BidcastError(f"{path}: not UTF-8 text; save it as UTF-8") from None
        except tomllib.TOMLDecodeError as error:
            raise BidcastError(f"{path}: not valid TOML: {error}") from None
        except ValidationError as error:
            raise BidcastError(f"{path}: {'; '.join(map(_describe, error.errors()))}") from None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def features(self) -> dict[str, Feature]:
        return self.request | self.ad

    def column(self, standard: StandardColumn) -> str:
        """The log's name for a standard column."""
        return self.columns.get(standard, standard)

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        """Write the standard features out, so that a bundle keeps its own when the standard set changes."""
        if not isinstance(given, dict) or not isinstance(given.get("request", {}), dict):
            return given
        given = dict(given)
        standard = given.pop("standard_features", False)
        if not isinstance(standard, bool):
            raise ValueError("standard_features: expected true or false")
        request = (paths.STANDARD_FEATURES if standard else {}) | given.get("request", {})
        request.pop("floor", None)  # Always a feature, read from the request's own field.
        return given | {"request": request}

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError('expected an IANA time zone such as "Asia/Tokyo"') from None
        return name

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        standard = {column_key(self.column(name)): name for name in get_args(StandardColumn)}
        seen: set[str] = set()
        for name in [*self.request, *self.ad]:
            role = standard.get(key := column_key(name))
            if role in get_args(Outcome):
                raise ValueError(f"{name!r} cannot be a feature: it is the {role} column, unknown when a request comes")
            if role or key in ("time.hour", "time.weekday"):
                raise ValueError(f"{name!r} cannot be listed as a feature: bidcast reads it by itself")
            if key in seen:
                raise ValueError(f"{name!r} is listed twice")
            seen.add(key)
        if self.rates.get(self.currency, 1) != 1:
            raise ValueError(f"rates.{self.currency}: the spec's own currency is worth 1")
        return self


def _describe(error: Any) -> str:
    where = ".".join(str(step) for step in error["loc"] if step != "[key]")
    if error["type"] == "extra_forbidden":
        return f"{where}: no such setting"
    message = error["msg"].removeprefix("Value error, ")
    return f"{where} = {error['input']!r}: {message}" if where else str(message)
