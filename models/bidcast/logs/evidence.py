"""What each row of a log says about the market price, which is the least bid that would have won."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bidcast.errors import BidcastError
from bidcast.features import Floats
from bidcast.spec import Spec

WON, OUTBID = 0, 102  # OpenRTB's loss codes

Mask = NDArray[np.bool_]


class Evidence(NamedTuple):
    """The market price lies in [low, high]. Both are NaN where the row says nothing."""

    low: Floats  # never under the floor
    high: Floats  # infinite where only a lower bound is known
    second: Mask  # whether the auction is second price
    highest: Floats  # the greatest of the row's bid and prices; NaN where the row says nothing
    left_out: Counter[str]  # rows, by the reason why they say nothing
    mended: Counter[str]  # rows, by what was wrong with them


def market_evidence(chunk: pa.Table, spec: Spec) -> Evidence:
    """`chunk` is from `read_log`. A tie wins, so a loss puts the price strictly above the bid."""
    floor, bid, price, least, code, auction, won = (
        chunk[name].to_numpy() for name in ("floor", "bid", "price", "min_to_win", "loss_code", "auction", "won")
    )
    untyped = np.isnan(auction)
    second = np.where(untyped, spec.auction == "second", auction == 2)
    offered = np.where(won & ~second & np.isnan(bid), price, bid)  # At first price, what was paid is the bid.
    above_bid = np.fmax(np.nextafter(bid, np.inf), floor)

    # The first of these that fits a row applies.
    paid = second & won & ~np.isnan(price)
    outbid = second & ~won
    told = ~np.isnan(least)
    seen = np.select([paid, outbid, told], [price, np.nan, least], np.nan)
    exact = ~np.isnan(seen)
    low = np.select([exact, won], [np.maximum(seen, floor), floor], np.fmax(above_bid, least))
    high = np.select([exact, won], [low, np.maximum(offered, floor)], np.inf)

    left_out: Counter[str] = Counter()
    silent = np.zeros(len(chunk), bool)
    for reason, rows in {
        "lost for a reason other than price": ~np.isnan(code) & (code != WON) & (code != OUTBID),
        "won, with no bid or price": won & np.isnan(high),
        "lost, with no bid": ~won & np.isnan(bid) & ~told,
        "lost, with a bid under the floor": ~won & (bid < floor) & ~told,
    }.items():
        left_out[reason] = int((rows & ~silent).sum())
        silent |= rows
    if spec.auction is None and (untyped & ~silent).any():
        raise BidcastError(
            'the log has prices with no auction type: set auction = "first" or "second" in the spec, '
            "or give each row its type in an `auction` column"
        )
    mended = {
        "price over the bid": exact & won & (seen > bid),
        "price under the floor": seen < floor,
        "won with a bid under the floor": ~exact & won & (offered < floor),
    }
    highest = np.fmax.reduce([bid, np.where(won, price, np.nan), least, np.where(exact | won, high, np.nan)])
    low, high, highest = (np.where(silent, np.nan, bound) for bound in (low, high, highest))
    counts = Counter({fault: int((rows & ~silent).sum()) for fault, rows in mended.items()})
    return Evidence(low, high, second, highest, +left_out, +counts)
