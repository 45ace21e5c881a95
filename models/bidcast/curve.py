"""The market price's distribution, and what follows from it.

The network gives the distribution of the best rival bid over bins. The market price is the greater of that bid and
the floor, so all that lies under the floor becomes the jump at the floor.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bidcast.features import Floats, Ints, Singles


class Bins:
    """Ascending ranges of prices (start, end], each spread evenly. One that starts where it ends is a single price.

    The first is the price 0, and only a single price may have a gap after it. After them all comes one open bin for
    whatever lies above `top`, of which nothing more is known.
    """

    def __init__(self, ranges: Sequence[tuple[float, float]]) -> None:
        self.top = ranges[-1][1]
        self.start: Floats = np.array([start for start, _ in ranges] + [self.top])
        self.end: Floats = np.array([end for _, end in ranges] + [np.inf])
        self.width: Floats = np.append((self.end - self.start)[:-1], 0)
        self.middle = self.start + self.width / 2
        self.per_width = np.divide(1, self.width, out=np.zeros_like(self.width), where=self.width > 0)
        # The bins that a bid can stop in. A single price needs no look of its own if the next bin starts there.
        self.stops: Ints = np.append(np.diff(self.start[:-1]) > 0, True).nonzero()[0]

    def __len__(self) -> int:
        return len(self.start)

    def locate(self, prices: Floats) -> tuple[Ints, Floats]:
        """The first bin that a bid of each price does not wholly cover, and the share of it that it does."""
        k = self.end.searchsorted(prices, "right")
        return k, np.maximum(prices - self.start[k], 0) * self.per_width[k]


class Curves:
    """The win-probability curves of some requests. `rows` and `bids` broadcast against each other."""

    def __init__(self, bins: Bins, mass: Singles, floor: Floats) -> None:
        """mass: [requests, bins]; floor: [requests]."""
        self.bins, self.floor = bins, floor
        self.mass: Floats = mass.astype(np.float64)
        self.through: Floats = self.mass.cumsum(1)
        self.rows: Ints = np.arange(len(floor))

    def win_probability(self, rows: Ints, bids: Floats) -> Floats:
        k, share = self.bins.locate(bids)
        at = rows * len(self.bins) + k
        covered: Floats = np.minimum(self.through.take(at - 1) + self.mass.take(at) * share, 1)
        return covered * (bids >= self.floor[rows])

    def spend(self, rows: Ints, bids: Floats) -> Floats:
        """E[market price × won], for bids at or above the floor: what a second-price bid pays on average."""
        return self._moment(rows, bids) + self._lift_to_floor[rows]

    def expected_price(self) -> Floats:
        """The mean of min(market price, top). NaN where the floor is above the top."""
        return np.where(self.floor > self.bins.top, np.nan, self._moments[:, -1] + self._lift_to_floor)

    def median_price(self) -> Floats:
        """The least bid that wins half the time. NaN where none up to the top does."""
        k = (self.through >= 0.5).argmax(1)
        at = self.rows * len(self.bins) + k
        price = self.bins.start[k] + self.bins.width[k] * (1 - (self.through.take(at) - 0.5) / self.mass.take(at))
        unknown = (k == len(self.bins) - 1) | (self.floor > self.bins.top)
        return np.where(unknown, np.nan, np.maximum(price, self.floor))

    @cached_property
    def _moments(self) -> Floats:
        return (self.mass * self.bins.middle).cumsum(1)

    @cached_property
    def _lift_to_floor(self) -> Floats:
        """What the mean gains when every rival bid under the floor is raised to it."""
        return self.floor * self.win_probability(self.rows, self.floor) - self._moment(self.rows, self.floor)

    def _moment(self, rows: Ints, bids: Floats) -> Floats:
        """E[rival bid × (rival bid ≤ bid)]."""
        k, share = self.bins.locate(bids)
        at = rows * len(self.bins) + k
        moment: Floats = self._moments.take(at - 1) + self.mass.take(at) * share * (self.bins.start[k] + bids) / 2
        return moment
