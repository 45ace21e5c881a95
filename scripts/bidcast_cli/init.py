"""Print a commented spec, guessed from a log."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="files, folders or patterns")
    parser.add_argument("--header", metavar="NAME,NAME,...", help="the column names, for text files that have none")


def run(options: Namespace) -> None:
    from bidcast.logs.draft import draft_spec

    print(draft_spec(options.logs, options.header.split(",") if options.header else ()), end="")
