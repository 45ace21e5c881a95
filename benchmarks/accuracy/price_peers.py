"""The peers for the win price. Each returns a function from a log to its curves, [rows, steps].

Each gets what a careful user would give it: lost auctions as evidence, frequent prices as cuts of their own, and a
curve that is 0 under the floor. A peer imports its library when it runs, so that it is charged for no other's.
"""

from typing import NamedTuple

import numpy as np
from benchmarks.accuracy.design import Design
from benchmarks.accuracy.scores import BEYOND, STEPS
from benchmarks.accuracy.stopping import Peer, Run, boost, descend


class Evidence(NamedTuple):
    """What each row says about its market price, in steps. All [rows]."""

    floor: np.ndarray
    bid: np.ndarray
    won: np.ndarray
    price: np.ndarray  # NaN where unseen
    reach: np.ndarray  # The outcome of any bid up to this would be known, whatever the market price had been.

    @classmethod
    def of(cls, log):
        floor, bid, won, told = log.steps("floor"), log.steps("bid"), log.numbers("won") == 1, log.steps("min_to_win")
        price = np.maximum(np.ceil(np.where(log.second & won, log.steps("price"), told)), floor)
        always = ~np.isnan(told) | (log.second & won).all()
        return cls(floor, bid, won, price, np.where(always, np.inf, bid * log.second))

    def cuts(self):
        """Equal shares of the prices and bids, and both sides of each price that is 1% of those seen."""
        seen = self.price[self.price < BEYOND].astype(int)
        peaks = np.flatnonzero(np.bincount(seen, minlength=1) > 0.01 * len(seen))
        shares = np.quantile(np.where(np.isnan(self.price), self.bid, self.price), np.linspace(0.01, 0.99, 32))
        return np.unique(np.concatenate(([0, BEYOND], shares.round(), peaks, peaks - 1)).clip(0, STEPS[-1]))

    def probes(self, cuts, rng, count):
        """Rows, bids and outcomes: each row's own bid, and some of the cuts that are within its reach."""
        rows = np.arange(len(self.bid))
        tried = rng.choice(cuts, (len(rows), count))
        row, column = np.nonzero((tried <= self.reach[:, None]) & (tried >= self.floor[:, None]))
        bids = tried[row, column]
        return np.append(rows, row), np.append(self.bid, bids), np.append(self.won, self.price[row] <= bids)

    def imputed(self, rng):
        """Each unseen price drawn within its interval from Turnbull's estimate, for a peer that takes no interval."""
        unseen = np.isnan(self.price)
        low = np.where(unseen, np.where(self.won, np.ceil(self.floor), np.floor(self.bid) + 1), self.price)
        high = np.where(unseen, np.where(self.won, np.floor(self.bid), BEYOND), self.price)
        low, high = low.clip(max=BEYOND).astype(int), np.maximum(low, high).clip(max=BEYOND).astype(int) + 1
        counts = np.bincount(low * (BEYOND + 2) + high)
        (starts, ends), counts = np.divmod(counts.nonzero()[0], BEYOND + 2), counts[counts > 0]
        below = np.linspace(0, 1, BEYOND + 2)
        for _ in range(50):
            share = counts / (below[ends] - below[starts]) / len(low)
            cover = np.cumsum(np.bincount(starts, share, len(below)) - np.bincount(ends, share, len(below)))
            below = np.append(0, np.cumsum(np.diff(below) * cover[:-1].clip(0) + 1e-12))
        return (below.searchsorted(rng.uniform(below[low], below[high]), "right") - 1).clip(low, high - 1)


def brier(log, curves):
    """The loss to tune on, which needs no unseen price: the squared error on bids whose outcome is known."""
    evidence = Evidence.of(log)
    rows, bids, won = evidence.probes(evidence.cuts(), np.random.default_rng(0), 16)
    return np.mean((curves[rows, bids.clip(max=STEPS[-1]).astype(int)] - won) ** 2)


