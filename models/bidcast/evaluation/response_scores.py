"""Weighted scores of predicted probabilities. p, label and weight are all [rows]."""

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
    return float(ranked_auc(*np.array([np.bincount(rank, weight * share) for share in (label, 1 - label)])))


def ranked_auc(events: Floats, others: Floats) -> Floats:
    """The AUC from the weight of events and of non-events at each rank, both [..., ranks], lowest first."""
    area: Floats = (events * (others.cumsum(-1) - others / 2)).sum(-1) / (events.sum(-1) * others.sum(-1))
    return area
