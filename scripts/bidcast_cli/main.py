"""The entry point. Each command's file imports its libraries only when it runs, so that `--help` is instant."""

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from bidcast.errors import BidcastError

COMMANDS = ("demo", "simulate", "init", "train", "predict", "evaluate", "serve")
_TRAIN_EXTRA = ("duckdb", "jinja2", "matplotlib", "onnx", "onnxscript", "pyarrow", "pytorch_optimizer", "torch", "tqdm")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="bidcast", description="Predictions and bids for real-time bidding.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"bidcast_cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.declare(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)

    # As an exception, a request to stop unwinds the stack, which removes drafts and scratch files.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    try:
        return options.run(options) or 0
    except ModuleNotFoundError as error:
        if error.name not in _TRAIN_EXTRA:
            raise
        message = f'needs {error.name}: install bidcast with its `train` extra, as in pip install ".[train]"'
    except (BidcastError, OSError) as error:
        message = str(error)
    except KeyboardInterrupt:
        print(f"bidcast {options.command}: interrupted", file=sys.stderr)
        return 130
    print(f"bidcast {options.command}: {message}", file=sys.stderr)
    return 1
