"""bidcast's side: train a bundle, and score a test log through the Predictor that serves it."""

import json
import tempfile
from pathlib import Path

import numpy as np

from bidcast.features import HOUR, WEEKDAY, Inputs
from bidcast.predictor import Predictor
from bidcast.spec import Spec
from bidcast.values import QUARTER


def write_spec(source: Path, target: Path, model: str, settings: dict):
    """The spec at `source` with one model's settings."""
    lines = [f"{name} = {json.dumps(value)}\n" for name, value in settings.items()]
    target.write_text(f"{source.read_text()}\n[{model}]\n{''.join(lines)}")
    return target


def train_and_score(data, model, settings, seeds):
    from bidcast.training.pipeline import train

    test = data.read(data.test)
    with tempfile.TemporaryDirectory() as folder:
        bundle, spec = Path(folder, "bundle"), write_spec(data.spec, Path(folder, "spec.toml"), model, settings)
        for seed in range(seeds):
            train([data.train], Spec.load(spec), bundle, seed=seed, only=model)
            yield score(bundle, test)


def score(bundle, test):
    predictor, scores = Predictor.load(bundle), {}
    if predictor.bins:
        priced = test.priced()
        curves = predictor.score(_inputs(predictor, priced)).curves
        scores |= priced.price_scores(curves.win_probability(curves.rows[:, None], priced.grid))
    if predictor.tasks:
        shown = test.shown()
        rates = predictor.score(_inputs(predictor, shown)).rates
        scores |= shown.response_scores(dict(zip(predictor.tasks, rates.T, strict=True)))
    return scores


def _inputs(predictor, log):
    rows = log.table.to_pylist()
    if "time" in log:
        for row in rows:
            row[HOUR] = row[WEEKDAY] = row["time"].timestamp() // QUARTER
    request, ad = predictor.encoder.request.encode(rows), predictor.encoder.ad.encode(rows)
    return Inputs(request, ad, np.arange(len(rows)), log.numbers("floor", 0), log.second)
