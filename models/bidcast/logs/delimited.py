"""CSV and TSV.

Arrow reads these, since DuckDB keeps the whole of a gzipped file in memory if its cells may hold line breaks. Nor is
DuckDB's sniffer asked for the header: it takes all that is above a ragged row for a title, and drops it in silence.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from bidcast.errors import BidcastError
from bidcast.logs.engine import cursor, literal
from bidcast.logs.file import LogFile, letters

_COMPRESSION = {".gz": "gzip", ".zst": "zstd"}
_TOP_LINES = 50  # The header is looked for in these.
_LINE_BYTES = 2 << 20
_MARK = "\ufeff"

csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))  # A raw request can be longer than the default allows.


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    end: int  # the line on which it ends
    usual_width: int  # of the rows below it


class DelimitedFile(LogFile):
    def __init__(self, path: Path, header: Sequence[str], expected: Collection[str]) -> None:
        """`header` names the columns if the file does not; the `expected` names help to find the file's own."""
        super().__init__(path)
        with self._explained(), io.TextIOWrapper(self._open(), "utf-8-sig", newline="") as text:
            lines = list(islice(iter(lambda: text.readline(_LINE_BYTES), ""), _TOP_LINES))
            if not "".join(lines).strip():
                return
            found = _find_header(lines, [*expected, *header])
            self._delimiter = found.delimiter
            self._backslashes = any('\\"' in line for line in lines) and self._escapes_with_backslashes()
        has_own = not header or set(map(letters, found.names)) <= set(map(letters, header))
        self.header, self._above = (found.names, found.end) if has_own else (list(header), 0)
        self._name_columns(self.header)
        # The header or the rows may end in a delimiter that the others lack.
        named = max((number for number, name in enumerate(self.header, 1) if name.strip()), default=0)
        self._width = found.usual_width if named <= found.usual_width <= len(self.header) + 1 else len(self.header)

    def _read(self, places: list[int], size: int) -> Iterator[list[pa.Array]]:
        waiting = None
        for block in self._blocks():
            table = block.select([0, *(place + 1 for place in places)])
            waiting = table if waiting is None else pa.concat_tables([waiting, table])
            while len(waiting) >= size:
                yield [column.combine_chunks() for column in waiting[:size].columns]
                waiting = waiting[size:]
        if waiting:
            yield [column.combine_chunks() for column in waiting.columns]

    def _blocks(self) -> Iterator[pa.Table]:
        """Each row's number and cells, without blank rows, or the header where files were joined end to end."""
        fields, last = list(map(str, range(self._width))), self._above
        ragged: list[Any] = []
        options = (
            arrow_csv.ReadOptions(
                column_names=fields, skip_rows=self._above, block_size=_LINE_BYTES, use_threads=False
            ),
            arrow_csv.ParseOptions(
                delimiter=self._delimiter,
                escape_char="\\" if self._backslashes else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=lambda row: self._on_ragged(row, ragged),
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(fields, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
        try:
            with self._open() as stream:
                for block in arrow_csv.open_csv(stream, *options):
                    rows = pa.array(np.arange(last + 1, (last := last + len(block)) + 1))
                    self._check(rows, block.columns)
                    yield pa.table([rows, *block.columns], ["row", *fields]).filter(self._is_data(block.columns))
        except pa.ArrowInvalid as error:
            if ragged:
                more = ragged[0].actual_columns > self._width
                raise self._fault(
                    ragged[0].number, f"{'more' if more else 'fewer'} cells than the header has"
                ) from None
            if not re.search("Empty CSV|too short", str(error)):  # Those are a header alone.
                raise

    def _on_ragged(self, row: Any, ragged: list[Any]) -> str:
        cells = row.text.strip(f' \t"{_MARK}{self._delimiter}')
        if cells in ("", self._delimiter.join(self.header).strip(f" {self._delimiter}")):
            return "skip"
        ragged.append(row)
        return "error"

    def _check(self, rows: pa.Array, columns: list[pa.Array]) -> None:
        if len(columns) > len(self.header) and (at := pc.index(_filled(columns[-1]), True).as_py()) >= 0:
            raise self._fault(rows[at], "more cells than the header has")
        # An open quote takes in the rows below it, and in the last column that leaves the count of cells right.
        between = f"\\x{ord(self._delimiter):02x}"
        whole_row = rf"(?s)^[^{{].*\n([^\n{between}]*{between}){{{min(self._width - 1, 50)}}}[^\n]*\n"
        if (at := pc.index(pc.match_substring_regex(columns[-1], whole_row), True).as_py()) >= 0:
            raise self._fault(rows[at], "a quote is never closed")

    def _is_data(self, columns: list[pa.Array]) -> pa.Array:
        starts = pc.utf8_trim(columns[0], f' "{_MARK}').fill_null("")
        suspect = pc.is_in(starts, pa.array(["", self.header[0].strip()]))
        if not suspect.true_count:
            return pc.invert(suspect)
        again = [pc.equal(column.fill_null(""), name) for column, name in zip(columns, self.header, strict=False)]
        again[0] = pc.equal(starts, self.header[0].strip())
        return pc.and_not(reduce(pc.or_, map(_filled, columns)), reduce(pc.and_, again))

    def _escapes_with_backslashes(self) -> bool:
        """Spark writes a quote in a cell as \\", and so does the JSON in a cell of any other writer's."""
        options = f"delim = {literal(self._delimiter)}, quote = '\"', null_padding = true, parallel = false"
        with cursor() as connection:
            sniffed = connection.sql(f"SELECT Escape FROM sniff_csv({self._location}, {options}, ignore_errors = true)")
            return sniffed.fetchall() == [("\\",)]

    def _open(self) -> pa.NativeFile:
        return pa.input_stream(str(self.path.absolute()), _COMPRESSION.get(self.path.suffix.lower()))

    def _fault(self, row: object, cause: str) -> BidcastError:
        return BidcastError(f"{self.path}, row {row}: {cause}")


def _filled(column: pa.Array) -> pa.Array:
    return pc.invert(pc.ascii_is_space(column)).fill_null(False)


def _find_header(lines: Sequence[str], expected: Collection[str]) -> _Header:
    """The first row that has the most `expected` names and no number, and is about as full as any."""
    wanted, candidates = set(map(letters, expected)), []
    for delimiter in ",\t;|":
        reader = csv.reader(lines, delimiter=delimiter)
        rows = [(reader.line_num, row) for row in reader if row]
        filled = [[key for cell in row if (key := letters(cell))] for _, row in rows]
        fullest = max(map(len, filled))
        merits = [(len(wanted & set(keys)) - any(map(str.isdecimal, keys)), 2 * len(keys) > fullest) for keys in filled]
        best = merits.index(max(merits))
        end, names = rows[best]
        below = [row for _, row in rows[best + 1 :] if "".join(row).strip()] or [names]
        width = median_low(min(len(row), len(names) + (not row[-1].strip())) for row in below)
        merit = len(wanted & set(filled[best])), min(len(names), width)
        candidates.append((merit, _Header(names, delimiter, end, width)))
    return max(candidates, key=lambda candidate: candidate[0])[1]
