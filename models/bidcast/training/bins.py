"""Cutting prices into bins, and placing each row's evidence among them."""

from itertools import compress, pairwise

import numpy as np

from bidcast.curve import Bins
from bidcast.features import Floats
from bidcast.settings import WinPriceSettings

_TAIL = 2.0 ** -np.arange(1, 7)
_PEAK_ROWS = 5

Ranges = list[tuple[float, float]]


def cut(low: Floats, high: Floats, floor: Floats, top: float, settings: WinPriceSettings) -> Ranges:
    """Equal counts of the prices and bids that the rows name, and a bin for each frequent price."""
    exact = low == high
    above = low > floor
    bounds = np.nextafter(low, 0)[above & ~exact & np.isinf(high)], high[~exact & np.isfinite(high)]
    marks = np.concatenate([low[exact & above if settings.floor_aware else exact], *bounds])

    prices, counts = np.unique(low[exact & above], return_counts=True)
    frequent = np.argsort(-counts, kind="stable")[: settings.peaks]
    peaks = prices[frequent[counts[frequent] >= max(_PEAK_ROWS, len(marks) / 5000)]]
    marks = marks[~np.isin(marks, peaks)]

    count = min(settings.bins, max(len(marks) // 25, 4))
    levels = np.linspace(0, 1, count + 1)[1:-1]
    if settings.floor_aware:
        # The outer bins of equal count are very wide, and a price spread evenly over one would distort the mean.
        levels = np.concatenate([levels, _TAIL[:3] / count, 1 - _TAIL / count, [1]])
    cuts = np.quantile(marks, levels, method="inverted_cdf") if len(marks) else marks
    edges = np.unique(np.concatenate([[0, top], cuts, peaks]).clip(max=top))
    between = list(pairwise(edges.tolist()))
    # Where prices are whole numbers, say, nothing lies between two neighbouring peaks.
    empty = np.isin(edges[:-1], peaks) & np.isin(edges[1:], peaks) & (np.histogram(marks, edges)[0] == 0)
    return sorted([(price, price) for price in [0.0, *peaks.tolist()]] + list(compress(between, ~empty)))


def positions(bins: Bins, low: Floats, high: Floats, floor: Floats, floor_aware: bool) -> Floats:
    """[rows, 2]: where each row's interval starts and ends, on an axis along which bin k runs from k to k + 1.

    A seen price covers its whole bin. Under `floor_aware`, an interval that reaches down to the floor starts at 0,
    since any rival bid under the floor gives the same market price.
    """
    exact = low == high
    after = bins.locate(low)[0]
    holding = after - (bins.end[after - 1] == low)  # Of two bins that end at a price, the later is that price's own.
    start = holding + ((low - bins.start[holding]) * bins.per_width[holding]).clip(0, 1)
    k, share = bins.locate(np.minimum(high, bins.top))
    end = np.where(high > bins.top, len(bins), k + share)
    open_below = (low <= floor) & (floor_aware | ~exact)
    # An interval too narrow for single precision counts as a seen price.
    whole = ~open_below & (exact | (end - start < 0.01))
    return np.stack([np.where(open_below, 0, np.where(whole, holding, start)), np.where(whole, holding + 1, end)], 1)


def marginal(places: Floats, weight: Floats, bins: Bins) -> Floats:
    """The mass of each bin for a model with no features: Turnbull's (1976) iteration, stopped while still smooth."""
    k = np.arange(len(bins))
    overlap = ((places[:, 1:] - k).clip(0, 1) - (places[:, :1] - k).clip(0, 1)).astype(np.float32)
    share = (weight / weight.sum()).astype(np.float32)
    # Every bin starts equal, but for the one under the lowest price or bid, which may stand for a long range.
    mass = np.ones(len(bins), np.float32)
    mass[1] = np.clip(bins.width[1] / np.median(bins.width[bins.width > 0]), 1, len(bins) / 3)
    for _ in range(20):
        mass = np.maximum(mass * ((share / (overlap @ mass)) @ overlap), 1e-12)
    # A bin that the sample happens to lack must stay within reach of the rows that do fall in it.
    reachable = k <= places[:, 0].max()
    smoothed: Floats = mass + reachable * 0.2 / len(places)
    return smoothed / float(smoothed.sum())


def extended(ranges: Ranges, baseline: list[float], top: float) -> tuple[Ranges, list[float]]:
    """An earlier model's bins, with one more taken out of the open bin if bids now go well above them."""
    if top <= ranges[-1][1] * 1.1:
        return ranges, baseline
    return [*ranges, (ranges[-1][1], top)], [*baseline[:-1], baseline[-1] / 2, baseline[-1] / 2]


def revived(baseline: list[float], today: Floats) -> list[float]:
    """An earlier baseline, raised where prices now fall that it all but ruled out. Training could not climb so far."""
    mass = np.where(today > 20 * np.array(baseline), today, baseline)
    return [float(share) for share in mass / mass.sum()]


def grid(bins: Bins, baseline: list[float], points: int) -> list[float]:
    """At least `points` round bids up to the top, closest together where the prices are."""
    through = np.cumsum(baseline[:-1])
    quantiles = np.interp(np.linspace(0, 1, points + 1)[1:-1] * through[-1], through, bins.end[:-1])
    rounded = {float(f"{price:.3g}") for price in quantiles if price > 0}
    bids = {bid for bid in rounded if bid < bins.top} | {bins.top}
    while len(bids) < points:  # Tied quantiles leave too few: halve the widest gap.
        ordered = np.array([0, *sorted(bids)])
        widest = np.diff(ordered).argmax()
        bids.add(float(f"{ordered[widest : widest + 2].mean():.4g}"))
    return sorted(bids)
