"""The click and install model beside its peers. `total` is the predicted total over the true one."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.accuracy import bundles, datasets, tables
from benchmarks.accuracy.response_peers import PEERS
from benchmarks.accuracy.scores import response_scores
from benchmarks.accuracy.stopping import Run

VARIANTS = {
    "as published": {},
    "noise 0.3": {"noise": 0.3},
    "QHAdam": {"optimizer": "qhadam"},
    "AdamW": {"optimizer": "adamw"},
    "no shared tower": {"shared_tower": False},
    "cosine": {"similarity": "cosine"},
    "10 folds": {"members": 10},
    "6 levels": {"depth": 6},
    "64 wide": {"width": 64},
}
MODELS = {"bidcast, default": {}} | {f"paper, {name}": {"preset": "paper"} | own for name, own in VARIANTS.items()}


def normalized_entropy(task, log, chance):
    return response_scores(chance, log.numbers(task), log.weight)["NE"]


def peer_scores(data, name, seeds):
    peer, log, test = PEERS[name], data.read(data.train).shown(), data.read(data.test).shown()
    tuned = {task: peer.tune(log, partial(normalized_entropy, task), task=task) for task in log.tasks}
    print(f"{data.title}: {name} chose settings and rounds {tuned}", file=sys.stderr)
    for seed in range(seeds):
        fits = {task: peer.fit(log, Run(seed, rounds=rounds), task, **own) for task, (own, rounds) in tuned.items()}
        yield test.response_scores({task: predict(test) for task, predict in fits.items()})


def truth_scores(data, seeds):
    test = data.read(data.test).shown()
    yield test.response_scores({task: test.numbers(f"true_p_{task}") for task in test.tasks})


def each_fifth(whole, folder, seeds):
    """One fifth's total has a sampling error of about 5%. Over all five, each row is held out once."""
    for fifth in range(5):
        yield from bundles.train_and_score(datasets.held_out(whole, folder, fifth), "response", {}, 1)


def rows(data, models=MODELS):
    test = data.read(data.test).shown()
    simulated = "true_p_click" in test
    # The counts give the sampling error of `total`: about one over their square root.
    counts = " and ".join(f"{test.numbers(task).sum():,.0f} {task}s" for task in test.tasks)
    title = f"{data.title} (tested on {'the true probabilities' if simulated else counts})"
    for name in models:
        yield tables.Row(title, name, partial(bundles.train_and_score, data, "response", MODELS[name]))
    for name in PEERS:
        yield tables.Row(title, name, partial(peer_scores, data, name))
    if simulated:
        yield tables.Row(title, "the simulator's truth", partial(truth_scores, data))


def main():
    parser = tables.parser(__doc__)
    parser.add_argument("--ipinyou", type=Path, metavar="DIR", help="holds spec.toml, test.csv.gz and train.csv.gz")
    parser.add_argument("--credit", type=Path, metavar="CSV", help="UCI's Default of Credit Card Clients")
    parser.add_argument("--rows", type=int, default=50_000, help="of the simulated market")
    options, planned = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        if options.ipinyou:
            planned += rows(whole := datasets.ipinyou(options.ipinyou, "train.csv.gz"))
            planned += rows(datasets.held_out(whole, Path(folder, "held")), ["bidcast, default"])
            in_turn = partial(each_fifth, whole, Path(folder, "fifths"))
            planned.append(tables.Row(planned[-1].table, "bidcast, default, on each fifth in turn", in_turn))
        planned += rows(datasets.simulated(Path(folder, "simulated"), options.rows, 15_000))
        if options.credit:
            planned += rows(datasets.credit(options.credit, Path(folder, "credit")))
        tables.report(planned, options)


if __name__ == "__main__":
    main()
