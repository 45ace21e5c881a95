"""Encoded rows on disk, served as shuffled batches.

Each row is written to a bucket chosen at random, and each pass shuffles one bucket at a time in memory. Together the
two steps are a full shuffle, whatever the order of the log.
"""

import hashlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from bidcast.features import Encoder, Features, Floats, Inputs

_BUCKET_BYTES = 48 << 20
_MOST_HELD_OUT = 100_000


class Side(NamedTuple):
    """`Features` as tensors."""

    ids: Tensor
    numbers: Tensor
    tags: Tensor
    tag_slots: Tensor


class Batch(NamedTuple):
    request: Side
    ad: Side  # one for each request
    floor: Tensor
    second: Tensor
    target: Tensor  # [rows, whatever the network's loss reads]
    weight: Tensor
    fold: Tensor  # Member m of an ensemble does not train on fold m, and is validated on it.


class Store:
    def __init__(self, folder: Path, encoder: Encoder, expected_rows: int, members: int, seed: int) -> None:
        folder.mkdir()
        self.rows = 0
        self.members = members
        self.folds = max(members if members >= 4 else 10, expected_rows * members // _MOST_HELD_OUT)
        self._folder, self._expected, self._seed = folder, expected_rows, seed
        self._random = np.random.default_rng(seed)
        self._sizes: list[int] = []
        self._tag_features = len(encoder.request.tags), len(encoder.ad.tags)
        self.seen = np.zeros(encoder.size, bool)  # which ids occur

    def add(self, inputs: Inputs, rows: NDArray[np.int64], target: NDArray[Any], weight: Floats) -> None:
        """Append `rows` of `inputs`. `target` and `weight` have an entry for each of those."""
        if not len(rows):
            return
        columns = _columns("request", inputs.request, self._tag_features[0])
        columns |= _columns("ad", inputs.ad, self._tag_features[1])
        table = pa.table(columns | {"floor": inputs.floor.astype(np.float32), "second": inputs.second}).take(rows)
        for name in ("request.ids", "request.tags", "ad.ids", "ad.tags"):
            self.seen[table[name].combine_chunks().flatten().to_numpy()] = True
        fold = self._random.permutation(np.arange(self.rows, self.rows + len(rows)) % self.folds).astype(np.int32)
        table = table.append_column("target", _lists(target.astype(np.float32)))
        table = table.append_column("weight", [weight.astype(np.float32)]).append_column("fold", [fold])
        if not self._sizes:
            self._sizes = [0] * (1 + table.nbytes * self._expected // len(table) // _BUCKET_BYTES)
        for bucket, part in enumerate(np.array_split(self._random.permutation(len(table)), len(self._sizes))):
            self._append(str(bucket), table.take(part))
            self._sizes[bucket] += len(part)
        self._append("held-out", table.filter(fold < self.members))
        self.rows += len(rows)

    def steps(self, batch_size: int) -> int:
        """The number of batches in one pass."""
        return sum(-(-size // batch_size) for size in self._sizes)

    def shuffled(self, batch_size: int, skip: int, rank: int, world: int, device: torch.device) -> Iterator[Batch]:
        """Endless passes, from batch number `skip` on. Each of `world` processes gets its own part of each batch."""
        for epoch in itertools.count():
            for bucket in np.random.default_rng([self._seed, epoch]).permutation(len(self._sizes)):
                steps = -(-self._sizes[bucket] // batch_size)
                if skip < steps:
                    table = self._read(str(bucket))
                    table = table.take(np.random.default_rng([self._seed, epoch, bucket]).permutation(len(table)))
                    cuts = np.linspace(0, len(table), steps * world + 1).astype(int)
                    for at in range(skip * world + rank, steps * world, world):
                        yield self._batch(table[cuts[at] : cuts[at + 1]], device)
                skip = max(skip - steps, 0)

    def in_order(self, batch_size: int = 1 << 20) -> Iterator[Batch]:
        for bucket in range(len(self._sizes)):
            yield from self._batches(str(bucket), batch_size, torch.device("cpu"))

    def held_out(self, device: torch.device) -> list[Batch]:
        return list(self._batches("held-out", 2048, device))

    def sample(self, rows: int) -> Batch:
        table = self._read("held-out")
        return self._batch(table.take(np.random.default_rng(rows).integers(len(table), size=rows)), torch.device("cpu"))

    def digest(self) -> str:
        """The same for the same rows."""
        with (self._folder / "held-out").open("rb") as file:
            return f"{self.rows} {len(self.seen)} {hashlib.file_digest(file, 'sha256').hexdigest()}"

    def _batches(self, name: str, size: int, device: torch.device) -> Iterator[Batch]:
        table = self._read(name)
        return (self._batch(table[start : start + size], device) for start in range(0, len(table), size))

    def _append(self, name: str, table: pa.Table) -> None:
        # Reopened each time, since a large log has more buckets than a process may have open files.
        with (self._folder / name).open("ab") as file, pa.ipc.new_stream(file, table.schema) as stream:
            stream.write_table(table)

    def _read(self, name: str) -> pa.Table:
        parts = []
        with pa.OSFile(str(self._folder / name)) as file:
            while file.tell() < file.size():
                parts.append(pa.ipc.open_stream(file).read_all())
        return pa.concat_tables(parts).combine_chunks()

    def _batch(self, table: pa.Table, device: torch.device) -> Batch:
        rows = len(table)
        columns = {name: column.chunk(0) for name, column in zip(table.column_names, table.columns, strict=True)}

        def tensor(array: pa.Array) -> Tensor:
            return torch.from_numpy(array.to_numpy(zero_copy_only=False, writable=True)).to(device)

        def matrix(name: str) -> Tensor:
            flat = tensor(columns[name].flatten())
            return flat.view(rows, len(flat) // max(rows, 1))

        def side(name: str, tag_features: int) -> Side:
            tags, kinds = columns[f"{name}.tags"], columns[f"{name}.tag_features"]
            slots = tensor(tags.value_parent_indices()).long() * tag_features + tensor(kinds.flatten())
            return Side(matrix(f"{name}.ids").long(), matrix(f"{name}.numbers"), tensor(tags.flatten()).long(), slots)

        floor, second, weight, fold = (tensor(columns[name]) for name in ("floor", "second", "weight", "fold"))
        request, ad = map(side, ("request", "ad"), self._tag_features)
        return Batch(request, ad, floor, second, matrix("target"), weight, fold.long())


def _lists(matrix: NDArray[Any]) -> pa.ListArray:
    return pa.ListArray.from_arrays(np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1], matrix.ravel())


def _columns(side: str, features: Features, tag_features: int) -> dict[str, pa.Array]:
    row, kind = np.divmod(features.tag_slots, max(tag_features, 1))
    offsets = row.searchsorted(np.arange(len(features.ids) + 1)).astype(np.int32)
    return {
        f"{side}.ids": _lists(features.ids.astype(np.int32)),
        f"{side}.numbers": _lists(features.numbers),
        f"{side}.tags": pa.ListArray.from_arrays(offsets, features.tags.astype(np.int32)),
        f"{side}.tag_features": pa.ListArray.from_arrays(offsets, kind.astype(np.int16)),
    }
