"""The bid that earns the most."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidcast.curve import Curves
from bidcast.features import Floats, Ints


class Bids(NamedTuple):
    """One entry for each ad. NaN where there is no bid, or where the market is unknown."""

    bid: Floats
    win_probability: Floats
    expected_cost: Floats
    expected_surplus: Floats


def best_bids(
    curves: Curves | None, rows: Ints, value: Floats, cap: Floats, floor: Floats, second: NDArray[np.bool_]
) -> Bids:
    """At second price, the cap; at first price, the optimum of the curve. All arguments but `curves` are [ads]."""
    bid = np.where(second & (cap >= floor), cap, np.nan)
    if curves is None:
        unknown = np.full_like(bid, np.nan)
        return Bids(bid, unknown, unknown, unknown)
    known = (cap >= floor) & (floor <= curves.bins.top)
    if len(first := (known & ~second).nonzero()[0]):
        bid[first] = first_price_bids(curves, rows[first], value[first], cap[first])
    win = np.where(known, curves.win_probability(rows, np.fmax(bid, 0)), np.nan)
    cost = np.where(known, bid, np.nan)
    if len(paid := (second & (win > 0)).nonzero()[0]):
        mean = curves.spend(rows[paid], bid[paid]) / win[paid]
        cost[paid] = np.minimum(np.maximum(mean, floor[paid]), bid[paid])  # Only rounding takes it outside.
    return Bids(bid, win, cost, (value - cost) * win)


def first_price_bids(curves: Curves, rows: Ints, value: Floats, cap: Floats) -> Floats:
    """The b between the floor and the cap that maximises (value − b) · P(win at b), exactly.

    Within a bin the curve is a line, so the surplus is a parabola with its peak in closed form. The best bid is the
    best of those peaks, each held within its bin, the floor and the cap.
    """
    bins = curves.bins
    cap = np.minimum(cap, bins.top)
    # A bin of one price needs no look: the bin after it starts at that price.
    k = np.unique(bins.locate(bins.start[bins.start <= cap.max()])[0])
    start = np.maximum(bins.start[k], curves.floor[:, None])
    room = bins.start[k] + bins.width[k] - start
    slope = curves.mass[:, k] * bins.per_width[k]
    height = (curves.through[:, k - 1] + slope * (start - bins.start[k])) * (room >= 0)
    slope *= room > 0
    lead = height / np.maximum(slope, 1e-300)

    left = value[:, None] - start[rows]
    reach = cap[:, None] - start[rows]
    step = np.maximum(np.minimum(np.minimum((left - lead[rows]) / 2, room[rows]), reach), 0)
    surplus = (left - step) * (height[rows] + slope[rows] * step) * (reach >= 0)
    best = surplus.argmax(1)
    bid: Floats = np.minimum(start[rows, best] + step[np.arange(len(rows)), best], cap)
    return bid
