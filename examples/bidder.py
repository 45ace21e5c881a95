"""A small bidder that plays the simulated market through the service, and prints what it earned.

Start `bidcast demo`, then run `python examples/bidder.py`. It sends BIDCAST_TOKEN if that is set.
"""

import argparse
import contextlib
import http.client
import json
import os
import sys
import time
from collections import Counter, defaultdict
from urllib.parse import urlsplit

import numpy as np

from bidcast.logs.simulator import ADS, TEST_SPAN, Market

VALUE = {"click": 0.05, "install": 0.3}  # What each is worth to the advertiser, in USD.
CANDIDATES = 10
ROUND = 100  # Auctions between two reports of outcomes.
PRICES = np.arange(1, 2501) / 100  # The bids that the oracle considers.


class Service:
    """One keep-alive connection."""

    def __init__(self, url):
        self._address = urlsplit(url if "://" in url else f"http://{url}")
        kind = http.client.HTTPSConnection if self._address.scheme == "https" else http.client.HTTPConnection
        self._connection = kind(self._address.netloc, timeout=10)
        token = os.environ.get("BIDCAST_TOKEN", "").strip()
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})

    def post(self, path, body):
        """The reply, or None if the service is overloaded: a bidder then lets the auction go."""
        self._connection.request(
            "POST", self._address.path.rstrip("/") + path, json.dumps(body).encode(), self._headers
        )
        response = self._connection.getresponse()
        content = response.read()
        if response.status not in (200, 503):
            hint = "; set BIDCAST_TOKEN to the service's token" if response.status == 401 else ""
            sys.exit(f"{path}: status {response.status}: {content.decode(errors='replace')[:300]}{hint}")
        return json.loads(content) if response.status == 200 else None


def ask(service, auctions, row, ads):
    """The service's answer for each candidate ad that it would bid for. An id is the ad's place in `ads`."""
    request = {
        "time": float(auctions.time[row]),
        "auction": "second" if auctions.second[row] else "first",
        "floor": float(auctions.floor[row]),
        "features": auctions.features(row),
        "candidates": [{"id": k, "features": ADS[ad], "value": VALUE} for k, ad in enumerate(ads)],
    }
    reply = service.post("/v1/predict", request)
    return [ad for ad in reply["candidates"] if ad["bid"] is not None] if reply else []


def play_round(service, market, rng, count, ledgers, pause):
    auctions = market.draw(rng, count, *TEST_SPAN)
    ads = rng.integers(len(ADS), size=(count, CANDIDATES))
    # The truth, which only the oracle and the bookkeeping see. Each is [candidates, auctions].
    rates = [market.rates(auctions, column) for column in ads.T]
    worth = np.array([1000 * (VALUE["click"] * r.p_click + VALUE["install"] * r.p_install) for r in rates])
    click, install = np.array([r.outcomes(rng) for r in rates]).transpose(1, 0, 2)
    best = worth.max(0)
    shaded = PRICES[((best[:, None] - PRICES) * market.win_probability(auctions, PRICES)).argmax(1)]
    oracle_bids = np.where(auctions.second, best, np.minimum(shaded, best))

    def settle(name, row, ad, bid):
        won = bool(bid >= auctions.market_price[row])
        if won:
            paid = auctions.market_price[row] if auctions.second[row] else bid
            ledgers[name].update(won=1, spend=paid / 1000, value=worth[ad, row] / 1000)
        return won

    outcomes = []
    for row in range(count):
        offers = ask(service, auctions, row, ads[row])
        ledgers["market"].update(auctions=1)
        settle("oracle", row, worth[:, row].argmax(), oracle_bids[row])
        if offers:
            offer = max(offers, key=lambda ad: ad["value"])  # In one auction, the most valuable ad earns the most.
            ad = offer["id"]
            settle("unshaded", row, ad, offer["value"])
            outcome = {name: offer[name] for name in ("win_probability", "p_click", "p_install")}
            outcome["won"] = settle("bidcast", row, ad, offer["bid"])
            shown = {"click": bool(click[ad, row]), "install": bool(install[ad, row])} if outcome["won"] else {}
            outcomes.append(outcome | shown)
        time.sleep(pause)
    service.post("/v1/outcomes", {"outcomes": outcomes})


def show(ledgers):
    print(f"{ledgers['market']['auctions']:,} simulated auctions. USD, with each won ad at its true expected value.\n")
    print(f"{'bidder':<10}{'won':>8}{'spend':>10}{'value':>10}{'surplus':>10}{'of oracle':>11}")
    most = ledgers["oracle"]["value"] - ledgers["oracle"]["spend"]
    for name in ("bidcast", "unshaded", "oracle"):
        won, spend, value = (ledgers[name][column] for column in ("won", "spend", "value"))
        share = f"{(value - spend) / most:.0%}" if most else "n/a"
        print(f"{name:<10}{won:>8,}{spend:>10.3f}{value:>10.3f}{value - spend:>10.3f}{share:>11}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000", help="the service (default: %(default)s)")
    parser.add_argument("--auctions", type=int, default=5000, help="how many to play (default: %(default)s)")
    parser.add_argument("--rate", type=float, help="at most this many a second (default: as fast as it can)")
    parser.add_argument("--seed", type=int, default=0, help="that of the market the model was trained on (default: 0)")
    options = parser.parse_args()
    if options.auctions < 1 or options.seed < 0 or (options.rate is not None and not options.rate > 0):
        parser.error("--auctions and --rate must be above 0, and --seed at least 0")

    market, rng, ledgers = Market(options.seed), np.random.default_rng([options.seed, 2]), defaultdict(Counter)
    pause = 1 / options.rate if options.rate else 0
    try:
        service = Service(options.url)
        with contextlib.suppress(KeyboardInterrupt):
            for played in range(0, options.auctions, ROUND):
                play_round(service, market, rng, min(ROUND, options.auctions - played), ledgers, pause)
    except (OSError, http.client.HTTPException) as error:
        sys.exit(f"{options.url}: {error}; is `bidcast demo` or `bidcast serve` running there?")
    show(ledgers)


if __name__ == "__main__":
    main()
