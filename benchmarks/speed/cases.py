"""The requests: rows of a simulated test log, flat or dressed as OpenRTB."""

import json
import random
import uuid
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq
import pycountry
from benchmarks.speed.models import WIDE_AD

from bidcast.logs.simulator import ADS
from bidcast.spec import Spec


class Case(NamedTuple):
    model: str
    form: str
    candidates: int  # With 0 the request lists none, and an OpenRTB one comes as the exchange sent it.
    bid: bool

    @property
    def name(self) -> str:
        return f"{self.model}-{self.form}-{self.candidates}" + "-bid" * self.bid

    @property
    def route(self) -> str:
        return "openrtb" if self.form == "openrtb" else "predict"


SIZES = (1, 20, 200)
CASES = [
    *(Case("small", "flat", size, bid) for bid in (False, True) for size in SIZES),
    Case("small", "flat", 0, False),
    Case("small", "openrtb", 0, False),
    *(Case("small", "openrtb", size, True) for size in SIZES),
    *(Case("wide", "flat", size, True) for size in SIZES),
]


def bodies(folder: Path, case: Case) -> list[bytes]:
    """The same on every call. The more candidates, the fewer requests: from 10,000 down to 200."""
    rng, spec = random.Random(0), Spec.load(folder / "spec.toml")
    count = min(10_000, max(200, 50_000 // (case.candidates or 1)))
    styled = WIDE_AD if case.model == "wide" else []
    # One ad in twenty is newer than the model.
    ads = [*ADS, *(ADS[n] | {"creative": f"new{n}"} for n in range(10))]
    offers = [
        {"id": f"ad{n}", "features": ad | {name: f"v{rng.randrange(80)}" for name in styled}}
        for n, ad in enumerate(ads * 3)
    ]
    for offer in offers * case.bid:
        offer["value"] = {"click": round(rng.uniform(0.02, 0.2), 3), "install": round(rng.uniform(0.1, 1), 2)}
    made = []
    for row in pq.read_table(folder / "test.parquet").slice(0, count).to_pylist():
        request = {
            "id": str(uuid.UUID(int=rng.getrandbits(128))),
            "auction": row["auction"],
            "floor": row["floor"],
            "features": {name: row[name] for name in spec.request},
        }
        if case.form == "openrtb":
            request = {"request": _openrtb(request, rng)} if case.candidates else _openrtb(request, rng)
        if case.candidates:
            request |= {"time": row["time"].timestamp(), "candidates": rng.sample(offers, case.candidates)}
        made.append(json.dumps(request, separators=(",", ":")).encode())
    return made


def _openrtb(flat: dict[str, Any], rng: random.Random) -> dict[str, Any]:
    """A banner request of about 1.4 KB. As in real ones, most of it is of no use to the model."""
    features, token = flat["features"], f"{rng.getrandbits(128):032x}"
    domain, height, viewability = features["domain"], int(features["height"]), features["viewability"]
    sizes = [{"w": 300, "h": height}, {"w": 320, "h": 100}]
    imp = {
        "id": "1",
        "tagid": token[:8],
        "banner": {**sizes[0], "pos": int(features["position"]), "format": sizes, "battr": [1, 3, 8], "api": [3, 5]},
        "bidfloor": flat["floor"],
        "bidfloorcur": "USD",
        "secure": 1,
        "metric": [] if viewability is None else [{"type": "viewability", "value": viewability, "vendor": "EXCHANGE"}],
    }
    seller = {"asi": "exchange.example", "sid": token[8:14], "hp": 1}
    segments = [{"id": str(rng.randrange(1000))} for _ in range(4)]
    return {
        "id": flat["id"],
        "imp": [imp],
        "site": {
            "id": token[14:20],
            "domain": domain,
            "cat": features["categories"],
            "page": f"https://{domain}/articles/{token[:16]}?ref=home",
            "publisher": {"id": seller["sid"], "name": "A Publisher"},
        },
        "device": {
            "ua": "Mozilla/5.0 (Linux; Android 14; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Mobile",
            "ip": f"192.0.2.{rng.randrange(256)}",
            "geo": {"country": pycountry.countries.get(alpha_2=features["country"]).alpha_3, "zip": "10115", "type": 2},
            "devicetype": int(features["device_type"]),
            "os": features["os"],
            "language": "en",
            "js": 1,
            "connectiontype": 2,
        },
        "user": {
            "id": token,
            "buyeruid": token[::-1],
            "data": [{"id": "6", "name": "data.example", "segment": segments}],
            "eids": [{"source": "id.example", "uids": [{"id": token * 2, "atype": 1}]}],
            "ext": {"sessiondepth": features["session_depth"]},
        },
        "source": {"tid": flat["id"], "schain": {"complete": 1, "ver": "1.0", "nodes": [seller]}},
        "regs": {"coppa": 0, "gdpr": 0},
        "at": 2 if flat["auction"] == "second" else 1,
        "tmax": 120,
        "cur": ["USD"],
        "bcat": ["IAB7-39", "IAB25", "IAB26"],
        "badv": ["rival.example"],
        "ext": {"exchange": features["exchange"]},
    }
