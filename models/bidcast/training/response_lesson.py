"""Teaching the click and install network from a log."""

import math
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from bidcast.bundle import Check, Head, ResponseModel, Task
from bidcast.evaluation.response_scores import auc, normalized_entropy
from bidcast.features import Encoder, Floats
from bidcast.settings import ResponseSettings
from bidcast.spec import seconds
from bidcast.training.lesson import FEWEST_ROWS, Lesson, NothingToLearn, with_members
from bidcast.training.response import ResponseNetwork
from bidcast.training.staging import StagedLog
from bidcast.training.store import Store

# In a large log, more quiet rows than this for each click or install cost time and add almost nothing.
_QUIET_ROWS_PER_EVENT = 8
_FEWEST_QUIET_ROWS = 300_000
_TOTAL_ROWS = 1_000_000
_SLICE = 4096


class ResponseLesson(Lesson):
    settings: ResponseSettings

    def __init__(self, log: StagedLog, earlier: ResponseModel | None, seed: int) -> None:
        super().__init__(log, "won AND weight > 0 AND (click IS NOT NULL OR install IS NOT NULL)")
        self._random = np.random.default_rng(seed)
        self._mature = math.inf
        if window := seconds(log.spec.install_window):
            (last,) = log.one("SELECT max(time) FROM log")
            if last is None:
                self.notes.append("install_window is not applied, since the log has no times")
            else:
                self._mature = last - window
        late = f"coalesce(time > '{self._mature!r}'::DOUBLE, false)"
        install = f"CASE WHEN NOT {late} THEN install END"
        labels = {
            "click": "click",
            "install": install,
            "install_after_click": f"CASE WHEN click THEN {install} END",
            "install_after_view": f"CASE WHEN NOT click THEN {install} END",
        }
        # For each head: the rows and the weight with the event, then those without it.
        self._tally = {
            head: log.one(
                f"SELECT count(*) FILTER (y), coalesce(sum(w) FILTER (y), 0), count(*) FILTER (NOT y), "
                f"coalesce(sum(w) FILTER (NOT y), 0) FROM (SELECT {label} AS y, {self.weight_sql} AS w "
                f"FROM log WHERE {self.usable})"
            )
            for head, label in labels.items()
        }
        lost, immature, events, self._mean_weight = log.one(
            f"SELECT count(*) FILTER (NOT won), count(*) FILTER ({self.usable} AND install IS NOT NULL AND {late}), "
            f"count(*) FILTER ({self.usable} AND (click OR {install})), avg({self.weight_sql}) FILTER ({self.usable}) "
            "FROM log"
        )
        reasons = {
            "lost, so no ad was shown": lost,
            "no label, or a weight of 0": log.rows - lost - self.usable_rows,
            "from installs only: within install_window of the log's end": immature,
        }
        self.left_out = {reason: rows for reason, rows in reasons.items() if rows}

        self.tasks = list(earlier.rates) if earlier else [task for task in _TASKS if self._learnable(task)]
        for head in self.tasks:  # Training one task alone would move the layers that the other depends on.
            if self._tally[head][0] + self._tally[head][2] < FEWEST_ROWS:
                why = " outside the install_window" if head == "install" and immature else ""
                raise NothingToLearn(f"it predicts {head}s, and too few rows{why} have that label")
        if not self.tasks:
            raise NothingToLearn("; ".join(self.notes) or "no shown ad has a click or install label")
        quiet = self.usable_rows - events
        enough = max(_QUIET_ROWS_PER_EVENT * events, _FEWEST_QUIET_ROWS)
        self._kept = min(enough / max(quiet, 1), 1) if log.spec.response.rebalance else 1
        self.rows = events + round(quiet * self._kept)
        self.settings = with_members(log.spec.response, self.rows)
        self.heads, self.encoded = self._choose_heads(), list[str]()
        self._earlier = earlier
        if earlier:
            self.settings = self.settings.continuing(earlier.settings)
            self.heads, self.encoded = earlier.heads, earlier.encoded

    def _learnable(self, task: Task) -> bool:
        yes, _, no, _ = self._tally[task]
        if yes + no and (yes + no < FEWEST_ROWS or not yes or not no):
            self.notes.append(f"no {task} model: {yes} of {yes + no} usable shown ads have {task} = 1")
            return False
        return bool(yes)

    def _choose_heads(self) -> list[Head]:
        after_click, after_view, install = (
            self._tally[head] for head in ("install_after_click", "install_after_view", "install")
        )
        every_click_known = after_click[0] + after_click[2] + after_view[0] + after_view[2] == install[0] + install[2]
        if len(self.tasks) == 2 and self.log.spec.response.funnel and every_click_known:
            return ["click", "install_after_click", "install_after_view"]
        return [*self.tasks]

    def examples(self, chunk: pa.Table) -> tuple[NDArray[np.int64], NDArray[Any], Floats]:
        click, install = (chunk[task].cast(pa.float64()).to_numpy() for task in _TASKS)
        install = np.where(chunk["time"].to_numpy() > self._mature, np.nan, install)
        labels = {
            "click": click,
            "install": install,
            "install_after_click": np.where(click == 1, install, np.nan),
            "install_after_view": np.where(click == 0, install, np.nan),
        }
        target = np.column_stack([labels[head] for head in self.heads])
        chance = np.where((click == 1) | (install == 1), 1, self._kept)
        weight = self.weights(chunk) / chance / self._mean_weight
        usable = chunk["won"].to_numpy() & (weight > 0) & ~np.isnan(target).all(1)
        rows = np.flatnonzero(usable & (self._random.random(len(chunk)) < chance))
        return rows, target[rows], weight[rows]

    def network(self, encoder: Encoder) -> ResponseNetwork:
        if not self._earlier:
            categories = encoder.request.categories + encoder.ad.categories
            self.encoded = [c for c in categories if len(encoder.vocabularies[c].known) < self.settings.encode_under]
        return ResponseNetwork(encoder, self.settings, self.heads, self.encoded)

    @torch.no_grad()
    def measure(self, network: ResponseNetwork, store: Store) -> None:
        super().measure(network, store)
        if self.encoded:
            network.target_encoding.measure(store.in_order())
        rows, weight = torch.zeros(2, 2, len(self.heads), dtype=torch.float64)
        for batch in store.in_order():
            classes = torch.stack([batch.target == 1, batch.target == 0]).double()
            rows += classes.sum(1)
            weight += batch.weight.double() @ classes
        if self.settings.rebalance:
            # Down-sampling by label only shifts the logit, so each class is weighted as if it had not been sampled.
            network.balance.copy_(torch.where(rows > 0, rows / weight, 1))
            # Not quite: the likeliest rows would then have almost no non-events, and be learnt poorly.
            network.balance[1] = (network.balance[1] * 4).minimum(network.balance.amax(0))
            network.calibration.intercept[:, 0] = (network.balance[1] / network.balance[0]).log()
        odds = weight * network.balance + 0.5
        if network.bias is not None:
            network.bias[:] = (odds[0] / odds[1]).log()

    def finish(self, network: ResponseNetwork, store: Store, history: list[Check]) -> ResponseModel:
        held_out = store.held_out(torch.device("cpu"))
        with torch.no_grad():
            each = [network.logits(batch.request, batch.ad, batch.floor, None, batch.fold) for batch in held_out]
        logits = torch.cat(
            [x[batch.fold, :, torch.arange(x.shape[2])] for x, batch in zip(each, held_out, strict=True)]
        )
        target, weight = torch.cat([batch.target for batch in held_out]), torch.cat([b.weight for b in held_out])
        for head in range(len(self.heads)):
            if self.settings.calibrate and (known := ~target[:, head].isnan()).any():
                rows = logits[known, head], target[known, head], weight[known]
                network.calibration.fit(head, *rows, settled=bool(self._earlier))
        if self.settings.calibrate and store.folds > store.members:
            self._match_totals(network, store)

        validation: dict[str, float] = {}
        labels = target if len(self.heads) < 3 else torch.stack([target[:, 0], target[:, 1].fmax(target[:, 2])], 1)
        for task, p, label in zip(self.tasks, network.rates(logits.T[None])[0], labels.T, strict=True):
            scored = [column[~label.isnan()].double().numpy() for column in (p, label, weight)]
            if 0 < scored[1].sum() < len(scored[1]):
                validation |= {f"{task}_auc": auc(*scored), f"{task}_ne": normalized_entropy(*scored)}
        rates = dict(self._earlier.rates) if self._earlier else {}
        for task in self.tasks:
            _, yes, _, no = self._tally[task]
            if yes:
                rates[task] = yes / (yes + no)
        return ResponseModel(
            rows=self.usable_rows,
            left_out=self.left_out,
            period=self.period,
            validation=validation,
            history=history,
            settings=self.settings,
            rates=rates,
            heads=self.heads,
            encoded=self.encoded,
        )

    @torch.no_grad()
    def _match_totals(self, network: ResponseNetwork, store: Store) -> None:
        """Where few rows are held out, their events fix the calibration's shape well enough, but not its level."""
        batches = islice(store.in_order(_SLICE), _TOTAL_ROWS // _SLICE)
        parts = [(network.logits(b.request, b.ad, b.floor, None, b.fold), b.target.T, b.weight) for b in batches]
        logits, target, weight = (torch.cat(part, -1) for part in zip(*parts, strict=True))
        for head, label in enumerate(target):
            if (known := ~label.isnan()).any():
                network.calibration.match_total(
                    head, logits[..., known], label[known], weight[known], bool(self._earlier)
                )


_TASKS: tuple[Task, Task] = ("click", "install")
