"""Scoring a bundle on a log, in one pass and bounded memory."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bidcast.bundle import Manifest
from bidcast.errors import BidcastError
from bidcast.evaluation.facts import Facts, Rules, without_features
from bidcast.evaluation.jackknife import BLOCKS
from bidcast.evaluation.replay import Replay
from bidcast.evaluation.results import WON_ONLY, Results, Score, side_by_side
from bidcast.evaluation.sample import Sample
from bidcast.evaluation.scorecard import Scorecard
from bidcast.logs.reader import read_log
from bidcast.logs.scoring import score_chunk
from bidcast.predictor import Predictor
from bidcast.spec import Spec, seconds
from bidcast.wire import Value


class Evaluation:
    """Reads the log, and leaves its findings in `results`."""

    def __init__(
        self,
        predictor: Predictor,
        logs: Sequence[Path],
        against: Predictor | None = None,
        *,
        value: Value | None = None,
        as_first_price: bool = False,
        tolerance: float = 0.0,
    ) -> None:
        """`value` and `as_first_price` are for the replay. `tolerance` is the share by which a loss may be worse."""
        self.logs, self.predictors = logs, [predictor, against] if against else [predictor]
        self.manifests = [each.manifest for each in self.predictors]
        if against and against.spec.currency != predictor.spec.currency:
            currencies = f"{predictor.spec.currency} and {against.spec.currency}"
            raise BidcastError(f"the two bundles' prices cannot be compared: they are in {currencies}")
        self._replay = Replay(self.manifests, value, as_first_price) if predictor.bins else None
        self._warnings: list[str] = []
        self.rules = Rules(
            predictor.spec.model_copy(update={"auction": predictor.auction}),
            min((each.bins.top for each in self.predictors if each.bins), default=None),
            self._mature_time(),
        )
        self.cards = {role: Scorecard() for role in ("baseline", "model", "against")[: 1 + len(self.predictors)]}
        self.sample = Sample()
        self._random = np.random.default_rng(0)
        self._rows = self._timed = 0
        self._left_out, self._overlap, self._kinds = Counter[str](), Counter[str](), Counter[tuple[bool, bool]]()
        for chunks in _in_step(logs, self.predictors):
            self._add(chunks)
        self.results = self._results(tolerance)

    def _mature_time(self) -> float:
        window = max(seconds(each.spec.install_window) if "install" in each.tasks else 0 for each in self.predictors)
        if not window:
            return math.inf
        spec = self.predictors[0].spec
        bare = spec.model_copy(update={"request": {}, "ad": {}, "columns": spec.columns | {"request": ""}})
        if (last := _last_time(self.logs, bare)) is None:
            self._warnings.append("install_window is not applied, since the log has no times")
            return math.inf
        return last - window

    def _add(self, chunks: Sequence[pa.Table]) -> None:
        facts, left_out = self.rules.facts(chunks[0])
        self._left_out += left_out
        self._count(chunks[0], facts)
        self.sample.add(chunks, facts)
        block, floor = (self._random.random(len(chunks[0])) * BLOCKS).astype(np.int64), chunks[0]["floor"].to_numpy()
        tasks = [manifest.tasks for manifest in (self.manifests[0], *self.manifests)]
        for slices in zip(*map(score_chunk, self.predictors, chunks), strict=True):
            rows, scores = slices[0][0], [scores for _, scores in slices]
            known, baseline = facts.take(rows), without_features(self.manifests[0], floor[rows])
            for card, own, own_tasks in zip(self.cards.values(), (baseline, *scores), tasks, strict=True):
                card.add(self.rules.measure(own, own_tasks, known), known, block[rows])
            if self._replay:
                self._replay.add(scores, known, block[rows])

    def _count(self, chunk: pa.Table, facts: Facts) -> None:
        time, bounded = chunk["time"].to_numpy(), facts.take(~np.isnan(facts.low))
        self._rows += len(chunk)
        self._timed += len(chunk) - chunk["time"].null_count
        for kind, rows in enumerate(np.bincount(2 * bounded.won + ~np.isnan(bounded.price))):
            self._kinds[kind >= 2, kind % 2 == 1] += int(rows)
        for model, periods in {manifest.model: _periods(manifest) for manifest in self.manifests}.items():
            inside = np.any([(first <= time) & (time <= last) for first, last in periods], axis=0)
            self._overlap[model] += int(inside.sum())

    def _results(self, tolerance: float) -> Results:
        own, *others = self.manifests
        scores = side_by_side(self.cards, self._kinds, tolerance)
        replay = self._replay.result() if self._replay and self._replay.rows else None
        if list(+self._kinds) == [(True, False)]:
            self._warnings.append("prices are not scored: wins with no market price show only what was bid")
            scores, replay = {name: s for name, s in scores.items() if name.startswith(("click", "install"))}, None
        name = str(self.logs[0]) + (f" and {len(self.logs) - 1} more" if len(self.logs) > 1 else "")
        if not scores:
            reasons = [*self._warnings, *(f"{rows:,} rows left out of {why}" for why, rows in self._left_out.items())]
            wanted = f"no row has an outcome that model {own.model} predicts ({', '.join(_abilities(own))})"
            raise BidcastError(f"{name}: nothing to score: {'; '.join([wanted, *reasons])}")
        worse = [f"{key} is significantly worse" for key, score in scores.items() if score.verdict == "worse"]
        for other in others:
            worse += [f"it does not predict {what}" for what in _abilities(other) if what not in _abilities(own)]
            if not worse and not any(score.verdict for score in scores.values()):
                raise BidcastError(f"{name}: too few rows have an outcome that both bundles predict to compare them")
        warnings = [*dict.fromkeys([*self._warnings, *self._cautions(scores)])]
        against = others[0].model if others else None
        left_out = dict(self._left_out)
        return Results(own.model, against, own.spec.currency, self._rows, left_out, scores, replay, warnings, worse)

    def _cautions(self, scores: dict[str, Score]) -> Iterator[str]:
        for manifest in self.manifests:
            if rows := self._overlap[manifest.model]:
                yield (
                    f"the log overlaps the training period of model {manifest.model} in {rows:,} of {self._rows:,} "
                    "rows, so its scores may be too good"
                )
            if not (self._timed and _periods(manifest)):
                yield "without times, it cannot be checked that these rows were not trained on"
            if manifest.win_price and manifest.win_price.wins_only:
                yield f"model {manifest.model} is wins_only: it saw no lost auction, so its market may look too cheap"
        for task in self.manifests[0].tasks:
            if f"{task}_ne" not in scores:
                yield f"{task}s are not scored: no shown ad has a label that counts"
            elif math.isnan(scores[f"{task}_ne"].low):
                yield f"too few {task}s, or too few ads without one, to score them in full"
        if self.manifests[0].win_price and not self._kinds.total():
            yield "prices are not scored: no row says anything about the market price"
        if "win_log_loss" in scores and scores["win_log_loss"].covers == WON_ONLY:
            yield "the log has no lost auction, so the scores of winning reward any model that always expects a win"
        if self._replay and "interval_loss" in scores and not self._replay.first_price_rows:
            yield "every auction is second price, where shading gains nothing; --as-first-price replays them as first"


def _abilities(manifest: Manifest) -> list[str]:
    return ["prices"] * bool(manifest.win_price) + [f"{task}s" for task in manifest.tasks]


def _periods(manifest: Manifest) -> list[tuple[float, float]]:
    return [model.period for model in (manifest.win_price, manifest.response) if model and model.period]


def _last_time(logs: Sequence[Path], spec: Spec) -> float | None:
    lasts = (pc.max(chunk["time"]).as_py() for chunk in read_log(logs, spec, label="finding the log's end"))
    return max((last for last in lasts if last is not None), default=None)


def _in_step(logs: Sequence[Path], predictors: Sequence[Predictor]) -> Iterator[list[pa.Table]]:
    """The same rows as each bundle's own spec reads them, since their features may differ."""
    streams = [filter(len, read_log(logs, each.spec, ads=bool(each.tasks), label="evaluating")) for each in predictors]
    held = [next(stream, ()) for stream in streams]
    while rows := min(map(len, held)):
        yield [chunk[:rows] for chunk in held]
        held = [chunk[rows:] or next(stream, ()) for chunk, stream in zip(held, streams, strict=True)]
    if any(held):
        raise BidcastError(f"{logs[0]}: the two bundles' specs do not read the same number of rows from it")
