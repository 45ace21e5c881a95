"""The peers' curve and bid arithmetic, over a whole batch at once."""

import numpy as np


class Market:
    """Piecewise-linear win curves. A segment rises over its width, then is flat up to the next knot."""

    def __init__(self, bins: list[list[float]]) -> None:
        self.top = bins[-1][1]
        self.knots, ends = np.array([*bins, [self.top, self.top]]).T.copy()
        self.widths = ends - self.knots
        self.spans = np.append(np.diff(self.knots), 0)  # Only a segment of one price can span more than its width.
        self.sloped = np.append(self.widths[:-1] > 0, True)  # The last, above the top, is never won.
        self.inverse = np.divide(1, self.widths, out=np.zeros_like(self.widths), where=self.widths > 0)


class Batch:
    def __init__(self, market: Market, mass: np.ndarray, floor: np.ndarray) -> None:
        """mass: [requests, segments]."""
        self.market, self.floor, self.mass = market, floor, mass.astype(np.float64)
        self.after = self.mass.cumsum(1)
        self.before = self.after - self.mass * market.sloped
        self.slope = self.mass * market.inverse
        strips = (self.before + self.after) * (market.spans / 2)
        self.area = strips.cumsum(1) - strips
        self.rows = np.arange(len(floor))
        self.under_floor = self._at(self.rows, floor)[1]

    def curve(self, grid: np.ndarray) -> np.ndarray:
        segment = self.market.knots.searchsorted(grid, "right") - 1
        win = self.before[:, segment] + self.slope[:, segment] * (grid - self.market.knots[segment])
        return win * (grid >= self.floor[:, None])

    def mean(self) -> np.ndarray:
        return self.market.top - self.area[:, -1] + self.under_floor

    def median(self) -> np.ndarray:
        market, segment = self.market, (self.after < 0.5).sum(1)
        share = (0.5 - self.before[self.rows, segment]) / self.mass[self.rows, segment]
        price = np.maximum(market.knots[segment] + share * market.widths[segment], self.floor)
        return np.where(segment < len(market.knots) - 1, price, np.nan)

    def bids(self, rows: np.ndarray, value: np.ndarray, cap: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
        """Each ad's bid, chance of winning, cost and surplus. NaN where the cap is under the floor."""
        able = cap >= self.floor[rows]
        bid = np.where(able, cap, np.nan)
        shaded = np.flatnonzero(able & ~second)
        if len(shaded):
            bid[shaded] = self._shade(rows[shaded], value[shaded, None], cap[shaded, None])
        win, area = self._at(rows, bid)
        # Integrating by parts, a second-price winner saves the area under the curve from the floor to the bid.
        cost = bid - second * (area - self.under_floor[rows]) / np.maximum(win, 1e-300)
        return [bid, win, cost, (value - cost) * win]

    def _at(self, rows: np.ndarray, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The curve's height at each price, and the area under it up to there."""
        segment = self.market.knots.searchsorted(prices, "right") - 1
        past, start = prices - self.market.knots[segment], self.before[rows, segment]
        height = start + self.slope[rows, segment] * past
        return height, self.area[rows, segment] + past * (start + height) / 2

    def _shade(self, rows: np.ndarray, value: np.ndarray, cap: np.ndarray) -> np.ndarray:
        """The best of each segment's own best bid, which has a closed form."""
        used = min(self.market.knots.searchsorted(cap.max(), "right"), len(self.market.knots) - 1)
        ends, slope = self.market.knots[1 : used + 1], self.slope[:, :used]
        intercept = self.after[:, :used] - slope * ends
        root = intercept / np.maximum(slope, 1e-200)
        low, high = np.maximum(self.market.knots[:used], self.floor[:, None])[rows], np.minimum(ends, cap)
        bids = np.minimum(np.maximum((value - root[rows]) / 2, low), high)
        surplus = (value - bids) * (intercept[rows] + slope[rows] * bids)
        surplus[low > high] = -1
        return bids[np.arange(len(rows)), surplus.argmax(1)]
