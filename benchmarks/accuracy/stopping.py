"""How long a peer trains: a set number of rounds, or until its validation loss stops falling or its time is up."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from benchmarks.accuracy.logs import Log

_ROUND = 250_000  # A network is validated after this many rows, or after each pass over a smaller log.


@dataclass
class Run:
    """One fit. With a validation log, `rounds` becomes the best round, which a refit on all the rows then repeats."""

    seed: int = 0
    validation: Log | None = None
    rounds: int = 0
    deadline: float = math.inf
    best_at: float = math.nan
    cut_short: bool = False
    _least: float = math.inf

    def improves(self, rounds, loss):
        if better := loss < self._least:
            self._least, self.rounds, self.best_at = loss, rounds, time.time()
        return better

    def ends(self, rounds, patience):
        self.cut_short = time.time() > self.deadline
        return self.cut_short or rounds - self.rounds >= patience


class Peer(NamedTuple):
    fit: Callable  # (log, run, **settings) -> a function from a log to its predictions
    grid: list[dict]

    def tune(self, log, loss, **fixed):
        """The settings and rounds with the least `loss(validation, predictions)` on the latest fifth of the log."""
        earlier, validation = log.split()
        tried = []
        for settings in self.grid:
            run = Run(validation=validation)
            predict = self.fit(earlier, run, **fixed, **settings)
            tried.append((loss(validation, predict(validation)), settings, run.rounds))
        return min(tried, key=lambda trial: trial[0])[1:]


def boost(run, design, examples, log, one_hot, **parameters):
    """LightGBM. `examples(log)` gives the arguments of a Dataset."""
    import lightgbm

    parameters = {"bagging_fraction": 0.8, "bagging_freq": 1, "feature_fraction": 0.7, "verbose": -1} | parameters
    parameters |= {"seed": run.seed, "max_cat_to_onehot": 100_000 if one_hot else 4, "cat_smooth": 50}
    rows = lightgbm.Dataset(**examples(log), categorical_feature=design.categories)
    if run.validation is None:
        return lightgbm.train(parameters, rows, run.rounds)

    def check(state):
        run.improves(state.iteration + 1, state.evaluation_result_list[0][2])
        if run.ends(state.iteration + 1, patience=20):
            raise lightgbm.EarlyStopException(run.rounds - 1, state.evaluation_result_list)

    return lightgbm.train(parameters, rows, 1000, [rows.create_valid(**examples(run.validation))], callbacks=[check])


def descend(run, network, rows, learn, loss):
    """Train a torch module with its library's own loop, `learn(indexes)`, and leave it at its best round."""
    rng, parts = np.random.default_rng(run.seed), []
    for rounds in range(1, 1000 if run.validation else run.rounds + 1):
        parts = parts or np.array_split(rng.permutation(rows), math.ceil(rows / _ROUND))
        learn(parts.pop())
        if run.validation:
            if run.improves(rounds, loss()):
                best = copy.deepcopy(network.state_dict())
            if run.ends(rounds, patience=3):
                network.load_state_dict(best)
                return
