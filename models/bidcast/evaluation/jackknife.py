"""Confidence intervals in one pass and fixed memory.

Each row is dealt at random into one of some blocks, and only the blocks' sums are kept. A score is a function of
sums, so it can be had again without each block in turn, and how much it moves gives its standard error. Two models
scored on the same blocks give a paired interval for their difference.
"""

import numpy as np
from msgspec import Struct

from bidcast.features import Floats, Ints

BLOCKS = 100
_STUDENT = {95: 1.9842, 99: 2.6264}  # Two-sided quantiles of Student's t with BLOCKS − 1 degrees of freedom.


class Estimate(Struct):
    """A score and its confidence interval. NaN where the rows are too few to say."""

    value: float
    low: float
    high: float


def block_sums(block: Ints, weight: Floats, values: Floats) -> Floats:
    """[BLOCKS, ...]: the weighted sums of values, which is [rows, ...]."""
    dealt = np.zeros((BLOCKS, len(block)))
    dealt[block, np.arange(len(block))] = weight
    return np.tensordot(dealt, values, 1)


def replicates(sums: Floats) -> Floats:
    """[1 + BLOCKS, ...]: the total of all the blocks, then the total without each."""
    total = sums.sum(0, keepdims=True)
    return np.concatenate([total, total - sums])


def estimate(score: Floats, level: int = 95) -> Estimate:
    """score: [1 + BLOCKS], computed from `replicates`."""
    score = np.where(np.isfinite(score), score, np.nan)
    margin = _STUDENT[level] * np.sqrt((BLOCKS - 1) * score[1:].var())
    return Estimate(float(score[0]), float(score[0] - margin), float(score[0] + margin))
