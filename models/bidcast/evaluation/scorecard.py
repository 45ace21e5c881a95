"""One model's scores, summed as the log streams by."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from bidcast.evaluation.facts import EVENTS, Event, Facts, Measures
from bidcast.evaluation.jackknife import BLOCKS, Estimate, estimate, replicates
from bidcast.evaluation.response_scores import log_losses, ranked_auc
from bidcast.features import Floats, Ints

_LOSSES = ("crps", "mae", "price_loss", "interval_loss", *(f"{event}_log_loss" for event in EVENTS))
# A probability is counted at its level: levels are under 1% apart in odds, and none straddles a bucket of the ECE.
_BUCKETS = np.arange(20) / 20
_LEVELS = np.union1d(1 / (1 + np.exp(-np.arange(-17, 10, 1 / 150))), _BUCKETS)


class Group(NamedTuple):
    """Rows with about the same predicted probability."""

    predicted: float
    happened: Estimate


class Scorecard:
    def __init__(self) -> None:
        self.rows = defaultdict[str, int](int)  # How many each loss covers.
        self._losses = defaultdict[str, Floats](lambda: np.zeros((BLOCKS, 2)))  # The weight, and the weighted loss.
        # The weight of events, of non-events and of predicted events.
        self._levels = defaultdict[Event, Floats](lambda: np.zeros((3, BLOCKS, len(_LEVELS))))

    def add(self, measures: Measures, facts: Facts, block: Ints) -> None:
        for name in _LOSSES:
            if name in measures and len(rows := np.flatnonzero(~np.isnan(measures[name]))):
                self.rows[name] += len(rows)
                for column, amount in enumerate((facts.weight, facts.weight * measures[name])):
                    self._losses[name][:, column] += np.bincount(block[rows], amount[rows], BLOCKS)
        for event in EVENTS:
            if f"p_{event}" in measures and len(rows := np.flatnonzero(~np.isnan(facts.label(event)))):
                p, label = measures[f"p_{event}"][rows], facts.label(event)[rows]
                at = block[rows] * len(_LEVELS) + _LEVELS.searchsorted(p, "right") - 1
                for sums, amount in zip(self._levels[event], (label, 1 - label, p), strict=True):
                    np.add.at(sums.reshape(-1), at, facts.weight[rows] * amount)

    @np.errstate(divide="ignore", invalid="ignore")
    def scores(self) -> dict[str, Floats]:
        """The jackknife's replicates of each score."""
        scores = {name: replicates(sums[:, 1]) / replicates(sums[:, 0]) for name, sums in self._losses.items()}
        for event, levels in self._levels.items():
            events, others, predicted = map(replicates, levels)
            happened, weight = events.sum(1), (events + others).sum(1)
            scores[f"{event}_calibration"] = predicted.sum(1) / happened
            if event == "win":
                gaps = np.add.reduceat(predicted - events, _LEVELS.searchsorted(_BUCKETS), 1)
                scores["win_ece"] = np.abs(gaps).sum(1) / weight
            else:
                rate = np.where((happened > 0) & (happened < weight), happened / weight, np.nan)
                scores[f"{event}_ne"] = scores[f"{event}_log_loss"] / log_losses(rate, rate)
                scores[f"{event}_auc"] = ranked_auc(events, others)
        return scores

    @np.errstate(divide="ignore", invalid="ignore")
    def reliability(self, event: Event) -> list[Group]:
        """The rows from the least likely to the most, in groups that expect equally many clicks or installs.

        Wins are not rare, so their groups hold equally many rows.
        """
        events, others, predicted = self._levels[event]
        groups = np.clip(np.count_nonzero(events) // 10, 3, 10)  # Fewer where there are few events.
        size = (events + others if event == "win" else predicted).sum(0).cumsum()
        starts = np.unique(size.searchsorted(np.arange(groups) / groups * size[-1], "right"))
        events, others, predicted = (replicates(np.add.reduceat(x, starts, 1)) for x in (events, others, predicted))
        weight = events + others
        return [
            Group(float(predicted[0, k] / weight[0, k]), estimate(events[:, k] / weight[:, k]))
            for k in np.flatnonzero(weight[0])
        ]
