"""The win-price model beside its peers, on iPinYou's auctions and on simulated markets."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.accuracy import bundles, datasets, tables
from benchmarks.accuracy.price_peers import PEERS, brier
from benchmarks.accuracy.stopping import Run

MODELS = {
    "bidcast, default": {},
    "bidcast, LDL as published": {"preset": "paper"},
    "bidcast, one-hot": {"preset": "paper", "sigma": 0},
}


def peer_scores(data, name, seeds):
    log, test = data.read(data.train).informative(), data.read(data.test).priced()
    settings, rounds = PEERS[name].tune(log, brier)
    print(f"{data.title}: {name} chose {settings}, {rounds} rounds", file=sys.stderr)
    for seed in range(seeds):
        yield test.price_scores(PEERS[name].fit(log, Run(seed, rounds=rounds), **settings)(test))


def rows(data, censored=True):
    for name, settings in MODELS.items():
        yield tables.Row(data.title, name, partial(bundles.train_and_score, data, "win_price", settings))
    for name in PEERS:
        if not (censored and name.endswith("quantiles")):
            yield tables.Row(data.title, name, partial(peer_scores, data, name))


def main():
    parser = tables.parser(__doc__)
    parser.add_argument("--ipinyou", type=Path, metavar="DIR", help="holds spec.toml, test.csv.gz and train*.csv.gz")
    parser.add_argument("--rows", type=int, default=20_000, help="of each simulated market")
    options, planned = parser.parse_args(), []
    if options.ipinyou:
        planned += rows(datasets.ipinyou(options.ipinyou, "train.csv.gz"), censored=False)
        for auction in ("second", "first"):
            planned += rows(datasets.ipinyou(options.ipinyou, f"train-{auction}-price.csv.gz"))
    with tempfile.TemporaryDirectory() as folder:
        for size, auction in ((options.rows, "second"), (options.rows, "first"), (2000, None)):
            planned += rows(datasets.simulated(Path(folder, auction or "both"), size, 5000, auction))
        tables.report(planned, options)


if __name__ == "__main__":
    main()
