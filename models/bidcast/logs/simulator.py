"""A simulated market whose truth is known: the demo's data and the tests' oracle.

The best rival bid is a mix of two log-logistic crowds, the everyday bidders and a few who pay much more, and is now
and then raised to a round price. The market price is the greater of that bid and the floor. Prices are CPM in USD.
"""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from bidcast.features import Floats, Ints

DAY = 86400.0
START = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
TRAIN_SPAN = (START, START + 10 * DAY)
TEST_SPAN = (START + 10 * DAY, START + 12 * DAY)
ROUND_PRICE = 0.5

# Each category's values, the most common first.
VALUES = {
    "exchange": ["x1", "x2", "x3", "x4", "x5"],
    "domain": [f"site{rank}.example" for rank in range(1, 20_001)],
    "country": ["US", "GB", "DE", "FR", "JP", "CA", "BR", "IN", "AU", "ES", "IT", "MX"],
    "device_type": ["4", "2", "5", "3"],
    "os": ["android", "ios", "windows", "macos", "linux"],
    "height": ["250", "50", "90", "600", "480"],
    "position": ["1", "3", "0"],
}
CATEGORIES = [f"IAB{number}" for number in range(1, 25)]
ADS = [{"advertiser": f"a{ad % 8 + 1}", "campaign": f"k{ad % 24 + 1}", "creative": f"c{ad + 1}"} for ad in range(200)]

# By exchange.
_SECOND_PRICE_SHARE = np.array([0.1, 0.7, 0.2, 0.5, 0.1])
_ROUND_SHARE = np.array([0.1, 0.25, 0.05, 0.0, 0.35])
_GIVES_MIN_TO_WIN = np.array([False, False, True, False, True])
_GIVES_LOSS_CODE = np.array([False, True, True, False, False])

_FLOORS = np.array([0, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5])
_PREMIUM = 1.1  # What those who pay more add to the log of the price.
_TASTES = 3  # The rank of the interaction between an ad and a request.
_WON, _OUTBID, _FILTERED = 0, 102, 200  # OpenRTB's loss codes.


class Auctions(NamedTuple):
    """Some bid requests. Every array is [rows] unless it says otherwise."""

    time: Floats  # epoch seconds, rising
    second: NDArray[np.bool_]  # whether the auction is second price
    floor: Floats
    codes: dict[str, Ints]  # each category's index into VALUES
    categories: Ints  # [rows, 3]: indexes into CATEGORIES, or -1 for none
    viewability: Floats  # NaN where the exchange does not say
    session_depth: Floats
    market_price: Floats  # the least bid that wins, which a bidder does not see

    def features(self, row: int) -> dict[str, Any]:
        """One row's `features`, as `/v1/predict` takes them."""
        return {name: VALUES[name][codes[row]] for name, codes in self.codes.items()} | {
            "categories": [CATEGORIES[code] for code in self.categories[row] if code >= 0],
            "viewability": None if np.isnan(self.viewability[row]) else float(self.viewability[row]),
            "session_depth": float(self.session_depth[row]),
        }


class Rates(NamedTuple):
    """The true chances for a shown ad."""

    p_click: Floats
    after_click: Floats  # of an install, given a click
    view_through: Floats  # of an install, given none

    @property
    def p_install(self) -> Floats:
        return self.p_click * self.after_click + (1 - self.p_click) * self.view_through

    def outcomes(self, rng: Generator) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Draw each ad's click and install."""
        click = rng.random(len(self.p_click)) < self.p_click
        return click, rng.random(len(click)) < np.where(click, self.after_click, self.view_through)


