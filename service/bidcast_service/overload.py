"""Deciding when there is too much work.

A queue is no sign of overload by itself: a burst makes one, and so does a client that keeps a few dozen connections
busy. Shedding starts only once a long queue has stood for a while. From then on the wait is held to its budget.
"""

from math import inf

_CROWD = 64  # calls. A shorter queue is let through,
_HOPELESS = 1.0  # unless it holds this many seconds of work.
_PATIENCE = 0.03  # seconds for which a long queue may stand
_AIM = 0.5  # the share of the budget to admit up to, so that few calls are let in only to go stale
_MEMORY = 0.1  # seconds without shedding after which an overload is over
_DECAY = 0.9  # for each batch, of the weight of earlier ones in the cost


class Overload:
    """Work is measured in bytes of request, and its cost in seconds of CPU is learned from the batches."""

    def __init__(self, budget: float) -> None:
        self.cost = 2e-8  # seconds for each unit of work, until some has been timed
        self._budget = budget
        self._seconds = self._work = 0.0
        self._crowded_since = inf
        self._until = -inf

    def timed(self, work: int, seconds: float) -> None:
        self._seconds = self._seconds * _DECAY + seconds
        self._work = self._work * _DECAY + work
        self.cost = self._seconds / self._work

    def admits(self, calls: int, work: int, now: float) -> bool:
        """Whether one more call may join a queue of `calls` that holds `work`."""
        wait = work * self.cost
        if now > self._until:
            if wait <= self._budget or (calls < _CROWD and wait < _HOPELESS):
                self._crowded_since = inf
                return True
            self._crowded_since = min(self._crowded_since, now)
            if now - self._crowded_since < _PATIENCE:
                return True
        elif wait <= _AIM * self._budget:
            return True
        self._until = now + _MEMORY
        return False

    def stale_before(self, now: float) -> float:
        """Calls that arrived before this are dropped: they were let in as the overload began, or on a bad estimate."""
        return now - self._budget if now <= self._until else -inf
