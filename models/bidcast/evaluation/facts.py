"""What a log says happened, and what a model said of the same rows."""

from collections import Counter
from typing import Literal, NamedTuple, get_args

import numpy as np
import pyarrow as pa

from bidcast.bundle import Manifest, Task
from bidcast.curve import Bins, Curves
from bidcast.evaluation import price_scores
from bidcast.evaluation.response_scores import log_losses
from bidcast.features import Floats
from bidcast.logs.evidence import Mask, market_evidence
from bidcast.predictor import Scores
from bidcast.spec import Spec

Event = Literal["win", Task]
EVENTS: tuple[Event, ...] = get_args(Event)

# Each row's predictions and losses by name, NaN where the row does not count.
Measures = dict[str, Floats]


class Facts(NamedTuple):
    """Every array is [rows], and NaN where the log does not say."""

    weight: Floats
    won: Mask
    second: Mask
    bid: Floats
    low: Floats  # The market price lies in [low, high].
    high: Floats
    price: Floats  # The market price, where the exchange told it.
    win: Floats  # The labels of the three events, 1 or 0.
    click: Floats
    install: Floats

    def take(self, rows: slice | Mask) -> "Facts":
        return Facts._make(column[rows] for column in self)

    def label(self, event: Event) -> Floats:
        return {"win": self.win, "click": self.click, "install": self.install}[event]


class Rules(NamedTuple):
    """What decides which rows count. Two bundles are scored under the same rules."""

    spec: Spec
    top: float | None  # The highest price that every win-price model has seen. None if there is no such model.
    mature: float  # Installs of a later time may not have come yet.

    def facts(self, chunk: pa.Table) -> tuple[Facts, Counter[str]]:
        """Also how many rows were left out of some scores, by reason."""
        weight, won, bid, floor, time = (chunk[name].to_numpy() for name in ("weight", "won", "bid", "floor", "time"))
        click, install = (chunk[task].cast(pa.float64()).to_numpy() for task in get_args(Task))
        late = time > self.mature
        left_out = Counter({"installs: within install_window of the log's end": int((late & (install >= 0)).sum())})
        low = high = np.full(len(chunk), np.nan)
        second = np.zeros(len(chunk), bool)
        if self.top is not None:
            evidence = market_evidence(chunk, self.spec)
            beyond, second = (floor > self.top) & ~np.isnan(evidence.low), evidence.second
            low, high = np.where(beyond, np.nan, [evidence.low, evidence.high])
            reasons = {**evidence.left_out, "the floor is above the highest price in training": int(beyond.sum())}
            left_out.update({f"prices: {reason}": rows for reason, rows in reasons.items()})
        win = np.where(~np.isnan(low) & (bid >= floor), won, np.nan)
        # A first-price win at the floor is exact too, but counting it would let the bidder's habits pick the rows.
        told = (low == high) & (second | ~np.isnan(chunk["min_to_win"].to_numpy()))
        price, install = np.where(told, low, np.nan), np.where(late, np.nan, install)
        return Facts(weight, won, second, bid, low, high, price, win, click, install), +left_out

    def measure(self, scores: Scores, tasks: list[Task], facts: Facts) -> Measures:
        measures = {f"p_{task}": p for task, p in zip(tasks, scores.rates.T, strict=True)}
        if (curves := scores.curves) and self.top is not None:
            known, price = ~np.isnan(facts.low), facts.price
            seen = ~np.isnan(price)
            loss = price_scores.interval_loss(curves, np.fmax(facts.low, 0), np.fmax(facts.high, 0), self.top)
            measures |= {
                "interval_loss": np.where(known, loss, np.nan),
                "price_loss": np.where(seen, loss, np.nan),
                "crps": np.where(seen, price_scores.crps(curves, np.fmax(price, 0), self.top), np.nan),
                "mae": np.abs(np.fmin(curves.median_price(), curves.bins.top) - price),
                "expected_price": curves.expected_price(),
                "p_win": curves.win_probability(curves.rows, np.fmax(facts.bid, 0)),
            }
        events = [event for event in EVENTS if f"p_{event}" in measures]
        return measures | {f"{e}_log_loss": log_losses(measures[f"p_{e}"], facts.label(e)) for e in events}


def without_features(manifest: Manifest, floor: Floats) -> Scores:
    """What the training log says with no features: one distribution of rival bids, and one rate for each task."""
    market, rates = manifest.win_price, manifest.response.rates.values() if manifest.response else ()
    mass = np.tile(np.array(market.baseline if market else [], np.float32), (len(floor), 1))
    return Scores(Curves(Bins(market.bins), mass, floor) if market else None, np.tile([*rates], (len(floor), 1)))
