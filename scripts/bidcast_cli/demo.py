"""Simulate a market, train on it, and serve the model."""

import json
import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from bidcast_cli import serve

_ROWS = 30_000


def declare(parser: ArgumentParser) -> None:
    described = "the folder for the log, the spec and the model; a log and spec already there are kept (default: demo)"
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help=described)
    serve.declare_options(parser)


def run(options: Namespace) -> None:
    from bidcast.logs.simulator import write_market
    from bidcast.predictor import Predictor
    from bidcast.spec import Spec
    from bidcast.training import pipeline, summary
    from bidcast_service import examples, listeners

    # What would stop `serve` should not wait for the training.
    serve.exchange_rates(options)
    authorization = ' -H "Authorization: Bearer $BIDCAST_TOKEN"' if serve.token() else ""
    with listeners.listen(options.host, options.port, 1)[0] as probe:
        options.port = probe.getsockname()[1]

    log, spec, bundle = (options.out / name for name in ("train.parquet", "spec.toml", "model.bidcast"))
    if not log.exists() and not spec.exists():
        print(f"Simulating {_ROWS:,} bids in {options.out}", flush=True)
        write_market(options.out, _ROWS, 0)
    print(summary.describe(pipeline.train([log], Spec.load(spec), bundle, seed=0)))

    url = listeners.url("127.0.0.1" if options.host in ("0.0.0.0", "::") else options.host, options.port)
    body = json.dumps(examples.flat(Predictor.load(bundle)))
    print(f"\nServing {bundle}. Open {url}/docs, or try:\n")
    print(f"curl {url}/v1/predict{authorization} -d {shlex.quote(body)}\n", flush=True)
    # A new program, so that torch does not stay in the service's memory.
    command = [sys.executable, "-m", "bidcast_cli", "serve", str(bundle.absolute()), *serve.arguments(options)]
    os.execv(sys.executable, command)
