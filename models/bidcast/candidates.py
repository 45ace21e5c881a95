"""What each candidate ad is worth, and what to bid for it."""

from collections.abc import Sequence

import numpy as np
from msgspec import UNSET

from bidcast.bid import best_bids
from bidcast.bundle import Task
from bidcast.curve import Curves
from bidcast.errors import RequestError
from bidcast.features import Floats, Inputs
from bidcast.wire import Candidate, CandidateReply

UNDER_FLOOR = "the value or max_bid is under the floor"
ABOVE_TOP = "the floor is above the highest price that training saw, so the market is unknown"
NO_MARKET = "a first-price bid needs a win-price model, and this bundle has none"


def replies(
    candidates: Sequence[Candidate], tasks: Sequence[Task], rates: Floats, curves: Curves | None, inputs: Inputs
) -> list[CandidateReply]:
    """rates: [candidates, tasks]. Raises RequestError for a value on a task that the model lacks."""
    ids = [candidate.id for candidate in candidates]
    predicted = dict(zip(tasks, rates.T.tolist(), strict=True))
    columns = [predicted.get(task) or [UNSET] * len(ids) for task in ("click", "install")]
    worth = [candidate.value for candidate in candidates if candidate.value is not None]
    if not worth:
        return list(map(CandidateReply, ids, *columns))

    valued = np.arange(len(ids))
    if len(worth) < len(ids):
        valued = np.flatnonzero([candidate.value is not None for candidate in candidates])
    value = np.array([each.cpm for each in worth])
    per_event = {"click": [each.click for each in worth], "install": [each.install for each in worth]}
    for task, amounts in per_event.items():
        if task in tasks:
            value += 1000 * np.array(amounts) * rates[valued, tasks.index(task)]
        elif any(amounts):
            index = int(valued[np.flatnonzero(amounts)[0]])
            raise RequestError(f"this model does not predict {task}s", "candidates", index, "value", task)
    cap = np.minimum(value, np.array([np.inf if ad.max_bid is None else ad.max_bid for ad in candidates])[valued])
    rows = inputs.owner[valued]
    floor = inputs.floor[rows]
    bids = best_bids(curves, rows, value, cap, floor, inputs.second[rows])

    fields = np.full((6, len(ids)), UNSET, object)
    numbers = (value, *bids) if curves else (value, bids.bid)
    fields[: len(numbers), valued] = numbers
    if len(none := np.isnan(bids.bid).nonzero()[0]):
        reasons = np.array([ABOVE_TOP if curves else NO_MARKET, UNDER_FLOOR], object)
        fields[5, valued[none]] = reasons.take(cap[none] < floor[none])
    return list(map(CandidateReply, ids, *columns, *fields.tolist()))
