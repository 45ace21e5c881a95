"""What training one model from the staged log takes, whichever of the two it is."""

from abc import ABC, abstractmethod
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from torch import nn

from bidcast.bundle import Check, Training
from bidcast.features import Encoder, Floats
from bidcast.settings import FitSettings
from bidcast.spec import seconds
from bidcast.training.layers import Reader
from bidcast.training.staging import StagedLog
from bidcast.training.store import Store

FEWEST_ROWS = 20

Settings = TypeVar("Settings", bound=FitSettings)


class NothingToLearn(Exception):
    """The log cannot train this model. The message says why."""


class Lesson(ABC):
    settings: FitSettings
    rows: int  # how many `examples` will give over the whole log, or about

    def __init__(self, log: StagedLog, usable: str, recency: float = 0) -> None:
        """`usable` is the SQL condition for a row that this model can learn from.

        Unless the spec has a `half_life`, a row's weight halves `recency` times over the log, but at most once a day.
        """
        self.log, self.usable = log, usable
        self.notes: list[str] = []
        self.usable_rows, first, last = log.one(f"SELECT count(*), min(time), max(time) FROM log WHERE {usable}")
        self.period = None if first is None else (first, last)
        self._half_life = 0.0
        if self.period:
            self._half_life = seconds(log.spec.half_life) or (recency and max((last - first) / recency, seconds("1d")))
        self.weight_sql = "weight"
        if self._half_life:
            self.weight_sql = f"weight * pow(0.5, least(coalesce({last!r} - time, 0) / {self._half_life!r}, 40))"

    @abstractmethod
    def examples(self, chunk: pa.Table) -> tuple[NDArray[np.int64], NDArray[Any], Floats]:
        """Which rows of a chunk to train on, with their targets and their weights."""

    @abstractmethod
    def network(self, encoder: Encoder) -> nn.Module:
        """An untrained network."""

    @abstractmethod
    def finish(self, network: Any, store: Store, history: list[Check]) -> Training:
        """Calibrate and validate the trained network, and describe it for the manifest."""

    def measure(self, network: Any, store: Store) -> None:
        """Fit what a new network takes from the data directly, not by gradient."""
        sample = next(store.in_order())
        request = np.column_stack([sample.request.numbers, sample.floor])
        readers = [module for module in network.children() if isinstance(module, Reader)]
        for reader, numbers in zip(readers, (request, sample.ad.numbers.numpy()), strict=False):
            reader.measure(numbers[:: 1 + len(numbers) // 100_000])

    def weights(self, chunk: pa.Table) -> Floats:
        """`weight_sql` for the rows of a chunk."""
        weight: Floats = chunk["weight"].to_numpy()
        if self.period and self._half_life:
            age = np.nan_to_num(self.period[1] - chunk["time"].to_numpy())
            weight = weight * 0.5 ** (age / self._half_life).clip(0, 40)
        return weight


def with_members(settings: Settings, rows: int) -> Settings:
    """Settle the size of the ensemble, which gains less the more rows there are."""
    return settings.model_copy(update={"members": settings.members or (4 if rows < 80_000 else 1)})
