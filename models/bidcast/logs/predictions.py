"""Writing a log's predictions as CSV or Parquet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from bidcast.atomic import replacing
from bidcast.errors import BidcastError
from bidcast.logs import cells
from bidcast.logs.files import find_files
from bidcast.logs.reader import read_log
from bidcast.logs.scoring import score_chunk
from bidcast.predictor import Predictor
from bidcast.spec import column_key

_SUFFIXES = (".csv", ".csv.gz", ".parquet")
_FORMULA = r"^[\t\r\n]|^[\s\p{Z}]*[-+=@＝＋－＠]"
_PLAIN_NUMBER = r"^[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?$"


def write_predictions(bundle: Path, logs: Sequence[Path], out: Path, keep: Sequence[str] = ()) -> int:
    """One row for each of the log's, in order. Returns how many."""
    suffix = next((suffix for suffix in _SUFFIXES if out.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise BidcastError(f"{out}: the name should end in {', '.join(_SUFFIXES[:-1])} or {_SUFFIXES[-1]}")
    predictor, files = Predictor.load(bundle), find_files(logs)
    if out.exists() and any(map(out.samefile, [bundle, *files])):
        raise BidcastError(f"{out}: is one of the inputs; give another name to --out")
    keep = list({column_key(name): name for name in keep}.values())
    if clash := [name for name in keep if column_key(name) in _outputs(predictor)]:
        raise BidcastError(f"--keep {clash[0]}: the output has a column of that name already")

    chunks = read_log(files, predictor.spec, keep=keep, outcomes=False, ads=bool(predictor.tasks), label="predicting")
    tables = (_predictions(predictor, chunk, keep) for chunk in chunks)
    if suffix != ".parquet":
        tables = (_for_spreadsheets(table) for table in tables)
    rows = 0
    with replacing(out) as draft, _writer(draft, suffix, (first := next(tables)).schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def _outputs(predictor: Predictor) -> list[str]:
    prices = ["expected_price", "median_price"] if predictor.bins else []
    return prices + [f"p_{task}" for task in predictor.tasks]


def _predictions(predictor: Predictor, chunk: pa.Table, keep: Sequence[str]) -> pa.Table:
    names = _outputs(predictor)
    numbers = np.empty((len(names), len(chunk)))
    for rows, (curves, rates) in score_chunk(predictor, chunk):
        prices = [curves.expected_price(), curves.median_price()] if curves else []
        numbers[:, rows] = [*prices, *rates.T]
    predicted = [pa.array(column, from_pandas=True) for column in numbers]  # NaN becomes an empty cell.
    return pa.table([*predicted, *(chunk[f"keep.{name}"] for name in keep)], [*names, *keep])


@contextmanager
def _writer(draft: Path, suffix: str, schema: pa.Schema) -> Iterator[Any]:
    with (
        pa.output_stream(str(draft), compression="gzip" if suffix.endswith(".gz") else None) as stream,
        (parquet.ParquetWriter if suffix == ".parquet" else csv.CSVWriter)(stream, schema) as writer,
    ):
        yield writer


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    columns = [
        column if cells.is_number(column.type) else _as_text(cells.text(column.combine_chunks()))
        for column in table.columns
    ]
    return pa.table(columns, _as_text(pa.array(table.column_names)).to_pylist())


def _as_text(text: pa.Array) -> pa.Array:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    formula = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _PLAIN_NUMBER))
    return pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
