"""What the models are trained and tested on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from benchmarks.accuracy.logs import Log

from bidcast.logs.simulator import DAY, TEST_SPAN, TRAIN_SPAN, Market
from bidcast.logs.simulator_files import SPEC, write_log
from bidcast.spec import Spec

MARKET_SEED = 2027  # Not the market that `bidcast simulate` gives by default.
SIMULATED_STEPS = 40  # to the dollar, so the grid ends at 8 USD, above nearly all prices


class Dataset(NamedTuple):
    title: str
    train: Path
    test: Path
    spec: Path
    steps_per_unit: int = 1

    def read(self, path):
        return Log.read(path, Spec.load(self.spec), self.steps_per_unit)


def ipinyou(source: Path, train: str):
    return Dataset(f"iPinYou, {train}", source / train, source / "test.csv.gz", source / "spec.toml")


def held_out(whole: Dataset, folder: Path, fifth: int = 0):
    """A random fifth of the training days to test on, so that no change from day to day is in the scores."""
    data = whole._replace(title=f"{whole.title}, a held-out fifth", **_files(folder))
    _split(whole.read(whole.train).table, data, pq.write_table, fifth)
    return data


def simulated(folder: Path, rows: int, test_rows: int, auction: str | None = None):
    """Both auction types as the simulator logs them, or one type from exchanges that give no `min_to_win`."""
    title = f"Simulated, {auction or 'first and second'} price, {rows:,} rows"
    data = Dataset(title, spec=folder / "spec.toml", steps_per_unit=SIMULATED_STEPS, **_files(folder))
    data.spec.write_text(SPEC)
    market, rng = Market(MARKET_SEED), np.random.default_rng(0)
    later = TEST_SPAN[0] + DAY, TEST_SPAN[1]  # The day between is left for a warm start.
    for path, size, span in ((data.test, test_rows, later), (data.train, rows, TRAIN_SPAN)):
        write_log(path, market, rng, size * 4 if auction else size, span, truth=path == data.test)
        if auction:
            table = pq.read_table(path).filter(pc.field("auction") == auction).drop_columns("min_to_win")
            pq.write_table(table.take(np.sort(rng.choice(len(table), size, replace=False))), path)
    return data


def credit(source: Path, folder: Path):
    """UCI's Default of Credit Card Clients (Yeh and Lien, 2009): an id, 23 numbers and a label, here the click."""
    table = pyarrow.csv.read_csv(source).drop_columns("ID")
    features = table.column_names[:-1]
    data = Dataset("Credit card defaults, 23 numbers", spec=folder / "spec.toml", **_files(folder, ".csv"))
    data.spec.write_text("[request]\n" + "".join(f'"{name}" = "number"\n' for name in features))
    table = table.rename_columns([*features, "click"]).take(np.random.default_rng(1).permutation(len(table)))
    _split(table, data, pyarrow.csv.write_csv)
    return data


def _files(folder, suffix=".parquet"):
    folder.mkdir(parents=True, exist_ok=True)
    return {"train": folder / f"train{suffix}", "test": folder / f"test{suffix}"}


def _split(table, data, write, fifth=0):
    test = np.random.default_rng(0).random(len(table)) // 0.2 == fifth
    write(table.filter(~test), data.train)
    write(table.filter(test), data.test)
