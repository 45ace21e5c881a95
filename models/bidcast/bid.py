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
    k = bins.stops[bins.start[bins.stops] <= cap.max()]

    # For each request and bin: the stretch from the bin, or the floor, to the next bin, and the curve's line over it.
    start = np.maximum(bins.start[k], curves.floor[:, None])
    room = bins.start[k + 1] - start
    slope = curves.mass.take(k, 1) * bins.per_width[k] * (room > 0)
    height = (curves.through.take(k, 1) - slope * room) * (room >= 0)
    lines = np.array([start, np.maximum(room, 0), slope, height, (start + height / np.maximum(slope, 1e-300)) / 2])

    # For each ad and bin: how far into the bin to bid, and what that earns. These arrays are large, so work in place.
    start, room, slope, height, step = lines.take(rows, 1)
    if len(capped := (cap < value).nonzero()[0]):
        reach = cap[capped, None] - start[capped]
        room[capped] = np.minimum(room[capped], np.maximum(reach, 0))
        height[capped] *= reach >= 0
    np.subtract(value[:, None] / 2, step, out=step)
    np.minimum(step, room, out=step).clip(0, np.inf, out=step)
    bids = np.add(start, step, out=start)
    surplus = np.multiply(slope, step, out=slope)
    surplus += height
    surplus *= np.subtract(value[:, None], bids, out=height)
    best: Floats = np.minimum(bids[np.arange(len(rows)), surplus.argmax(1)], np.minimum(cap, bins.top))
    return best
