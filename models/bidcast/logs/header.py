"""Finding a text file's header, under whatever title stands above it.

DuckDB's sniffer is not asked, since it can lose rows in silence: it takes all that is above a ragged row for a title,
and a row that starts with # for a comment.
"""

import csv
import re
from collections.abc import Collection, Sequence
from statistics import median_low
from typing import NamedTuple

from bidcast.spec import column_key

LINE_BYTES = 4 << 20
csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))  # A raw request can be longer than the default allows.


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    place: int  # among the rows that are not empty lines, from 1
    empty_lines: int  # above it


def letters(name: str) -> str:
    """What `Min To Win`, `minToWin` and `min_to_win` have in common."""
    return re.sub(r"[\s_-]", "", column_key(name))


def find_header(lines: Sequence[str], expected: Collection[str]) -> Header:
    """The first row that has the most `expected` names and no number, and is about as full as any."""
    wanted, candidates = set(map(letters, expected)), []
    for delimiter in ",\t;|":
        rows = [(at, row) for at, row in enumerate(csv.reader(lines, delimiter=delimiter)) if row]
        filled = [[key for cell in row if (key := letters(cell))] for _, row in rows]
        fullest, width = max(map(len, filled)), median_low(len(row) for _, row in rows)
        merits = [
            (len(wanted.intersection(keys)) - any(map(str.isdecimal, keys)), 2 * len(keys) > fullest) for keys in filled
        ]
        best = merits.index(max(merits))
        at, names = rows[best]
        candidates.append(
            (
                (len(wanted.intersection(filled[best])), min(len(names), width)),
                Header(names, delimiter, best + 1, at - best),
            )
        )
    return max(candidates, key=lambda candidate: candidate[0])[1]
