"""A bounded sample of a log's cells, from which `init` guesses."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from tqdm import tqdm

from bidcast.errors import BidcastError
from bidcast.logs import cells, names
from bidcast.logs.file import LogFile
from bidcast.logs.files import find_files, open_file

_ROWS = 100_000
_FILES = 20
_BYTES = 100 << 20
_BATCH = 2_000
_EXPECTED = {name for usual in names.USUAL.values() for name in [*usual, *names.LABELS]}


class Sample(NamedTuple):
    columns: dict[str, pa.Array]  # as text, by name
    header: list[str]  # for a log that has none of its own
    whole: bool  # whether it is all of the log


def take_sample(paths: Sequence[Path], header: Sequence[str] = ()) -> Sample:
    """The first rows of some files, spread evenly over the log."""
    found = find_files(paths)
    chosen = found[:: -(-len(found) // _FILES)]
    files = _open(chosen, header)
    if files and not header and _is_data(files[0].header):
        header = [f"column_{number}" for number in range(1, len(files[0].header) + 1)]
        files = _open(chosen, header)
    spelled = {key: name for file in files for key, name in file.names.items()}
    tables, whole = [], chosen == found
    for file in tqdm(files, desc="sampling", unit=" files", disable=None, leave=False):
        rows = size = 0
        for batch in file.batches(file.names, _BATCH):
            tables.append(pa.table({spelled[key]: cells.text(column) for key, column in batch.cells.items()}))
            rows, size = rows + len(tables[-1]), size + tables[-1].nbytes
            if rows >= _ROWS / len(files) or size >= _BYTES / len(files):
                whole = False
                break
    if not tables:
        raise BidcastError(f"{found[0]}: no rows")
    table = pa.concat_tables(tables, promote_options="default")
    return Sample({name: table[name].combine_chunks() for name in table.column_names}, list(header), whole)


def _open(paths: Sequence[Path], header: Sequence[str]) -> list[LogFile]:
    return [file for path in paths if (file := open_file(path, header, _EXPECTED, _ROWS)).names]


def _is_data(header: Sequence[str]) -> bool:
    """Whether a first row has numbers, and no name that a log's column usually has."""
    numbers = any(re.fullmatch(r"-?[\d.]+", cell.strip()) for cell in header)
    return numbers and _EXPECTED.isdisjoint(map(names.compact, header))
