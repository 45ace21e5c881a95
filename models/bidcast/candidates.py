"""What each candidate ad is worth, and what to bid for it."""

from collections.abc import Sequence
from math import inf

import numpy as np
from msgspec import UNSET

from bidcast.bid import best_bids
from bidcast.bundle import Task
from bidcast.curve import Curves
from bidcast.errors import RequestError
from bidcast.features import Floats, Inputs
from bidcast.wire import Candidate, CandidateReply, Value

UNDER_FLOOR = "the value or max_bid is under the floor"
ABOVE_TOP = "the floor is above the highest price that training saw, so the market is unknown"
NO_MARKET = "a first-price bid needs a win-price model, and this bundle has none"

_WORTHLESS = Value()  # Stands in for no value, so that all candidates go through the same arrays.


def replies(
    candidates: Sequence[Candidate], tasks: Sequence[Task], rates: Floats, curves: Curves | None, inputs: Inputs
) -> list[CandidateReply]:
    """rates: [candidates, tasks]. Raises RequestError for a value on a task that the model lacks."""
    ids = [candidate.id for candidate in candidates]
    predicted = dict(zip(tasks, rates.T.tolist(), strict=True))
    columns = [predicted.get(task) or [UNSET] * len(ids) for task in ("click", "install")]
    worth = [candidate.value or _WORTHLESS for candidate in candidates]
    unvalued = [index for index, each in enumerate(worth) if each is _WORTHLESS]
    if len(unvalued) == len(ids):
        return list(map(CandidateReply, ids, *columns))

    value = _array([each.cpm for each in worth])
    per_event = {"click": [each.click for each in worth], "install": [each.install for each in worth]}
    for task, amounts in per_event.items():
        if task in tasks:
            value += 1000 * _array(amounts) * rates[:, tasks.index(task)]
        elif any(amounts):
            index = int(np.flatnonzero(amounts)[0])
            raise RequestError(f"this model does not predict {task}s", "candidates", index, "value", task)
    cap = np.minimum(value, _array([inf if ad.max_bid is None else ad.max_bid for ad in candidates]))
    floor = inputs.floor[inputs.owner]
    bids = best_bids(curves, inputs.owner, value, cap, floor, inputs.second[inputs.owner])

    numbers = (value, *bids) if curves else (value, bids.bid)
    answers = list(map(CandidateReply, ids, *columns, *[column.tolist() for column in numbers]))
    none = np.isnan(bids.bid).nonzero()[0]
    for index, under in zip(none.tolist(), (cap < floor)[none].tolist(), strict=True):
        answers[index].reason = UNDER_FLOOR if under else ABOVE_TOP if curves else NO_MARKET
    for index in unvalued:
        answers[index] = CandidateReply(ids[index], *[column[index] for column in columns])
    return answers


def _array(numbers: list[float]) -> Floats:
    return np.fromiter(numbers, np.float64, len(numbers))
