"""Finding and opening the files of a log."""

import glob
from collections.abc import Collection, Sequence
from pathlib import Path

from bidcast.errors import BidcastError
from bidcast.logs.delimited import DelimitedFile
from bidcast.logs.file import LogFile
from bidcast.logs.records import JsonFile, ParquetFile

_PARQUET = {".parquet", ".pq", ".parq"}
_JSON = {".jsonl", ".ndjson", ".json"}
_UNREAD = {".xlsx", ".xls", ".zip", ".bz2", ".xz", ".avro", ".orc"}  # refused, so that no part is skipped in silence
_IN_FOLDERS = {*_PARQUET, *_JSON, *_UNREAD, ".csv", ".tsv", ".txt", ".log", ".gz", ".zst"}


def find_files(paths: Sequence[Path]) -> list[Path]:
    """The files that some paths, folders and patterns stand for, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        matches = [path] if path.exists() else [Path(match) for match in sorted(glob.glob(str(path), recursive=True))]
        if not matches:
            raise BidcastError(f"{path}: no such file")
        for match in matches:
            files = _in_folder(match) if match.is_dir() else [match]
            if not files:
                raise BidcastError(f"{match}: no CSV, TSV, Parquet or JSON Lines file in this folder")
            for file in files:
                if not file.is_file():
                    raise BidcastError(f"{file}: not a regular file; a log is read more than once, so save it first")
                found.setdefault(file.resolve(), file)
    return list(found.values())


def _in_folder(folder: Path) -> list[Path]:
    """Hidden files, and the `_SUCCESS` and `_temporary` that Spark leaves, are not part of a log."""
    return [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file()
        and (file.suffix.lower() in _IN_FOLDERS or file.name.startswith("part-"))
        and not any(step.startswith((".", "_")) for step in file.relative_to(folder).parts)
    ]


def open_file(path: Path, header: Sequence[str], expected: Collection[str], first_rows: int | None = None) -> LogFile:
    """`header` and `expected` are for a `DelimitedFile`, and `first_rows` for a `JsonFile`."""
    if path.suffix.lower() in _UNREAD:
        raise BidcastError(f"{path}: expected CSV, TSV, Parquet or JSON Lines; unpack or convert it first")
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if suffixes & _PARQUET:
        return ParquetFile(path)
    return JsonFile(path, first_rows) if suffixes & _JSON else DelimitedFile(path, header, expected)
