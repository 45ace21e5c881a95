"""Where a model is wrong, and what it leans on, judged on a sample of the log."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bidcast.curve import Curves
from bidcast.evaluation.facts import EVENTS, Facts, Measures, Rules
from bidcast.features import HOUR, WEEKDAY, Floats, Ints
from bidcast.logs.encoding import encode
from bidcast.logs.scoring import score_chunk
from bidcast.predictor import Predictor

_FEWEST_ROWS = 30
_IMPORTANCE_ROWS = 10_000
_IMPORTANCE_LOSSES = {"interval_loss": "market price", "click_log_loss": "clicks", "install_log_loss": "installs"}


class Segment(NamedTuple):
    feature: str
    value: str
    rows: int
    predicted: float
    actual: float
    z: float  # Predicted less actual, in standard errors.
    beyond_chance: bool = False  # At the 5% level, allowing for how many segments were looked at.


class Diagnosis:
    def __init__(self, predictor: Predictor, rules: Rules, sample: pa.Table) -> None:
        """`sample` is in random order."""
        self._predictor, self._rules, self._sample = predictor, rules, sample
        self.facts = rules.facts(sample)[0]

    def worst_segments(self, count: int) -> dict[str, list[Segment]]:
        """For wins, clicks and installs, the feature values whose predicted total is furthest from the actual one."""
        facts, measures = self.facts, self._measure(self._sample, self.facts)
        pairs: dict[str, tuple[Floats, Floats]] = {
            event: (measures[f"p_{event}"], facts.label(event)) for event in EVENTS if f"p_{event}" in measures
        }
        if "win" in pairs and not (facts.win == 0).any():  # With no loss in the log, only prices can tell.
            pairs = {"price": (measures["expected_price"], facts.price)} | pairs
            del pairs["win"]
        splits = list(self._splits())
        found = {name: _segments(splits, *pair, facts.weight, name != "price") for name, pair in pairs.items()}
        return {name: segments[:count] for name, segments in found.items() if segments}

    def importance(self) -> dict[str, dict[str, float]]:
        """For each target, the share by which its loss rises when one feature is shuffled among the rows."""
        sample, facts = self._sample[:_IMPORTANCE_ROWS], self.facts.take(slice(_IMPORTANCE_ROWS))

        def losses(table: pa.Table) -> dict[str, float]:
            measures = self._measure(table, facts)
            names = [name for name in _IMPORTANCE_LOSSES if name in measures]
            return {_IMPORTANCE_LOSSES[name]: float(np.nansum(measures[name] * facts.weight)) for name in names}

        plain, moved = losses(sample), np.roll(np.arange(len(sample)), 1)
        rises: dict[str, dict[str, float]] = {target: {} for target, loss in plain.items() if loss}
        for column in self._predictor.manifest.columns:
            if column.name != WEEKDAY:
                key, name = ("time", "time") if column.name == HOUR else (f"feature.{column.name}", column.name)
                shuffled = losses(sample.set_column(sample.column_names.index(key), key, sample[key].take(moved)))
                for target, by_feature in rises.items():
                    if column.side == "request" or target != _IMPORTANCE_LOSSES["interval_loss"]:
                        by_feature[name] = shuffled[target] / plain[target] - 1
        return {target: by_feature for target, by_feature in rises.items() if by_feature}

    def _measure(self, table: pa.Table, facts: Facts) -> Measures:
        slices = score_chunk(self._predictor, table)
        parts = [self._rules.measure(scores, self._predictor.tasks, facts.take(rows)) for rows, scores in slices]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _splits(self) -> Iterator["_Split"]:
        """Categories and tags by value, as the model sees them, and numbers by quarter."""
        predictor, every = self._predictor, np.arange(len(self._sample))
        encoder = predictor.encoder
        inputs = encode(self._sample, encoder, predictor.spec, predictor.auction)
        yield _Split("auction", every, inputs.second.astype(np.int64), ["first price", "second price"])
        for side, features in ((encoder.request, inputs.request), (encoder.ad, inputs.ad)):
            members = {name: (every, features.ids[:, k]) for k, name in enumerate(side.categories)}
            for k, name in enumerate(side.tags):
                own = features.tag_slots % len(side.tags) == k
                members[name] = features.tag_slots[own] // len(side.tags), features.tags[own]
            for name, (rows, ids) in members.items():
                vocabulary, (distinct, codes) = encoder.vocabularies[name], np.unique(ids, return_inverse=True)
                spelling = {number: str(text) for text, number in reversed(vocabulary.items())}
                spelling |= {vocabulary.unknown: "(rare or new)", vocabulary.missing: "(missing)"}
                yield _Split(name, rows, codes, [spelling[number] for number in distinct])
            for name, numbers in zip(side.numbers, features.numbers.T, strict=True):
                if len(given := numbers[~np.isnan(numbers)]):
                    cuts = np.unique(np.quantile(given, [0.25, 0.5, 0.75, 1], method="lower"))
                    starts = ["", *(f"over {cut:g}, " for cut in cuts)]
                    labels = [f"{start}up to {cut:g}" for start, cut in zip(starts, cuts, strict=False)]
                    yield _Split(name, every, cuts.searchsorted(numbers), [*labels, "(missing)"])


class _Split(NamedTuple):
    feature: str
    rows: Ints  # [members]
    codes: Ints  # [members]: indexes into `values`
    values: list[str]


def _segments(splits: list[_Split], p: Floats, y: Floats, weight: Floats, is_event: bool) -> list[Segment]:
    counts = ~np.isnan(y)
    p, y, weight = (np.where(counts, column, 0) for column in (p, y, weight))
    # A segment with no event shows almost no variance of its own, so it gets at least what the model expects.
    event_weight = (weight**2 @ y) / (weight @ y) if y.any() else weight.max()
    expected_variance = event_weight * weight * p * (1 - p) * is_event
    columns = counts, weight, weight * p, weight * y, (weight * (p - y)) ** 2, expected_variance
    found = []
    for split in splits:
        rows, total, predicted, actual, *variances = (np.bincount(split.codes, c[split.rows]) for c in columns)
        z = (predicted - actual) / np.sqrt(np.maximum(np.maximum(*variances), 1e-300))
        for k in np.flatnonzero((rows >= _FEWEST_ROWS) & (rows < counts.sum())):
            means = predicted[k] / total[k], actual[k] / total[k]
            found.append(Segment(split.feature, split.values[k], int(rows[k]), *means, z[k]))
    limit = NormalDist().inv_cdf(1 - 0.025 / max(len(found), 1))
    found.sort(key=lambda segment: -abs(segment.z))
    return [segment._replace(beyond_chance=abs(segment.z) > limit) for segment in found]


def curves_of(predictor: Predictor, table: pa.Table) -> Curves:
    """The curves of all the rows of a small table."""
    parts = [scores.curves for _, scores in score_chunk(predictor, table) if scores.curves]
    mass = np.concatenate([part.mass for part in parts], dtype=np.float32)
    return Curves(parts[0].bins, mass, table["floor"].to_numpy())
