"""Training at scale on simulated logs: time, memory and scores beside the peers, a warm start, and two processes.

Each run is a process of its own with all the cores, timed from its start, so imports and reading count. bidcast's
time also includes its calibration and ONNX export. Run nothing else meanwhile.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from benchmarks.accuracy import bundles, datasets
from benchmarks.accuracy.tables import print_table
from benchmarks.accuracy.timed_peer import PEERS

from bidcast.logs.simulator import DAY, TRAIN_SPAN, Market
from bidcast.logs.simulator_files import write_log

SHOWN = ("CRPS", "ANLP", "surplus %", "click NE", "click total", "install NE", "install total")
TITLES = {"win_price": "win price", "response": "click and install"}
TORCHRUN = ("-m", "torch.distributed.run", "--master-addr", "127.0.0.1", "--nproc-per-node", "2")
EPOCHS = (0.125, 0.25, 0.5, 1, 2, 3, 4, 6)


class Result(NamedTuple):
    seconds: float
    memory: int  # the peak of the resident bytes of all its processes
    scores: dict
    to_best: float | None = None
    cut_short: bool = False

    def row(self, rows):
        cost = {
            "seconds": f"{self.seconds:.1f}" + " (time limit)" * self.cut_short,
            "rows/s": f"{rows / self.seconds:,.0f}",
            "peak MB": f"{self.memory / 1e6:,.0f}",
        }
        return cost | {name: self.scores[name] for name in SHOWN if name in self.scores}

    def loss(self, model):
        return (
            self.scores["CRPS"] if model == "win_price" else (self.scores["click NE"] + self.scores["install NE"]) / 2
        )


def watch(*arguments):
    """Run Python. Returns when it started and ended, its peak memory and its output."""
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.time(), 0
        process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=output)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
            time.sleep(0.1)
        if process.returncode:
            sys.exit(f"exit status {process.returncode} from {' '.join(map(str, arguments))}")
        output.seek(0)
        return started, time.time(), peak, output.read()


@cache
def market(folder, rows):
    """Every size has the same market and the same test log."""
    return datasets.simulated(folder / str(rows), rows, 20_000)


@cache
def ours(data, *options, out="default.bidcast", logs=(), launcher=()):
    bundle = data.train.with_name(out)
    command = ("-m", "bidcast_cli", "train", *(logs or [data.train]), "--spec", data.spec, "--out", bundle, *options)
    started, ended, peak, _ = watch(*launcher, *command)
    return Result(ended - started, peak, bundles.score(bundle, data.read(data.test)))


@cache
def peer(data, model, name, limit):
    command = ("-m", "benchmarks.accuracy.timed_peer", model, name, data.train, data.test, data.spec, limit)
    started, _, peak, output = watch(*command)
    told = json.loads(output.splitlines()[-1])
    seconds = told["ended"] - started
    return Result(seconds, peak, told["scores"], seconds - told["wasted"], told["cut_short"])


def sizes(folder, options):
    for rows in options.sizes:
        data = market(folder, rows)
        table = [{"model": "bidcast, both models"} | ours(data).row(rows)]
        for model, names in PEERS.items() if options.peer_seconds else ():
            for name in names:
                result = peer(data, model, name, options.peer_seconds)
                table.append({"model": f"{name}, {TITLES[model]}"} | result.row(rows))
        print_table(f"{rows:,} simulated rows", table)


def race(folder, options):
    """bidcast trains one model for more and more passes, until it has matched each peer."""
    data, table = market(folder, options.rows), []
    for model, names in PEERS.items():
        for name in names:
            theirs = peer(data, model, name, options.peer_seconds)
            for epochs in EPOCHS:
                spec = bundles.write_spec(data.spec, folder / f"{model}-{epochs}.toml", model, {"epochs": epochs})
                result = ours(data._replace(spec=spec), "--only", model, out="race.bidcast")
                if matched := result.loss(model) <= theirs.loss(model):
                    break
            table.append(
                {
                    "peer": f"{name}, {TITLES[model]}" + " (time limit)" * theirs.cut_short,
                    "its loss": theirs.loss(model),
                    "its seconds": f"{theirs.to_best:.1f}",
                    "bidcast's passes": f"{epochs:g}",
                    "bidcast's loss": result.loss(model),
                    "bidcast's seconds": f"{result.seconds:.1f}",
                    "times faster": f"{theirs.to_best / result.seconds:.1f}" if matched else "not matched",
                }
            )
    print_table(f"Time to each peer's best loss (CRPS, or the mean of the two NEs), {options.rows:,} rows", table)


def warm(folder, options):
    for earlier in options.sizes:
        if earlier >= options.rows:
            _warm(folder, earlier)


def _warm(folder, earlier):
    data, rows = market(folder, earlier), earlier // 10
    day = folder / "day.parquet"
    write_log(day, Market(datasets.MARKET_SEED), np.random.default_rng(1), rows, (TRAIN_SPAN[1], TRAIN_SPAN[1] + DAY))
    old = data.train.with_name("default.bidcast")
    results = {
        "the first ten days": ours(data).row(earlier),
        "all eleven days": ours(data, out="full.bidcast", logs=(data.train, day)).row(earlier + rows),
        "the new day, from the first ten": ours(data, "--from", old, out="warm.bidcast", logs=(day,)).row(rows),
    }
    print_table(f"A warm start on a new day of {rows:,} rows", [{"training": t} | row for t, row in results.items()])


def processes(folder, options):
    data = market(folder, options.rows)
    results = {
        "one process, seed 0": ours(data),
        "one process, seed 1": ours(data, "--seed", 1, out="seed.bidcast"),
        "two processes, seed 0": ours(data, out="two.bidcast", launcher=TORCHRUN),
    }
    table = [{"training": title} | result.row(options.rows) for title, result in results.items()]
    print_table(f"torchrun on gloo, {options.rows:,} rows", table)


PARTS = {part.__name__: part for part in (sizes, race, warm, processes)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[100_000, 1_000_000, 10_000_000])
    parser.add_argument("--rows", type=int, default=1_000_000, help="for `race` and `processes`; the least for `warm`")
    parser.add_argument("--peer-seconds", type=float, default=120, help="a peer's time to train; 0: none in `sizes`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts:
            PARTS[part](Path(folder), options)


if __name__ == "__main__":
    main()
