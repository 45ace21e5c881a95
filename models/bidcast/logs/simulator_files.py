"""The simulated market as a bidder's log on disk."""

from collections.abc import Callable
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator
from numpy.typing import NDArray
from tqdm import tqdm

from bidcast.atomic import replacing
from bidcast.errors import BidcastError
from bidcast.logs.simulator import ADS, CATEGORIES, TEST_SPAN, TRAIN_SPAN, VALUES, Market

SPEC = """\
# For the logs of `bidcast simulate`. The market and the exchange rates are made up.
currency = "USD"
auction = "first"

[rates]
EUR = 1.08
GBP = 1.27

[request]
exchange = { type = "category", openrtb = "ext.exchange" }
domain = { type = "domain", openrtb = ["site.domain", "app.bundle"] }
country = { type = "country", openrtb = ["device.geo.country", "user.geo.country"] }
device_type = { type = "category", openrtb = "device.devicetype" }
os = { type = "category", openrtb = "device.os" }
height = { type = "category", openrtb = ["imp.banner.h", "imp.banner.format[0].h", "imp.video.h"] }
position = { type = "category", openrtb = ["imp.banner.pos", "imp.video.pos"] }
categories = { type = "tags", openrtb = ["site.cat", "app.cat"] }
viewability = { type = "number", openrtb = "imp.metric[0].value" }
session_depth = { type = "number", openrtb = "user.ext.sessiondepth" }

[ad]
advertiser = "category"
campaign = "category"
creative = "category"
"""

_CHUNK = 100_000
_TEXT = VALUES | {name: [ad[name] for ad in ADS] for name in ADS[0]} | {"auction": ["first", "second"]}
_WHOLE = ("session_depth", "won", "loss_code", "click", "install")


def write(folder: Path, rows: int, seed: int) -> None:
    if rows < 5:
        raise BidcastError(f"rows = {rows}: expected at least 5")
    if seed < 0:
        raise BidcastError(f"seed = {seed}: expected 0 or more")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BidcastError(f"{folder}: cannot be made a folder: {error.strerror}") from None
    spec = folder / "spec.toml"
    # A folder with some other spec holds somebody's own work, perhaps under the very names written here.
    if any((folder / name).exists() for name in ("train.parquet", "test.parquet", spec.name)) and not (
        spec.is_file() and spec.read_bytes().startswith(SPEC.partition(".")[0].encode())
    ):
        raise BidcastError(f"{folder}: holds a log or spec that was not simulated; choose another folder")
    market, rng = Market(seed), np.random.default_rng([seed, 1])
    with ExitStack() as stack:
        spec, train, test = (
            stack.enter_context(replacing(folder / name)) for name in ("spec.toml", "train.parquet", "test.parquet")
        )
        bar = tqdm(desc="simulating", total=rows + rows // 5, unit=" rows", unit_scale=True, leave=False, disable=None)
        stack.enter_context(bar)
        spec.write_text(SPEC, encoding="utf-8")
        write_log(train, market, rng, rows, TRAIN_SPAN, truth=False, advance=bar.update)
        write_log(test, market, rng, rows // 5, TEST_SPAN, truth=True, advance=bar.update)


def write_log(
    path: Path,
    market: Market,
    rng: Generator,
    rows: int,
    span: tuple[float, float],
    truth: bool = False,
    advance: Callable[[int], object] = int,
) -> None:
    """One Parquet file, in order of time. `advance` is told of the rows as they are written."""
    with ExitStack() as stack:
        writer = None
        for first, last in pairwise([*range(0, rows, _CHUNK), rows]):
            start, end = np.interp([first, last], [0, rows], span)
            log = market.log(rng, last - first, start, end)
            names = sorted(log, key=lambda name: name != "time")
            table = pa.table({name: _column(name, log[name]) for name in names if truth or "true_" not in name})
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            writer.write_table(table)
            advance(last - first)


def _column(name: str, cells: NDArray[Any]) -> Any:
    if name in _TEXT:
        return pa.array(_TEXT[name]).take(cells)
    if name == "categories":
        offsets = np.append(0, (cells >= 0).sum(1).cumsum())
        return pa.ListArray.from_arrays(offsets, pa.array(CATEGORIES).take(cells[cells >= 0]))
    if name == "time":
        return pa.array(cells.astype(np.int64), pa.timestamp("s", "UTC"))
    column = pa.array(cells, from_pandas=True)
    return column.cast(pa.int32()) if name in _WHOLE else column
