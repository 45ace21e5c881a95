"""The log, read and checked once into a scratch file, where DuckDB aggregates it without holding it in memory."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bidcast import values
from bidcast.errors import BidcastError
from bidcast.features import HOUR, WEEKDAY, Column
from bidcast.logs import engine
from bidcast.logs.evidence import market_evidence
from bidcast.logs.reader import read_log
from bidcast.spec import Spec

_PART = 100_000
_KEPT = ("time", "auction", "floor", "bid", "won", "click", "install", "weight")


class StagedLog:
    """The reader's columns, with each row's `number`, its `Evidence`, and whether it was `told` the min_to_win."""

    def __init__(self, logs: Sequence[Path], spec: Spec, scratch: Path) -> None:
        self.spec = spec
        self.name = ", ".join(map(str, logs[:3])) + (", ..." if len(logs) > 3 else "")
        self.rows = 0
        self.left_out: Counter[str] = Counter()
        self.mended: Counter[str] = Counter()
        self._file = scratch / "log.parquet"
        chunks = (self._with_evidence(chunk) for chunk in read_log(logs, spec) if len(chunk))
        if (first := next(chunks, None)) is None:
            raise BidcastError(f"{self.name}: no rows")
        with pq.ParquetWriter(self._file, first.schema, compression="lz4", write_statistics=False) as writer:
            writer.write_table(first)
            for chunk in chunks:
                writer.write_table(chunk)
        self._spill = scratch / "spill"

    def one(self, query: str) -> tuple[Any, ...]:
        """The one row of an aggregate query over the view `log`."""
        return tuple(column[0].as_py() for column in self._query(query).columns)

    def sample(self, columns: str, where: str, rows: int, most: int = 200_000) -> pa.Table:
        """About `most` of the `rows` rows that meet `where`: the same ones in each run."""
        every = -(-rows // most)
        query = f"SELECT {columns} FROM log WHERE ({where}) AND hash(number) % {every} = 0 ORDER BY number"
        return self._query(query)

    def chunks(self) -> Iterator[pa.Table]:
        with pq.ParquetFile(self._file) as staged:
            for group in range(staged.num_row_groups):
                yield staged.read_row_group(group)

    def vocabularies(self, columns: Sequence[Column], earlier: Mapping[str, list[str]]) -> dict[str, list[str]]:
        """Each category's known values. Those of an `earlier` bundle keep their places, and new ones follow."""
        known = {}
        for column in columns:
            if column.type != "number":
                listed = dict.fromkeys([*earlier.get(column.name, ()), *self._frequent(column)])
                known[column.name] = list(listed)[: max(self.spec.max_values, len(earlier.get(column.name, ())))]
        return known

    def _query(self, query: str) -> pa.Table:
        with engine.cursor(self._spill) as connection:
            connection.from_parquet(str(self._file)).create_view("log")
            return connection.sql(query).to_arrow_table()

    def _frequent(self, column: Column) -> list[str]:
        """The values seen at least `min_count` times, the most frequent first."""
        raw = feature_sql(column.name)
        if column.name in (HOUR, WEEKDAY):
            raw = f"floor(time / {values.QUARTER})"
        elif column.type == "tags":
            raw = f"unnest({raw})"
        # Spellings merge once folded, so more are fetched than can be kept.
        found = self._query(
            f"SELECT raw, count(*) AS seen FROM (SELECT {raw} AS raw FROM log) GROUP BY raw "
            f"ORDER BY seen DESC, hash(raw) LIMIT {max(2 * self.spec.max_values, 100_000)}"
        )
        fold = values.fold(column.type, self.spec.zone)
        counts: Counter[str | None] = Counter()
        for part in found.to_batches(_PART):
            for spelling, seen in zip(*part.to_pydict().values(), strict=True):
                counts[fold(spelling)] += seen
        frequent = sorted(value for value, seen in counts.items() if value is not None and seen >= self.spec.min_count)
        return sorted(frequent, key=counts.__getitem__, reverse=True)

    def _with_evidence(self, chunk: pa.Table) -> pa.Table:
        evidence = market_evidence(chunk, self.spec)
        self.left_out += evidence.left_out
        self.mended += evidence.mended
        columns = {name: chunk[name] for name in chunk.column_names if name in _KEPT or name.startswith("feature.")}
        columns |= {name: pa.array(getattr(evidence, name), from_pandas=True) for name in ("low", "high", "highest")}
        columns |= {"second": evidence.second, "number": np.arange(self.rows, self.rows + len(chunk))}
        columns["told"] = chunk["min_to_win"].is_valid()
        self.rows += len(chunk)
        return pa.table(columns)


def feature_sql(name: str) -> str:
    """A feature's column, quoted as an identifier."""
    return '"feature.' + name.replace('"', '""') + '"'
