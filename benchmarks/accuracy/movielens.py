"""WMLFF's MovieLens-100k experiment: the `paper` network under squared error, on the split u1.

The data is GroupLens's (Harper and Konstan, 2015) and may not be redistributed, so it is read from a given folder.
"""

import tempfile
from datetime import UTC
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from benchmarks.accuracy import tables

from bidcast.features import Column, Encoder, Inputs
from bidcast.settings import ResponseSettings
from bidcast.training.fit import Run, fit
from bidcast.training.response import ResponseNetwork
from bidcast.training.store import Side, Store

EMBEDDED = ("user", "occupation", "age", "film")


class RatingNetwork(ResponseNetwork):
    def __init__(self, encoder, settings, sigmoid):
        super().__init__(encoder, settings, ["click"], [])
        self.sigmoid = sigmoid

    def rating(self, request, ad, floor):
        """[members, rows], from 0 to 1."""
        output = self.logits(request, ad, floor, None)[..., 0]
        return output.sigmoid() if self.sigmoid else output

    def forward(self, batch):
        return (self.rating(batch.request, batch.ad, batch.floor) - batch.target[:, 0]) ** 2


def read(folder, statistics):
    """For u1.base and u1.test: each row's features, and the ratings scaled to 0–1."""

    def lines(name, separator):
        return [line.split(separator) for line in (folder / name).read_text("latin-1").splitlines()]

    users = {
        user: {"user": user, "occupation": occupation, "age": age, "gender": float(gender == "F")}
        for user, age, gender, occupation, _ in lines("u.user", "|")
    }
    films = {
        cells[0]: {"film": cells[0]} | {f"genre {index}": float(flag) for index, flag in enumerate(cells[5:])}
        for cells in lines("u.item", "|")
    }
    train, test = lines("u1.base", "\t"), lines("u1.test", "\t")
    rows = [users[cells[0]] | films[cells[1]] for cells in train + test]
    ratings = np.array([(int(cells[2]) - 1) / 4 for cells in train + test])
    for name in ("user", "film") if statistics else ():
        ids = np.array([int(row[name]) for row in rows])
        for row, mean, deviation in zip(rows, *moments(ids, ratings[: len(train)]), strict=True):
            row |= {f"{name} mean": mean, f"{name} deviation": deviation}
    return (rows[: len(train)], ratings[: len(train)]), (rows[len(train) :], ratings[len(train) :])


def moments(ids, ratings, folds=10):
    """Each row's mean and deviation of its id's ratings. The first rows have `ratings`, and get the other folds'."""
    fold = np.full(len(ids), folds)
    fold[: len(ratings)] = np.random.default_rng(0).integers(folds, size=len(ratings))
    sums = np.zeros((folds + 1, ids.max() + 1, 3))
    np.add.at(sums, (fold[: len(ratings)], ids[: len(ratings)]), ratings[:, None] ** [0, 1, 2])
    count, total, squares = (sums.sum(0) - sums)[fold, ids].T
    count[count == 0] = np.nan
    mean = total / count
    deviation = np.sqrt((squares / count - mean**2).clip(0))
    return [np.where(np.isnan(count), None, moment) for moment in (mean, deviation)]


def scores(folder, sigmoid, statistics, batch_size, seeds):
    (rows, ratings), (test_rows, test_ratings) = read(folder, statistics)
    columns = [Column(name=name, type="category" if name in EMBEDDED else "number", side="request") for name in rows[0]]
    encoder = Encoder(columns, {name: sorted({row[name] for row in rows}) for name in EMBEDDED}, UTC)

    def encode(rows):
        sides, nothing = (encoder.request.encode(rows), encoder.ad.encode(rows)), np.zeros(len(rows))
        return Inputs(*sides, np.arange(len(rows)), nothing, nothing.astype(bool))

    settings = ResponseSettings(preset="paper", batch_size=batch_size)
    train, test = encode(rows), encode(test_rows)
    for seed in range(seeds):
        torch.manual_seed(seed)
        network = RatingNetwork(encoder, settings, sigmoid)
        network.request.measure(np.column_stack((train.request.numbers, train.floor)))
        with tempfile.TemporaryDirectory() as scratch:
            store = Store(Path(scratch, "store"), encoder, len(rows), 1, seed)
            store.add(train, train.owner, ratings[:, None], np.ones(len(rows)))
            history = fit(network, store, settings, Run(seed, torch.device("cpu")), "MovieLens")
        with torch.no_grad():
            sides = [Side(*map(torch.from_numpy, side)) for side in (test.request, test.ad)]
            predicted = network.rating(*sides, torch.zeros(len(test_rows)))[0].numpy().clip(0, 1)
        error = np.sqrt(np.mean((predicted - test_ratings) ** 2))
        best = min(history, key=lambda check: check.validation_loss)
        yield {
            "RMSE, 1–5": 4 * error,
            "RMSE, 0–1": error,
            "validation, 1–5": 4 * best.validation_loss**0.5,
            "epochs": best.epoch,
        }


def main():
    parser = tables.parser(__doc__)
    parser.add_argument("--movielens", type=Path, required=True, metavar="DIR", help="the ml-100k folder")
    parser.add_argument("--batch-size", type=int, default=32)
    options = parser.parse_args()
    rows = [
        tables.Row(
            f"MovieLens-100k, u1, batches of {options.batch_size}",
            f"{'sigmoid' if sigmoid else 'linear'} output, {'with' if statistics else 'no'} statistics",
            partial(scores, options.movielens, sigmoid, statistics, options.batch_size),
        )
        for statistics, sigmoid in product((False, True), (True, False))
    ]
    tables.report(rows, options)


if __name__ == "__main__":
    main()
