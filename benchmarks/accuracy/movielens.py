"""WMLFF's MovieLens-100k experiment: the `paper` network under squared error, on the split u1.

It is trained as the authors' notebooks do it: 40 passes over all of u1.base with RAdam, and no early stopping. The
data is GroupLens's (Harper and Konstan, 2015) and may not be redistributed, so it is read from a given folder.
"""

from collections import defaultdict
from datetime import UTC
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from benchmarks.accuracy import tables

from bidcast.features import Column, Encoder
from bidcast.settings import ResponseSettings
from bidcast.training.response import ResponseNetwork
from bidcast.training.store import Side

EMBEDDED = ("user", "occupation", "age", "film")
EPOCHS = 40


def read(folder, statistics):
    """For u1.base and u1.test: each row's features, and the ratings scaled to 0–1."""

    def lines(name, separator):
        return [line.split(separator) for line in (folder / name).read_text("latin-1").splitlines()]

    users = {
        user: {"user": user, "occupation": occupation, "age": age, "F": gender == "F", "M": gender == "M"}
        for user, age, gender, occupation, _ in lines("u.user", "|")
    }
    films = {
        cells[0]: {"film": cells[0]} | {f"genre {index}": flag for index, flag in enumerate(cells[5:])}
        for cells in lines("u.item", "|")
    }
    train, test = lines("u1.base", "\t"), lines("u1.test", "\t")
    for column, (name, described) in enumerate({"user": users, "film": films}.items() if statistics else ()):
        given, everyone = defaultdict(list), [int(cells[2]) for cells in train]
        for cells in train:
            given[cells[column]].append(int(cells[2]))
        for key, features in described.items():
            mean, deviation = np.mean(ratings := given.get(key, everyone)), np.std(ratings)
            features |= {f"{name} mean": (mean - 1) / 4, f"{name} deviation": deviation / mean}
    return [
        ([users[cells[0]] | films[cells[1]] for cells in part], torch.tensor([(int(c[2]) - 1) / 4 for c in part]))
        for part in (train, test)
    ]


def scores(folder, sigmoid, statistics, batch_size, seeds):
    (rows, ratings), (test_rows, test_ratings) = read(folder, statistics)
    columns = [Column(name=name, type="category" if name in EMBEDDED else "number", side="request") for name in rows[0]]
    encoder = Encoder(columns, {name: sorted({row[name] for row in rows}) for name in EMBEDDED}, UTC)
    train, test = (Side(*map(torch.from_numpy, encoder.request.encode(part))) for part in (rows, test_rows))
    settings = ResponseSettings(preset="paper")
    # The authors' batches are 32 with the statistics and 64 without. Adam's rate goes with the root of the batch.
    published = 32 if statistics else 64
    batch_size = batch_size or published
    rate = settings.learning_rate * (batch_size / published) ** 0.5

    def predict(network, side, rows=slice(None)):
        side = side._replace(ids=side.ids[rows], numbers=side.numbers[rows])
        output = network.logits(side, side, torch.zeros(len(side.ids)), None)[0, 0]  # No feature is the ad's.
        return output.sigmoid() if sigmoid else output

    for seed in range(seeds):
        torch.manual_seed(seed)
        network = ResponseNetwork(encoder, settings, ["click"], [])
        network.request.encoding.scale.fill_(1)  # The numbers lie within 0–1 already, and go in as they are.
        optimizer = torch.optim.RAdam(network.parameters(), rate)
        for _ in range(EPOCHS):
            for batch in torch.randperm(len(rows)).split(batch_size):
                optimizer.zero_grad()
                (predict(network, train, batch) - ratings[batch]).square().mean().backward()
                optimizer.step()
        with torch.no_grad():
            error = (predict(network.eval(), test) - test_ratings).square().mean().sqrt().item()
        yield {"RMSE, 1–5": 4 * error, "RMSE, 0–1": error}


def main():
    parser = tables.parser(__doc__)
    parser.add_argument("--movielens", type=Path, required=True, metavar="DIR", help="the ml-100k folder")
    parser.add_argument("--batch-size", type=int, help="a larger one than the authors' is a quick approximation")
    options = parser.parse_args()
    rows = [
        tables.Row(
            f"MovieLens-100k, u1, batches of {options.batch_size or 'the published size'}",
            f"{'sigmoid' if sigmoid else 'linear'} output, {'with' if statistics else 'no'} statistics",
            partial(scores, options.movielens, sigmoid, statistics, options.batch_size),
        )
        for statistics, sigmoid in product((False, True), (True, False))
    ]
    tables.report(rows, options)


if __name__ == "__main__":
    main()
