"""Train each model that the log has labels for, and write a bundle."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from bidcast.errors import BidcastError


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="CSV, TSV, Parquet or JSON Lines")
    parser.add_argument("--spec", type=Path, help="the spec; with --from it defaults to that bundle's")
    parser.add_argument("--out", type=Path, required=True, metavar="BUNDLE")
    parser.add_argument("--seed", type=int, default=0, help="the same seed and log give the same model (default 0)")
    parser.add_argument("--from", type=Path, dest="start", metavar="BUNDLE", help="go on from this bundle's weights")
    parser.add_argument("--only", choices=["win_price", "response"], help="train one model; --from keeps the other")
    parser.add_argument("--device", default="auto", help="cpu, cuda, ... (default: a GPU where there is one)")
    parser.add_argument("--checkpoint", type=Path, metavar="DIR", help="save progress here, and resume from it")


def run(options: Namespace) -> None:
    from bidcast.bundle import Bundle
    from bidcast.spec import Spec
    from bidcast.training.pipeline import train
    from bidcast.training.summary import describe

    if not options.spec and not options.start:
        raise BidcastError("--spec is needed; `bidcast init LOG` writes one")
    if options.spec and options.spec.resolve() == options.out.resolve():
        raise BidcastError(f"{options.out}: this is the spec; write the bundle elsewhere")
    spec = Spec.load(options.spec) if options.spec else Bundle.read(options.start).manifest.spec
    settings = {name: getattr(options, name) for name in ("start", "only", "device", "checkpoint")}
    manifest = train(options.logs, spec, options.out, seed=options.seed % 2**63, **settings)
    if os.environ.get("RANK", "0") == "0":
        print(f"wrote {options.out}: {describe(manifest)}")
