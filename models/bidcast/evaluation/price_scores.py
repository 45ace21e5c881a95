"""Each row's score of its win curve. They read only the curve, so models with different bins can be compared.

A curve claims nothing above the highest price that training saw, so all prices above `top` count as one outcome.
"""

import numpy as np

from bidcast.curve import Curves
from bidcast.features import Floats

# An exact price has a probability in one model and only a density in another. Both give one to a range of prices, so
# a price stands for its step of this fixed ladder, on which each rung is 5% above the last.
_LADDER = np.concatenate([[0], 1.05 ** np.arange(-430.0, 570)])
_LEAST = 1e-6  # No row costs more than −log of this.


def crps(curves: Curves, price: Floats, top: float) -> Floats:
    """∫ (P(win at b) − [b ≥ price])² db from 0 to the top, exactly. price: [rows], not under the floor."""
    price, end = np.minimum(price, top), np.full(len(price), top)

    def area(bids: Floats) -> Floats:
        return bids * curves.win_probability(curves.rows, bids) - curves.spend(curves.rows, bids)

    to_floor, to_top = _area_of_square(curves, np.stack([curves.floor, end]))
    score: Floats = to_top - to_floor - 2 * (area(end) - area(price)) + top - price
    return score


def _area_of_square(curves: Curves, bids: Floats) -> Floats:
    """∫ F² from 0 to each bid, where F is the curve without its floor: by parts, bid · F² − ∫ b d(F²)."""

    def moment(start: Floats, width: Floats, below: Floats, mass: Floats) -> Floats:
        return mass * (start * (2 * below + mass) + width * (below + 2 / 3 * mass))

    bins, rows = curves.bins, curves.rows
    whole = moment(bins.start, bins.width, curves.through - curves.mass, curves.mass).cumsum(1)
    k, share = bins.locate(bids)
    below, mass = curves.through[rows, k - 1], curves.mass[rows, k] * share
    area: Floats = bids * (below + mass) ** 2 - whole[rows, k - 1]
    return area - moment(bins.start[k], bins.width[k] * share, below, mass)


def interval_loss(curves: Curves, low: Floats, high: Floats, top: float) -> Floats:
    """−log P(low ≤ market price ≤ high). An exact price above the floor stands for its step on the ladder."""
    step, exact = _LADDER.searchsorted(np.minimum(low, top)), (low == high) & (curves.floor < low) & (low <= top)
    rung = np.maximum(_LADDER[step - 1], curves.floor)
    above = np.where(exact, rung, np.minimum(np.nextafter(low, -np.inf), top))
    up_to = np.where(exact, np.minimum(_LADDER[step], top), np.minimum(high, top))
    reached = np.where(high > top, 1, curves.win_probability(curves.rows, up_to))
    return -np.log(np.maximum(reached - curves.win_probability(curves.rows, above), _LEAST))
