"""What other bids would have won, spent and earned on the log's auctions.

The log often only bounds the market price, and then cannot decide a bid that falls between the bounds. Dropping such
rows would bias the result, since whether a row can be decided depends on how it ended. So every row stays, and each
figure is a range: from all that is undecided going one way, to all of it going the other.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from bidcast.bid import best_bids
from bidcast.bundle import Manifest, Task
from bidcast.curve import Curves
from bidcast.errors import BidcastError
from bidcast.evaluation.facts import Facts, without_features
from bidcast.evaluation.jackknife import Estimate, block_sums, estimate, replicates
from bidcast.features import Floats, Ints
from bidcast.logs.evidence import Mask
from bidcast.predictor import Scores
from bidcast.wire import Value

FACTORS = np.arange(1, 21) / 20


class Policy(Struct):
    """One way of bidding. Pairs are the least and the most that the log allows. Money is per thousand auctions."""

    name: str
    undecided: float  # The share of auctions whose outcome or payment the log does not decide.
    win_rate: tuple[float, float]
    spend: tuple[float, float]
    surplus: tuple[float, float]
    estimated_surplus: Estimate  # With the undecided auctions filled in from the model's curve.


class Replayed(Struct):
    rows: int
    value: Value
    as_first_price: bool
    policies: list[Policy]
    best_factor: float
    by_factor: list[Policy]


class Replay:
    def __init__(self, manifests: Sequence[Manifest], value: Value | None, as_first_price: bool) -> None:
        """The first bundle has a win-price model. The second, if there is one, bids too where it can."""
        self.value, self._as_first_price = value or _default_value(manifests[0]), as_first_price
        self._worth: dict[Task, float] = {"click": self.value.click, "install": self.value.install}
        needed = {task for task, worth in self._worth.items() if worth}
        if lacking := needed - set(manifests[0].tasks):
            raise BidcastError(f"--value-{min(lacking)}: model {manifests[0].model} does not predict {min(lacking)}s")
        self._bidders = [manifest for manifest in manifests if manifest.win_price and needed <= set(manifest.tasks)]
        self._sums: Floats = np.zeros(())
        self.rows = self.first_price_rows = 0

    def add(self, scores: Sequence[Scores], facts: Facts, block: Ints) -> None:
        known, second = ~np.isnan(facts.low), facts.second & (not self._as_first_price)
        if not known.any() or not (curves := scores[0].curves):
            return
        predicted = [dict(zip(m.tasks, s.rates.T, strict=True)) for m, s in zip(self._bidders, scores, strict=False)]
        values = [self._value(rates, len(known)) for rates in predicted]
        bids = [
            best_bids(own.curves, curves.rows, value, value, curves.floor, second).bid
            for own, value in zip(scores, values, strict=False)
        ]
        # A fixed factor at its best: it leaves second-price bids alone, and goes up to a floor that is worth paying.
        shaded = np.maximum(np.where(second, 1, FACTORS[:, None]) * values[0], np.minimum(curves.floor, values[0]))
        happened = {t: np.where(np.isnan(facts.label(t)), p, facts.label(t)) for t, p in predicted[0].items()}
        bounds = np.fmax(facts.low, 0), np.fmax(facts.high, 0)
        results = outcomes(curves, np.vstack([shaded, *bids]), self._value(happened, len(known)), second, *bounds)
        self._sums = self._sums + block_sums(block, facts.weight * known, results.transpose(2, 0, 1))
        self.rows += int(known.sum())
        self.first_price_rows += int((known & ~second).sum())

    @np.errstate(divide="ignore", invalid="ignore")
    def result(self) -> Replayed:
        weight, *sums = replicates(self._sums).transpose(1, 2, 0)
        *means, estimated = np.array(sums) / weight

        def policy(name: str, k: int) -> Policy:
            undecided, *ends = (float(mean[k, 0]) for mean in means)
            win_rate, spend, surplus = zip(ends[::2], ends[1::2], strict=True)
            return Policy(name, undecided, win_rate, spend, surplus, estimate(estimated[k]))

        full = len(FACTORS) - 1
        best = full - int(estimated[full::-1, 0].argmax())
        names = ("recommended", "against")[: len(self._bidders)]
        policies = [policy(name, k) for k, name in enumerate(names, len(FACTORS))]
        policies += [policy("best fixed shading", best), policy("full value", full)]
        by_factor = [policy(f"{factor:g}", k) for k, factor in enumerate(FACTORS)]
        return Replayed(self.rows, self.value, self._as_first_price, policies, float(FACTORS[best]), by_factor)

    def _value(self, rates: dict[Task, Floats], rows: int) -> Floats:
        return sum((1000 * self._worth[task] * p for task, p in rates.items()), np.full(rows, self.value.cpm))


def outcomes(curves: Curves, bids: Floats, value: Floats, second: Mask, low: Floats, high: Floats) -> Floats:
    """[9, policies, rows]: 1, then the fields of `Policy`. bids: [policies, rows], NaN for none; the rest [rows]."""
    bids = np.fmax(bids, -1)
    surely, maybe, most = bids >= high, bids >= low, np.minimum(bids, high)
    cheapest, dearest = np.where(second, low, bids), np.where(second, most, bids)
    worst, best = (value - dearest) * maybe, (value - cheapest) * maybe
    worst, best = np.where(surely, worst, np.minimum(worst, 0)), np.where(surely, best, np.maximum(best, 0))

    def cumulative(prices: Floats) -> tuple[Floats, Floats]:
        spend = curves.spend(curves.rows, np.maximum(prices, curves.floor)) * (prices >= curves.floor)
        return curves.win_probability(curves.rows, prices), spend

    (under, spend_under), (reached, spend) = cumulative(np.nextafter(low, -np.inf)), cumulative(most)
    inside = np.where(high > curves.bins.top, 1, curves.win_probability(curves.rows, np.minimum(high, curves.bins.top)))
    earned = np.where(second, value * (reached - under) - (spend - spend_under), (value - bids) * (reached - under))
    expected = np.clip(earned / np.maximum(inside - under, 1e-12), worst, best)
    undecided = maybe & (~surely | (cheapest < dearest))
    spends = cheapest * surely, dearest * maybe
    return np.array([np.ones_like(bids), undecided, surely, maybe, *spends, worst, best, expected])


def _default_value(manifest: Manifest) -> Value:
    """Twice the mean market price in training: most auctions are then worth winning, and shading matters."""
    curves = without_features(manifest, np.zeros(1)).curves
    assert curves
    return Value(cpm=float(f"{2 * curves.expected_price()[0]:.2g}"))