class Market:
    """A world of sites, rivals and ads, fixed by the seed."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([seed, 0])

        def effects(size: int, spread: ArrayLike, *shape: int) -> Floats:
            """Standardised over the traffic, so that every seed's market has about the same prices and rates."""
            drawn, share = rng.normal(size=(size, *shape)), _zipf(size)
            drawn -= share @ drawn
            scaled: Floats = drawn / np.sqrt(share @ drawn**2) * np.asarray(spread)
            return scaled

        def by_category(*shape: int, **spreads: float) -> dict[str, Floats]:
            return {name: effects(len(VALUES[name]), spread, *shape) for name, spread in spreads.items()}

        def by_ad(*shape: int) -> Floats:
            ads = np.arange(len(ADS))
            return (
                effects(8, 0.8, *shape)[ads % 8] + effects(24, 0.5, *shape)[ads % 24] + effects(len(ADS), 0.33, *shape)
            )

        self._price = by_category(exchange=0.15, domain=0.35, country=0.3, device_type=0.15, height=0.25, position=0.1)
        self._second_price = by_category(exchange=0.1, height=0.15)
        self._spread = by_category(exchange=0.2, domain=0.15)
        self._click = by_category(domain=0.35, device_type=0.25, height=0.3, position=0.25)
        self._install = by_category(domain=0.25, country=0.3, os=0.35)
        self._taste = by_category(_TASTES, country=0.45, device_type=0.45, os=0.45)
        # The last row is what -1, no category, picks.
        self._topic_taste = np.vstack((effects(len(CATEGORIES), 0.4, _TASTES), np.zeros(_TASTES)))
        self._topic_premium = np.append(effects(len(CATEGORIES), 0.7), 0)
        self._ad_click, self._ad_install, self._ad_taste = by_ad(), by_ad(), by_ad(_TASTES)
        self._site_topic = _pick(rng, len(CATEGORIES), len(VALUES["domain"]))
        self._site_floor = rng.integers(1, 6, len(VALUES["domain"])) + np.rint(3 * self._price["domain"]).astype(int)

    def draw(self, rng: Generator, rows: int, start: float, end: float) -> Auctions:
        """Auctions between two times in epoch seconds, each with its market price."""
        codes = {name: _pick(rng, len(values), rows) for name, values in VALUES.items()}
        level = self._site_floor[codes["domain"]] + rng.integers(0, 3, rows)
        categories = (self._site_topic[codes["domain"], None] + rng.integers(0, [1, 11, 12], (rows, 3))) + [0, 1, 12]
        auctions = Auctions(
            time=np.sort(np.floor(rng.uniform(start, end, rows))),
            second=rng.random(rows) < _SECOND_PRICE_SHARE[codes["exchange"]],
            floor=_FLOORS.take(level, mode="clip") * (rng.random(rows) < 0.7),
            codes=codes,
            categories=np.where(rng.random((rows, 3)) < [0.9, 0.5, 0.25], categories % len(CATEGORIES), -1),
            viewability=np.where(rng.random(rows) < 0.85, rng.beta(3, 2, rows).round(2), np.nan),
            session_depth=np.ceil(np.exp(rng.normal(1.2, 1.1, rows))),
            market_price=np.empty(0),
        )
        centre, spread, premium = self._rivals(auctions)
        rival = np.exp(centre + _PREMIUM * (rng.random(rows) < premium) + spread * rng.logistic(size=rows))
        rounded = rng.random(rows) < _ROUND_SHARE[codes["exchange"]]
        rival = np.where(rounded, np.ceil(rival / ROUND_PRICE) * ROUND_PRICE, rival)
        return auctions._replace(market_price=np.maximum(rival, auctions.floor))

    def win_probability(self, auctions: Auctions, bids: ArrayLike) -> Floats:
        """The true curves, [rows, bids], at bids that are [bids] or [rows, bids]."""
        offered = np.asarray(bids, np.float64)
        centre, spread, premium = (part[:, None] for part in self._rivals(auctions))

        def outbids(prices: Floats) -> Floats:
            lead = np.log(np.maximum(prices, 1e-30)) - centre
            return (1 - premium) * _sigmoid(lead / spread) + premium * _sigmoid((lead - _PREMIUM) / spread)

        rounded = _ROUND_SHARE[auctions.codes["exchange"], None]
        chance = (1 - rounded) * outbids(offered) + rounded * outbids(np.floor(offered / ROUND_PRICE) * ROUND_PRICE)
        return np.where(offered >= auctions.floor[:, None], chance, 0)

    def rates(self, auctions: Auctions, ads: Ints) -> Rates:
        """The truth if each auction showed its ad. ads: [rows], indexes into ADS."""
        taste = _total(self._taste, auctions) + self._topic_taste[auctions.categories].sum(1)
        match = np.tanh((taste * self._ad_taste[ads]).sum(1) / 2)
        seen = np.nan_to_num(auctions.viewability, nan=0.6)
        attention = 1.2 * np.exp(-((np.log(auctions.session_depth) - 1.2) ** 2))  # Highest a few pages into a visit.
        click = _total(self._click, auctions) + 0.35 * self._ad_click[ads] + 1.3 * match + attention
        install = _total(self._install, auctions) + 0.4 * self._ad_install[ads] + 0.6 * match
        return Rates(
            _sigmoid(click + 2.5 * seen**2 + 0.2 * _evening(auctions) - 5.85),
            _sigmoid(install - 2.2),
            _sigmoid(install - 7.1),
        )

    def log(self, rng: Generator, rows: int, start: float, end: float) -> dict[str, NDArray[Any]]:
        """A bidder's log and the `true_` columns, categories as their indexes. NaN is an empty cell."""
        auctions, ads = self.draw(rng, rows, start, end), _pick(rng, len(ADS), rows)
        exchange, price = auctions.codes["exchange"], auctions.market_price
        # The bidder knows the going rate roughly, and tries a far higher bid on one request in thirty.
        guess = 0.8 * self._rivals(auctions)[0] + rng.normal(0.24, 0.6, rows) + 1.5 * (rng.random(rows) < 1 / 30)
        bid = np.maximum(np.exp(guess).clip(0.01, 25).round(3), auctions.floor)
        filtered = _GIVES_LOSS_CODE[exchange] & (rng.random(rows) < 0.01)
        won = (bid >= price) & ~filtered
        rates = self.rates(auctions, ads)
        click, install = rates.outcomes(rng)
        return auctions.codes | {
            "time": auctions.time,
            "auction": auctions.second.astype(np.int64),
            "floor": auctions.floor,
            "categories": auctions.categories,
            "viewability": auctions.viewability,
            "session_depth": auctions.session_depth,
            **dict.fromkeys(ADS[0], ads),
            "bid": bid,
            "won": won,
            "price": np.where(won, np.where(auctions.second, price, bid), np.nan),
            "min_to_win": np.where(_GIVES_MIN_TO_WIN[exchange] & ~filtered, price, np.nan),
            "loss_code": np.where(
                _GIVES_LOSS_CODE[exchange], np.select([filtered, won], [_FILTERED, _WON], _OUTBID), np.nan
            ),
            "click": np.where(won, click, np.nan),
            "install": np.where(won, install, np.nan),
            "true_price": price,
            "true_p_click": rates.p_click,
            "true_p_install": rates.p_install,
        }

    def _rivals(self, auctions: Auctions) -> tuple[Floats, Floats, Floats]:
        """The centre and spread of the log of the best rival bid, and the chance that one who pays more is there."""
        seen = np.nan_to_num(auctions.viewability, nan=0.6)
        centre = _total(self._price, auctions) + 0.7 * seen - 0.1 * np.log(auctions.session_depth) - 0.35
        # Rivals shade their bids at first price, and by different amounts.
        centre += 0.15 * _evening(auctions) + auctions.second * (0.35 + _total(self._second_price, auctions))
        spread = np.where(auctions.second, 0.3, 0.22) * np.exp(_total(self._spread, auctions))
        return centre, spread, _sigmoid(self._topic_premium[auctions.categories].sum(1) - 2.2)


def write_market(folder: Path, rows: int, seed: int) -> None:
    """Write `train.parquet` with `rows` rows, `test.parquet` with a fifth as many and the truth, and `spec.toml`."""
    from bidcast.logs import simulator_files  # Drawing auctions needs neither pyarrow nor tqdm.

    simulator_files.write(folder, rows, seed)


def _total(effects: dict[str, Floats], auctions: Auctions) -> Floats:
    total: Floats = np.sum([effect[auctions.codes[name]] for name, effect in effects.items()], axis=0)
    return total


def _evening(auctions: Auctions) -> Floats:
    """1 at 20:00 UTC and −1 at 08:00, the same through each hour."""
    wave: Floats = np.cos((auctions.time // 3600 % 24 - 20) * np.pi / 12)
    return wave


def _sigmoid(logit: Floats) -> Floats:
    chance: Floats = (1 + np.tanh(logit / 2)) / 2
    return chance


def _zipf(size: int) -> Floats:
    share: Floats = 1 / np.arange(2, size + 2) ** 1.15
    return share / float(share.sum())


def _pick(rng: Generator, size: int, rows: int) -> Ints:
    return rng.choice(size, rows, p=_zipf(size))
