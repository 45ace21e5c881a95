"""One peer on one simulated log, from reading the file on, in a process of its own. `benchmarks.scale` runs it.

usage: python -m benchmarks.accuracy.timed_peer MODEL NAME TRAIN TEST SPEC SECONDS
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.accuracy import price_peers, response_peers
from benchmarks.accuracy.datasets import SIMULATED_STEPS, Dataset
from benchmarks.accuracy.stopping import Run

# No time for tuning is charged to a peer. LightGBM's settings were chosen on validation rows of another market.
PEERS = {
    "win_price": {
        "LightGBM": partial(price_peers.lightgbm_classifier, probes=2, one_hot=False, num_leaves=63),
        "pycox DeepHit": partial(price_peers.deephit, alpha=1, dropout=0.1, batch=1024),
    },
    "response": {
        "LightGBM": partial(response_peers.lightgbm, one_hot=True, num_leaves=15, learning_rate=0.1),
        "DeepCTR-Torch DCNv2": partial(response_peers.dcn, penalty=0.1, batch=2048),
    },
}


def main(model, name, train, test, spec, seconds):
    """Print the scores, when training ended, and how much of it came after the best rounds."""
    data, fit = Dataset("", Path(train), Path(test), Path(spec), SIMULATED_STEPS), PEERS[model][name]
    log = data.read(data.train)
    log, validation = (log.informative() if model == "win_price" else log.shown()).split(0.1)
    tasks = [{}] if model == "win_price" else [{"task": task} for task in log.tasks]
    fits, wasted, cut_short = [], 0, False
    for task in tasks:
        run = Run(validation=validation, deadline=time.time() + float(seconds) / len(tasks))
        fits.append(fit(log, run, **task))
        wasted, cut_short = wasted + time.time() - run.best_at, cut_short or run.cut_short
    ended, held = time.time(), data.read(data.test)
    if model == "win_price":
        scores = held.price_scores(fits[0](held))
    else:
        shown = held.shown()
        scores = shown.response_scores({task: predict(shown) for task, predict in zip(log.tasks, fits, strict=True)})
    print(json.dumps({"scores": scores, "ended": ended, "wasted": wasted, "cut_short": cut_short}))


if __name__ == "__main__":
    main(*sys.argv[1:])
