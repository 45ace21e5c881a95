"""Write a simulated bidder's log, a later one to test on, and their spec."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=50_000, metavar="N", help="rows to train on (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="fixes the market (default: %(default)s)")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write in")


def run(options: Namespace) -> None:
    from bidcast.logs.simulator import write_market

    write_market(options.out, options.rows, options.seed)
    print(f"Wrote train.parquet ({options.rows:,} simulated rows), test.parquet and spec.toml in {options.out}")
