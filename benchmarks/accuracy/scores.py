"""The scores. Prices are counted in steps of a grid of 321 bids, so that one definition fits any currency."""

import numpy as np

STEPS = np.arange(321)
BEYOND = len(STEPS)  # Stands for every price above the grid.
AD_VALUES = (50, 100, 150, 200, 300)


def price_scores(curves, price):
    """curves: [rows, steps], the chance that each bid wins. price: [rows], the first step that does win."""
    error = curves - (price[:, None] <= STEPS)
    mass = np.diff(curves, prepend=0, append=1)[np.arange(len(price)), price].clip(0)
    earned = possible = 0
    for value in AD_VALUES:
        bid = np.argmax((value - STEPS) * curves, axis=1)
        earned += np.sum(value - bid, where=bid >= price)
        possible += np.sum(value - price, where=value > price)
    twentieth = (20 * curves).astype(int).clip(max=19)
    return {
        "CRPS": np.square(error).sum() / len(price),
        "MAE": np.mean(np.abs(np.count_nonzero(curves < 0.5, axis=1) - price)),
        # A thousandth of the mass is spread evenly, or one price given no chance would decide the mean.
        "ANLP": -np.mean(np.log(0.999 * mass + 0.001 / len(STEPS))),
        "surplus %": 100 * earned / possible,
        "ECE": np.abs(np.bincount(twentieth.ravel(), error.ravel())).sum() / error.size,
    }


def response_scores(chance, label, weight):
    """All [rows]. A label may be a true probability, which gives the scores without sampling noise."""
    positive, negative = weight * label, weight * (1 - label)

    def log_loss(predicted):
        predicted = np.clip(predicted, 1e-12, 1 - 1e-12)
        return -np.sum(positive * np.log(predicted) + negative * np.log1p(-predicted))

    rank = np.unique(chance, return_inverse=True)[1]
    tied = np.bincount(rank, negative)
    outranked = np.cumsum(tied) - tied / 2
    return {
        "AUC": positive @ outranked[rank] / positive.sum() / negative.sum(),
        "NE": log_loss(chance) / log_loss(positive.sum() / weight.sum()),
        "total": weight @ chance / positive.sum(),
    }
