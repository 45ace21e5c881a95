"""Write the predictions for each row of a log, as CSV or Parquet."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="BUNDLE", help="a model from `bidcast train`")
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="files, folders or patterns")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .csv, .csv.gz or .parquet file")
    parser.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="copy a column of the log; can be repeated"
    )


def run(options: Namespace) -> None:
    from bidcast.logs.predictions import write_predictions

    rows = write_predictions(options.bundle, options.logs, options.out, options.keep)
    print(f"Wrote {rows:,} rows to {options.out}")
