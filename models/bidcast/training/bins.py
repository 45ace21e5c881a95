"""Cutting prices into bins, and placing each row's evidence among them."""

import numpy as np

from bidcast.curve import Bins
from bidcast.features import Floats
from bidcast.settings import WinPriceSettings

_TAIL = 2.0 ** -np.arange(1, 7)
_PEAK_ROWS = 8


def cut(low: Floats, high: Floats, floor: Floats, top: float, settings: WinPriceSettings) -> list[float]:
    """Edges for `Bins`: equal counts of the prices and bids that the rows name, and a bin for each frequent price."""
    exact = low == high
    above = low > floor
    bounds = np.nextafter(low, 0)[above & ~exact & np.isinf(high)], high[~exact & np.isfinite(high)]
    marks = np.concatenate([low[exact & above if settings.censoring else exact], *bounds])

    prices, counts = np.unique(low[exact & above], return_counts=True)
    frequent = np.argsort(-counts, kind="stable")[: settings.peaks]
    peaks = prices[frequent[counts[frequent] >= max(_PEAK_ROWS, len(marks) / 2000)]]
    marks = marks[~np.isin(marks, peaks)]

    count = min(settings.bins, max(len(marks) // 25, 4))
    levels = np.linspace(0, 1, count + 1)[1:-1]
    if settings.censoring:
        # The outer bins of equal count are very wide, and a price spread evenly over one would distort the mean.
        levels = np.concatenate([levels, _TAIL[:3] / count, 1 - _TAIL / count, [1]])
    cuts = np.quantile(marks, levels, method="inverted_cdf") if len(marks) else marks
    edges = np.unique(np.concatenate([[0, top], cuts, peaks]).clip(max=top))
    return [float(edge) for edge in np.sort(np.concatenate([[0], edges, peaks]))]


def positions(bins: Bins, low: Floats, high: Floats, floor: Floats, censoring: bool) -> Floats:
    """[rows, 2]: where each row's interval starts and ends, on an axis along which bin k runs from k to k + 1.

    A seen price covers its whole bin. Under `censoring`, an interval that reaches down to the floor starts at 0,
    since any rival bid under the floor gives the same market price.
    """
    exact = low == high
    holding = (bins.start + bins.width).searchsorted(low).clip(max=len(bins) - 1)
    start = holding + ((low - bins.start[holding]) * bins.per_width[holding]).clip(0, 1)
    k, share = bins.locate(np.minimum(high, bins.top))
    end = np.where(high > bins.top, len(bins), k + share)
    open_below = (low <= floor) & (censoring | ~exact)
    # An interval too narrow for single precision counts as a seen price.
    whole = ~open_below & (exact | (end - start < 0.01))
    return np.stack([np.where(open_below, 0, np.where(whole, holding, start)), np.where(whole, holding + 1, end)], 1)


def marginal(places: Floats, weight: Floats, bins: int) -> Floats:
    """The mass of each bin for a model with no features: Turnbull's (1976) iteration, stopped while still smooth."""
    k = np.arange(bins)
    overlap = ((places[:, 1:] - k).clip(0, 1) - (places[:, :1] - k).clip(0, 1)).astype(np.float32)
    share = (weight / weight.sum()).astype(np.float32)
    mass = np.full(bins, 1 / bins, np.float32)
    for _ in range(20):
        mass = np.maximum(mass * ((share / (overlap @ mass)) @ overlap), 1e-12)
    # A bin that the sample happens to lack must stay within reach of the rows that do fall in it.
    reachable = k <= places[:, 0].max()
    smoothed: Floats = mass + reachable * 0.2 / len(places)
    return smoothed / smoothed.sum()


def extended(edges: list[float], baseline: list[float], top: float) -> tuple[list[float], list[float]]:
    """An earlier model's bins, with one more taken out of the open bin if bids now go well above them."""
    if top <= edges[-1] * 1.1:
        return edges, baseline
    return [*edges, top], [*baseline[:-1], baseline[-1] / 2, baseline[-1] / 2]


def grid(bins: Bins, baseline: list[float], points: int) -> list[float]:
    """At least `points` round bids up to the top, closest together where the prices are."""
    through = np.cumsum(baseline[:-1])
    quantiles = np.interp(np.linspace(0, 1, points + 1)[1:-1] * through[-1], through, bins.start[1:])
    rounded = {float(f"{price:.3g}") for price in quantiles if price > 0}
    bids = {bid for bid in rounded if bid < bins.top} | {bins.top}
    while len(bids) < points:  # Tied quantiles leave too few: halve the widest gap.
        ordered = np.array([0, *sorted(bids)])
        widest = np.diff(ordered).argmax()
        bids.add(float(f"{ordered[widest : widest + 2].mean():.4g}"))
    return sorted(bids)