def deephit(log, run, alpha, dropout, batch=256):
    import torch
    import torchtuples
    from pycox.models import PMF, DeepHitSingle

    design, evidence = Design(log, log.spec.request), Evidence.of(log)
    cuts, rng = evidence.cuts(), np.random.default_rng(run.seed)

    def examples(log):
        # Censoring at the cut under the bid, for wins as for losses, keeps the bid's own bin from looking cheap.
        evidence = Evidence.of(log)
        last = cuts.searchsorted(np.maximum(evidence.reach, evidence.bid), "right") - 1
        at = cuts.searchsorted(evidence.imputed(rng))
        seen = (at <= last) & (evidence.won | np.isinf(evidence.reach))
        return design.for_networks(log)[::-1], (np.where(seen, at, last), seen.astype(np.float32))

    torch.manual_seed(run.seed)
    inputs, target = examples(log)
    widths = [min(16, (size + 1) // 2) for size in design.sizes]
    network = torchtuples.practical.MixedInputMLP(
        inputs[0].shape[1], design.sizes, widths, [128, 128], len(cuts), dropout=dropout, dropout_embedding=dropout / 2
    )
    optimizer = torchtuples.optim.Adam(3e-3)
    # With no ranking loss DeepHit is pycox's PMF, which does not pay for the matrix of pairs.
    model = PMF(network, optimizer) if alpha == 1 else DeepHitSingle(network, optimizer, alpha=alpha)
    held = run.validation and examples(run.validation)

    def learn(rows):
        rows = rows[: max(len(rows) // batch, 1) * batch]  # Batch norm cannot take a last batch of one row.
        model.fit(tuple(part[rows] for part in inputs), tuple(part[rows] for part in target), batch, verbose=False)

    descend(run, network, len(log), learn, lambda: model.score_in_batches(*held, batch_size=batch)["loss"])
    return lambda log: _curves(log, cuts, model.predict_pmf(design.for_networks(log)[::-1]).cumsum(1))


def lightgbm_classifier(log, run, probes=4, **settings):
    """Whether a bid wins, monotone in the bid. It takes every kind of row as it is."""
    design, cuts = Design(log, log.spec.request), Evidence.of(log).cuts()
    rng = np.random.default_rng(run.seed)

    def with_bids(features, bids, floor):
        return np.column_stack((features, np.float32(bids), np.float32(bids - floor)))

    def examples(log):
        evidence = Evidence.of(log)
        rows, bids, won = evidence.probes(cuts, rng, probes)
        return {"data": with_bids(design.for_trees(log)[rows], bids, evidence.floor[rows]), "label": won}

    rising = [0] * design.for_trees(log.split(most=1)[1]).shape[1] + [1, 1]
    fixed = {"objective": "binary", "monotone_constraints": rising, "feature_fraction": 1, "min_data_in_leaf": 50}
    model = boost(run, design, examples, log, **fixed, **settings)

    def predict(log):
        features, floor = design.for_trees(log), log.steps("floor")
        chances = [model.predict(with_bids(features, np.maximum(cut, floor), floor)) for cut in cuts]
        return _curves(log, cuts, np.transpose(chances))

    return predict


def lightgbm_quantiles(log, run, **settings):
    """One model for each of 19 quantiles, with the rounds that suit the median. Only for logs that show every price."""
    design = Design(log, log.spec.request)

    def examples(log):
        return {"data": design.for_trees(log), "label": Evidence.of(log).price}

    def fit(run, level):
        return boost(run, design, examples, log, objective="quantile", alpha=level, **settings)

    levels, median = np.arange(1, 20) / 20, fit(run, 0.5)
    models = [median if level == 0.5 else fit(Run(run.seed, rounds=run.rounds), level) for level in levels]

    def predict(log):
        features = design.for_trees(log)
        return _curves(log, np.sort(np.transpose([model.predict(features) for model in models])), levels, closed=True)

    return predict


def forest(log, run, **settings):
    from quantile_forest import RandomForestQuantileRegressor
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import TargetEncoder

    design, price = Design(log, log.spec.request), Evidence.of(log).imputed(np.random.default_rng(run.seed))
    np.random.seed(run.seed)  # The encoder's folds are drawn from it.
    encoder = make_column_transformer(
        (TargetEncoder(target_type="continuous"), design.categories), remainder="passthrough"
    )
    model = RandomForestQuantileRegressor(100, max_samples_leaf=8, max_features=0.33, **settings)
    model.set_params(random_state=run.seed)
    model.fit(np.nan_to_num(encoder.fit_transform(design.for_trees(log), price), nan=-1), price)
    levels = np.arange(1, 200) / 200

    def predict(log):
        features = np.nan_to_num(encoder.transform(design.for_trees(log)), nan=-1)
        return _curves(log, model.predict(features, levels.tolist()), levels, closed=True)

    return predict


def _curves(log, prices, chances, closed=False):
    """Join each row's points with lines. `closed` adds the ends that quantiles lack."""
    prices, chances = np.broadcast_arrays(prices, chances)
    if closed:
        prices = np.pad(prices.clip(0, BEYOND), ((0, 0), (1, 1)), constant_values=(-1, BEYOND))
        chances = np.pad(chances, ((0, 0), (1, 1)), constant_values=(0, 1))
    curves = np.array([np.interp(STEPS, *points) for points in zip(prices, chances, strict=True)])
    return curves.clip(0, 1) * (log.steps("floor")[:, None] <= STEPS)


PEERS = {
    "pycox DeepHit": Peer(deephit, [{"alpha": a, "dropout": d} for a, d in ((1, 0.1), (1, 0.4), (0.5, 0.3))]),
    "LightGBM, win classifier": Peer(
        lightgbm_classifier,
        [{"one_hot": hot, "num_leaves": leaves} for hot, leaves in ((True, 7), (True, 31), (False, 15))],
    ),
    "LightGBM, 19 quantiles": Peer(lightgbm_quantiles, [{"one_hot": True, "num_leaves": n} for n in (15, 50)]),
    "quantile regression forest": Peer(forest, [{"min_samples_leaf": rows} for rows in (2, 5, 15)]),
}
