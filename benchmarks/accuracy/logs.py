"""A log in memory, as the peers and the scores read it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from benchmarks.accuracy.scores import BEYOND, STEPS, price_scores, response_scores

from bidcast.spec import Spec


@dataclass(frozen=True)
class Log:
    table: pa.Table
    spec: Spec
    steps_per_unit: int  # of the spec's currency

    @classmethod
    def read(cls, path: Path, spec: Spec, steps_per_unit: int):
        if path.suffix == ".parquet":
            return cls(pq.read_table(path), spec, steps_per_unit)
        text = {name: pa.string() for name, feature in spec.features.items() if feature.type != "number"}
        options = pyarrow.csv.ConvertOptions(column_types=text, null_values=[""], strings_can_be_null=True)
        return cls(pyarrow.csv.read_csv(path, convert_options=options), spec, steps_per_unit)

    def __len__(self):
        return len(self.table)

    def __contains__(self, name):
        return name in self.table.column_names

    def where(self, keep):
        return replace(self, table=self.table.filter(keep))

    def split(self, share=0.2, most=50_000):
        """The earlier rows, and the latest ones to validate on."""
        cut = len(self) - min(int(len(self) * share), most)
        return replace(self, table=self.table[:cut]), replace(self, table=self.table[cut:])

    def numbers(self, name, absent=np.nan):
        return self.table[name].cast(pa.float64()).to_numpy() if name in self else np.full(len(self), absent, float)

    def steps(self, name, absent=np.nan):
        return np.round(self.numbers(name, absent) * self.steps_per_unit, 9)

    @property
    def grid(self):
        return STEPS / self.steps_per_unit

    @property
    def weight(self):
        return self.numbers("weight", 1)

    @property
    def tasks(self):
        return [task for task in ("click", "install") if task in self]

    @cached_property
    def second(self):
        if "auction" not in self:
            return np.full(len(self), self.spec.auction == "second")
        return pc.equal(self.table["auction"], "second").to_numpy()

    def shown(self):
        return self.where(self.numbers("won", 1) == 1)

    def informative(self):
        """The rows that say something about the market price."""
        unpriced = self.second & (self.numbers("won") == 1) & np.isnan(self.numbers("price"))
        return self.where(np.isin(np.nan_to_num(self.numbers("loss_code")), (0, 102)) & ~unpriced)

    def priced(self):
        """The rows of a test log that have a market price to score against."""
        return self.where(~np.isnan(self._market_price()))

    def price_scores(self, curves):
        return price_scores(curves, np.ceil(self._market_price()).clip(max=BEYOND).astype(int))

    def response_scores(self, chances):
        """chances: each task's [rows]. A simulated log is scored against its true probabilities."""
        scores = {}
        for task, chance in chances.items():
            label = self.numbers(f"true_p_{task}" if f"true_p_{task}" in self else task)
            scores |= {f"{task} {name}": x for name, x in response_scores(chance, label, self.weight).items()}
        return scores

    def _market_price(self):
        return self.steps("true_price" if "true_price" in self else "price")
