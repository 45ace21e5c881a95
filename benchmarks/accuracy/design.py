"""The spec's features as matrices for the peers, with the hour, weekday, floor and auction type that bidcast sees."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

RANKS = 128
BUCKETS = 16


class Design:
    def __init__(self, log, features, min_count=3):
        """Learn the vocabularies and the quantiles from `log`. Rare and unseen categories share code 0."""
        self._kinds = {name: feature.type for name, feature in features.items()}
        self._numbers = [name for name, kind in self._kinds.items() if kind == "number"] + ["floor"] * ("floor" in log)
        self._known = {name: _frequent(cells, min_count) for name, cells in self._categories(log).items()}
        tags = [name for name, kind in self._kinds.items() if kind == "tags"]
        self._tags = {name: _frequent(pc.list_flatten(log.table[name]), min_count) for name in tags}
        levels = np.arange(1, RANKS) / RANKS
        self._cuts = [np.nanquantile(log.numbers(name)[:: len(log) // 100_000 + 1], levels) for name in self._numbers]
        self.categories = list(range(len(self._known)))  # their columns in `for_trees`
        self.sizes = [len(known) + 1 for known in self._known.values()] + [BUCKETS + 1] * len(self._numbers)

    def for_trees(self, log):
        """[rows, columns]: category codes, then raw numbers, then a flag for each tag."""
        return _matrix([*self._codes(log), *map(log.numbers, self._numbers), *self._flags(log)], np.float32)

    def for_networks(self, log):
        """Codes [rows, sizes] and numbers [rows, columns]. A number comes twice: as its bucket and as its rank."""
        buckets, ranks = [], []
        for name, cuts in zip(self._numbers, self._cuts, strict=True):
            rank, missing = cuts.searchsorted(cells := log.numbers(name)), np.isnan(cells)
            buckets.append(np.where(missing, BUCKETS, rank * BUCKETS // RANKS))
            ranks.append(np.where(missing, 0, 2 * rank / RANKS - 1))
        return _matrix(self._codes(log) + buckets, np.int64), _matrix(ranks + self._flags(log), np.float32)

    def _categories(self, log):
        found = {name: log.table[name] for name, kind in self._kinds.items() if kind not in ("number", "tags")}
        if "bid" in log:
            found["auction"] = pa.array(log.second)
        if "time" in log:
            local = log.table["time"].cast(pa.timestamp("ms", log.spec.timezone))
            found |= {"time.hour": pc.hour(local), "time.weekday": pc.day_of_week(local)}
        return found

    def _codes(self, log):
        return [_code(cells, self._known[name]) for name, cells in self._categories(log).items()]

    def _flags(self, log):
        columns = []
        for name, known in self._tags.items():
            lists, flags = log.table[name], np.zeros((len(known) + 1, len(log)), bool)
            flags[_code(pc.list_flatten(lists), known), pc.list_parent_indices(lists).to_numpy()] = True
            columns += list(flags[1:])
        return columns


def _frequent(cells, min_count):
    counts = pc.value_counts(cells)
    return counts.field("values").filter(pc.greater_equal(counts.field("counts"), min_count))


def _code(cells, known):
    return pc.index_in(cells, known).fill_null(-1).to_numpy() + 1


def _matrix(columns, dtype):
    return np.stack(columns, axis=1, dtype=dtype, casting="unsafe")
