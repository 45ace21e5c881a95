"""A bounded random sample of the log, for the report's figures."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from bidcast.evaluation.facts import Facts
from bidcast.features import Floats
from bidcast.logs.evidence import Mask

_ROWS = {False: 20_000, True: 10_000}  # Clicks and installs are rare, so rows with one are sampled apart.


class Sample:
    """Keeps the rows that draw the lowest lots."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(1)
        self._tables: Sequence[pa.Table] = ()
        self._lots: Floats = np.empty(0)
        self._event: Mask = np.empty(0, bool)
        self._seen = np.zeros(2)

    def add(self, chunks: Sequence[pa.Table], facts: Facts) -> None:
        """`chunks` are the same rows as each bundle reads them."""
        event = (facts.click == 1) | (facts.install == 1)
        self._seen += np.bincount(event, minlength=2)
        lots, event = np.append(self._lots, self._random.random(len(event))), np.append(self._event, event)
        order = lots.argsort()
        kept = np.concatenate([order[event[order] == kind][:rows] for kind, rows in _ROWS.items()])
        if self._tables:
            chunks = [pa.concat_tables(pair) for pair in zip(self._tables, chunks, strict=True)]
        self._tables, self._lots, self._event = [chunk.take(kept) for chunk in chunks], lots[kept], event[kept]

    def tables(self) -> list[pa.Table]:
        """The rows as each bundle reads them, in random order, and weighted to stand for the whole log."""
        kind = self._event.astype(int)
        weight = self._tables[0]["weight"].to_numpy() * self._seen[kind] / np.bincount(kind)[kind]
        order = np.random.default_rng(2).permutation(len(kind))
        return [table.drop_columns("weight").append_column("weight", [weight]).take(order) for table in self._tables]
