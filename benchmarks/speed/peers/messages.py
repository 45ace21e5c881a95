"""The peers' requests and replies, and their reading of OpenRTB: typed, and written for the small model's spec."""

from typing import Any

from msgspec import Struct, field


class Value(Struct, gc=False):
    cpm: float = 0.0
    click: float = 0.0
    install: float = 0.0


class Candidate(Struct, gc=False):
    id: str
    features: dict[str, Any]
    value: Value | None = None
    max_bid: float = float("inf")


class Request(Struct, gc=False):
    id: str
    time: float
    auction: str
    floor: float
    features: dict[str, Any]
    candidates: list[Candidate]


class Rated(Struct, gc=False):
    id: str
    p_click: float
    p_install: float


class Priced(Rated, gc=False, omit_defaults=True):
    value: float
    bid: float  # NaN is written as null
    win_probability: float
    expected_cost: float
    expected_surplus: float
    reason: str | None = None


class Reply(Struct, gc=False):
    id: str
    model: str
    currency: str
    auction: str
    floor: float
    expected_price: float
    median_price: float
    curve: dict[str, list[float]]
    candidates: list[Rated]


class Imp(Struct, gc=False):
    id: str
    bidfloor: float = 0.0
    banner: dict[str, Any] = {}
    metric: list[dict[str, Any]] = []


class Site(Struct, gc=False):
    domain: str | None = None
    cat: list[str] = []


class Geo(Struct, gc=False):
    country: str | None = None


class Device(Struct, gc=False):
    geo: Geo = field(default_factory=Geo)
    devicetype: int | None = None
    os: str | None = None


class User(Struct, gc=False):
    ext: dict[str, Any] = {}


class BidRequest(Struct, gc=False):
    """Fields that the model does not use are skipped as they are parsed."""

    id: str
    imp: list[Imp]
    at: int = 1
    site: Site = field(default_factory=Site)
    device: Device = field(default_factory=Device)
    user: User = field(default_factory=User)
    ext: dict[str, Any] = {}


class Envelope(Struct, gc=False):
    request: BidRequest
    time: float
    candidates: list[Candidate]

    def flatten(self) -> list[Request]:
        sent, site, device = self.request, self.request.site, self.request.device
        auction = "second" if sent.at == 2 else "first"
        flat = []
        for imp in sent.imp:
            features = {
                "exchange": sent.ext.get("exchange"),
                "domain": site.domain,
                "country": device.geo.country,
                "device_type": device.devicetype,
                "os": device.os,
                "height": imp.banner.get("h"),
                "position": imp.banner.get("pos"),
                "categories": site.cat,
                "viewability": imp.metric[0].get("value") if imp.metric else None,
                "session_depth": sent.user.ext.get("sessiondepth"),
            }
            flat.append(Request(imp.id, self.time, auction, imp.bidfloor, features, self.candidates))
        return flat
