"""Answer bid requests over HTTP."""

import math
import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bidcast.errors import BidcastError


def declare(parser: ArgumentParser) -> None:
    given = os.environ.get("BIDCAST_BUNDLE")
    described = "reloaded when it changes, and on SIGHUP"
    parser.add_argument("bundle", type=Path, nargs="?" if given else None, default=given, help=described)
    declare_options(parser)


def declare_options(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Each option is also a variable, such as BIDCAST_MAX_WAIT_MS. With BIDCAST_TOKEN set, the /v1 routes need "
        "it as a bearer token."
    )
    for name, (kind, default, meaning) in _OPTIONS.items():
        given = os.environ.get(_variable(name), "").strip()
        # Kubernetes sets BIDCAST_PORT to a tcp:// address in every pod beside a Service named bidcast.
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            type=kind,
            default=given if given and not given.startswith("tcp://") else default,
            help=meaning if default is None else f"{meaning} (default: {default})",
        )
    described = "what a unit of another currency is worth in the model's; repeat it, or list several with commas"
    parser.add_argument("--rate", action="append", default=[], metavar="EUR=1.08", help=described)


def run(options: Namespace) -> None:
    rates, bearer = exchange_rates(options), token()
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # Read on import; a core is a worker.
    from bidcast_service import cpus
    from bidcast_service.options import Options
    from bidcast_service.supervisor import Supervisor

    chosen = Options(
        bundle=options.bundle,
        host=options.host,
        port=options.port,
        workers=options.workers or cpus.usable(),
        rates=rates,
        max_wait=options.max_wait_ms / 1000,
        drain=options.drain,
        stall_timeout=options.stall_timeout,
        token=bearer,
    )
    Supervisor(chosen).run()


def arguments(options: Namespace) -> list[str]:
    """The command line that gives these options."""
    given = [(name, getattr(options, name)) for name in _OPTIONS] + [("rate", rate) for rate in options.rate]
    return [f"--{name.replace('_', '-')}={value}" for name, value in given if value is not None]


def token() -> str | None:
    given = os.environ.get("BIDCAST_TOKEN")
    if given is not None and not re.fullmatch(r"\s*[!-~]+\s*", given):
        raise BidcastError("BIDCAST_TOKEN is empty, or is not one word of ASCII; set it to a secret, or unset it")
    return given and given.strip()


def exchange_rates(options: Namespace) -> dict[str, float]:
    rates = {}
    for listed in filter(str.strip, [os.environ.get("BIDCAST_RATE", ""), *options.rate]):
        for pair in listed.strip(", ").split(","):
            found = re.fullmatch(r"\s*([A-Za-z]{3})\s*=\s*(\d*\.?\d+(?:[eE]-?\d+)?)\s*", pair)
            if not found or not 0 < float(found[2]) < math.inf:
                raise BidcastError(f"--rate {listed}: expected a currency and a rate above 0, such as EUR=1.08")
            rates[found[1].upper()] = float(found[2])
    return rates


def _variable(name: str) -> str:
    return f"BIDCAST_{name.upper()}"


def _between(kind: Callable[[str], float], least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) <= most:
            raise ArgumentTypeError(f"expected {least} to {most}, not {text}")
        return value

    return number


_OPTIONS: dict[str, tuple[Callable[[str], Any], object, str]] = {
    "host": (str, "127.0.0.1", "the address to listen on; 0.0.0.0 for all"),
    "port": (_between(int, 0, 65535), 8000, "0 for any free one"),
    "workers": (_between(int, 1, 1024), None, "processes (default: the CPUs that this process may use)"),
    "max_wait_ms": (_between(float, 1, 60_000), 10, "under overload, requests that would wait longer get a 503"),
    "drain": (_between(float, 0, 3600), 1, "seconds to go on answering after SIGTERM, with /readyz off"),
    "stall_timeout": (_between(float, 1, 3600), 10, "seconds that a client may take over a request or a reply"),
}
