"""Weighted scores of predicted probabilities. Each takes p, label and weight, all [rows]."""

import numpy as np

from bidcast.features import Floats


def log_losses(p: Floats, label: Floats) -> Floats:
    p = np.clip(p, 1e-12, 1 - 1e-12)
    return -(label * np.log(p) + (1 - label) * np.log1p(-p))


def normalized_entropy(p: Floats, label: Floats, weight: Floats) -> float:
    """The log loss over that of always predicting these rows' own rate."""
    rate = np.full_like(p, np.average(label, weights=weight))
    return float(weight @ log_losses(p, label) / (weight @ log_losses(rate, label)))


def auc(p: Floats, label: Floats, weight: Floats) -> float:
    """The chance that an event is ranked above a non-event. A tie counts as half."""
    rank = np.unique(p, return_inverse=True)[1]
    events, others = np.bincount(rank, weight * label), np.bincount(rank, weight * (1 - label))
    return float(events @ (others.cumsum() - others / 2) / (events.sum() * others.sum()))
