"""Teaching the win-price network from a log."""

from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from bidcast.bundle import Check, WinPriceModel
from bidcast.curve import Bins
from bidcast.features import Encoder, Floats
from bidcast.settings import WinPriceSettings
from bidcast.spec import Auction
from bidcast.training import bins
from bidcast.training.lesson import FEWEST_ROWS, Lesson, NothingToLearn, with_members
from bidcast.training.staging import StagedLog
from bidcast.training.store import Store
from bidcast.training.win_price import WinPriceNetwork, overlap

_GRID = 20
_BEYOND_BIDS = 0.2  # With this share of min_to_win above every bid, those bounds tell more than they distort.


class WinPriceLesson(Lesson):
    settings: WinPriceSettings

    def __init__(self, log: StagedLog, earlier: WinPriceModel | None) -> None:
        self.left_out = dict(log.left_out)
        usable = "low IS NOT NULL AND weight > 0"
        # Wins alone at first price show only what the bidder offered.
        first, telling = log.one(
            f"SELECT count(*), count(*) FILTER (told OR NOT won) FROM log WHERE {usable} AND NOT second"
        )
        self._first_price = bool(telling)
        if first and not telling:
            usable += " AND second"
            self.left_out["first price, with no loss or min_to_win in the log to show the market"] = first
        super().__init__(log, usable, log.spec.win_price.recency)
        self.rows = self.usable_rows
        if self.rows < FEWEST_ROWS:
            raise NothingToLearn(
                "a first-price log with no losses and no min_to_win shows what was bid, not what the market asked"
                if first and not telling
                else f"{self.rows} rows say anything about the market price, and it takes {FEWEST_ROWS}"
            )
        top, second, lost, bounded, self._mean_weight = log.one(
            "SELECT greatest(max(highest), max(low) FILTER (low = high)), count(*) FILTER (second), "
            f"count(*) FILTER (NOT won), count(*) FILTER (isfinite(high)), avg({self.weight_sql}) "
            f"FROM log WHERE {usable}"
        )
        if not bounded:
            raise NothingToLearn("the log has no win and no min_to_win, so nothing bounds the market price from above")
        if not top:
            raise NothingToLearn("every price and bid in the log is 0")
        counts: dict[Auction, int] = {"first": self.rows - second, "second": second}
        seen = sorted((auction for auction in counts if counts[auction]), key=counts.__getitem__, reverse=True)
        self.auctions = list(dict.fromkeys(seen + (earlier.auctions if earlier else [])))
        self.wins_only = not lost and (earlier is None or earlier.wins_only)

        (beyond,) = log.one(
            "SELECT avg((low > (SELECT max(bid) FROM log WHERE second))::INT) "
            "FROM log WHERE second AND told AND NOT won"
        )
        self._stop_at_bid = beyond is not None and beyond < _BEYOND_BIDS
        sample = log.sample(f"low, high, floor, bid, second, {self.weight_sql} AS weight", usable, self.rows, 100_000)
        (low, high, floor), weight = self._intervals(sample), sample["weight"].to_numpy()
        self.settings = with_members(log.spec.win_price, self.rows)
        if self.settings.smoothing is None:  # Smoothing trades noise for bias, and a large log has little noise.
            share = min(0.15 * 30_000 / self.rows, 0.3) * (self.rows < 200_000)
            self.settings = self.settings.model_copy(update={"smoothing": share})
        if earlier:
            self.settings = self.settings.continuing(earlier.settings)
            self.ranges, before = bins.extended(earlier.bins, earlier.baseline, top)
        else:
            self.ranges = bins.cut(low, high, floor, top, self.settings)
        self.bins = Bins(self.ranges)
        places = bins.positions(self.bins, low, high, floor, self.settings.floor_aware)
        marginal = bins.marginal(places, weight, self.bins)
        self.baseline: list[float] = bins.revived(before, marginal) if earlier else marginal.tolist()

    def examples(self, chunk: pa.Table) -> tuple[NDArray[np.int64], NDArray[Any], Floats]:
        (low, high, floor), second = self._intervals(chunk), chunk["second"].to_numpy()
        weight = self.weights(chunk)
        rows = np.flatnonzero(~np.isnan(low) & (weight > 0) & (second | self._first_price))
        places = bins.positions(self.bins, low[rows], high[rows], floor[rows], self.settings.floor_aware)
        return rows, places, weight[rows] / self._mean_weight

    def _intervals(self, rows: pa.Table) -> tuple[Floats, Floats, Floats]:
        """Each row's low, high and floor.

        A second-price loss's min_to_win is a true lower bound, but one that rises with the price itself. A likelihood
        of such bounds pushes the losses' mass ever higher. So where the bids reach those prices anyway, and wins show
        them without bias, a loss says only that the price was above the bid.
        """
        low, high, floor, bid, second = (rows[name].to_numpy() for name in ("low", "high", "floor", "bid", "second"))
        if self._stop_at_bid:
            low = np.where(second & np.isinf(high), np.fmin(low, np.maximum(np.nextafter(bid, np.inf), floor)), low)
        return low, high, floor

    def network(self, encoder: Encoder) -> WinPriceNetwork:
        return WinPriceNetwork(encoder, self.settings, self.bins, self.baseline)

    @torch.no_grad()
    def finish(self, network: WinPriceNetwork, store: Store, history: list[Check]) -> WinPriceModel:
        loss = plain = weight = 0.0
        for batch in store.held_out(torch.device("cpu")):
            loss += network(batch).gather(0, batch.fold[None]).sum().item()
            covered = overlap(batch.target, len(self.bins)) @ torch.tensor(self.baseline)
            plain -= (covered.log() * batch.weight).sum().item()
            weight += batch.weight.sum().item()
        return WinPriceModel(
            rows=store.rows,
            left_out=self.left_out,
            period=self.period,
            validation={"interval_loss": loss / weight, "interval_loss_without_features": plain / weight},
            history=history,
            settings=self.settings,
            bins=self.ranges,
            baseline=self.baseline,
            grid=bins.grid(self.bins, self.baseline, _GRID),
            auctions=self.auctions,
            wins_only=self.wins_only,
        )
