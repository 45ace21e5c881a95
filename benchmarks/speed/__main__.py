"""What serving costs: bidcast beside other servers of the same models, on loopback. Linux, two cores and wrk.

    python -m venv .venv-peers/mosec
    python -m venv .venv-peers/triton
    .venv-peers/mosec/bin/pip install -r benchmarks/speed/requirements.txt
    .venv-peers/triton/bin/pip install -r benchmarks/speed/requirements-triton.txt
    python -m benchmarks.speed --plot docs/speed.png
    python -m benchmarks.speed --servers '^bidcast' --cases small-flat-20-bid --parts throughput

All of a server's processes share one core, and the load has another. The servers take turns within each repeat.
"""

import argparse
import json
import os
import platform
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.speed import agreement, cases, interfaces, models, report, turns
from benchmarks.speed.cases import CASES, Case
from benchmarks.speed.servers import LOAD_CORE, NAMES, SERVERS, Running, serving

from bidcast import Predictor

PARTS = ["throughput", "one-connection", "fixed-rate", "hold-up", "python", "commands"]
TYPICAL, SMALLEST, LARGEST = (Case("small", "flat", size, True) for size in (20, 1, 500))


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.rows = options, []
        self.cases = [case for case in CASES if re.search(options.cases, case.name)]
        self.servers = [server for server in SERVERS if re.search(options.servers, server.name)]
        self._bodies: dict[Case, list[bytes]] = {}

    def measure(self, model: str) -> None:
        options, chosen = self.options, [case for case in self.cases if case.model == model]
        bundle = models.bundle(options.work, model)
        predictor = Predictor.load(bundle)
        with ExitStack() as stack:
            started = [
                stack.enter_context(serving(server, bundle, routes, options.peers))
                for server in self.servers
                if (routes := {case.route for case in chosen if server.takes(case)})
            ]
            for running in started:  # Some take seconds to stop, so all are told before any is waited for.
                stack.callback(running.stop)
            pairs = [(each, case) for case in chosen for each in started if each.server.takes(case)]
            expected = {case: agreement.expected_replies(predictor, case, self.bodies(case)) for case in chosen}
            for running, case in pairs:  # This also warms them up.
                agreement.check(running, case, self.bodies(case), expected[case])
            for repeat in range(options.repeats):
                print(f"{model} model, repeat {repeat + 1}", file=sys.stderr)
                for row in self._repeat(pairs, predictor):  # One at a time: a later turn reads an earlier one.
                    self.rows.append(row)

    def bodies(self, case: Case) -> list[bytes]:
        if case not in self._bodies:
            self._bodies[case] = cases.bodies(self.options.work / case.model, case)
        return self._bodies[case]

    def _repeat(self, pairs: list[tuple[Running, Case]], predictor: Predictor) -> Iterator[dict]:
        parts, seconds = self.options.parts, self.options.seconds
        for running, case in pairs:
            own = running.server.name == "bidcast"
            plain = case.model == "small" and case.form == "flat" and case.candidates
            if "throughput" in parts or ("fixed-rate" in parts and case == TYPICAL):
                yield self._turn("throughput", running, case, turns.throughput, seconds)
            if "one-connection" in parts and plain:
                yield self._turn("one-connection", running, case, turns.one_connection, seconds / 5)
            if "fixed-rate" in parts and case == TYPICAL:
                yield self._turn("fixed-rate", running, case, turns.fixed_rate, seconds * 2, self._half_load(running))
            if "hold-up" in parts and own and case == SMALLEST:
                large = running.requests(LARGEST, self.bodies(LARGEST))
                yield self._turn("hold-up", running, case, turns.hold_up, large, seconds * 2)
            if "python" in parts and own and plain:
                yield _row("python", "bidcast", case, interfaces.python_call(predictor, self.bodies(case), seconds / 5))
            if "commands" in parts and own and case == TYPICAL:
                yield _row("commands", "bidcast", case, interfaces.commands(self.options.work, case, self.bodies(case)))

    def _turn(self, part: str, running: Running, case: Case, turn: Callable, *arguments: object) -> dict:
        figures = turn(running, running.requests(case, self.bodies(case)), *arguments)
        running.settle()
        return _row(part, running.server.name, case, figures)

    def _half_load(self, running: Running) -> float:
        """Half of the server's own throughput. The empty app gets bidcast's rate, to show what the machine adds."""
        results, name = report.Results(self.rows), running.server.name
        ours = results.values("throughput", "bidcast", TYPICAL.name, "rps") if name == "empty" else []
        return median(ours or results.values("throughput", name, TYPICAL.name, "rps")) / 2


def _row(part: str, server: str, case: Case, figures: turns.Figures) -> dict:
    return {"part": part, "server": server, "case": case.name, **figures}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--servers", default="", metavar="REGEX", help=", ".join(NAMES))
    add("--cases", default="", metavar="REGEX", help=", ".join(case.name for case in CASES))
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--seconds", type=float, default=1.0, help="of a turn at full load; the other turns scale with it (default 1)")
    add("--repeats", type=int, default=3)
    add("--peers", type=Path, default=Path(".venv-peers"), help="the folder of the environments `mosec` and `triton`")
    add("--work", type=Path, default=Path(".speed_cache"), help="keeps the logs and models; delete it to train anew")
    add("--json", type=Path, help="where to save every turn's figures (default: results.json in the work folder)")
    add("--plot", type=Path, metavar="FILE.png")
    add("--show", type=Path, metavar="JSON", help="report on saved figures, and measure nothing")
    return parser.parse_args()


def main() -> None:
    options = parse()
    if options.show:
        rows = json.loads(options.show.read_text())["rows"]
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
        run = Run(options)
        wanted = list(dict.fromkeys(case.model for case in run.cases))
        if not wanted or not run.servers:
            sys.exit("--cases or --servers matches nothing")
        for model in wanted:  # Trained before this process is held to one core.
            models.bundle(options.work, model)
        os.sched_setaffinity(0, {LOAD_CORE})
        for model in wanted:
            run.measure(model)
            saved = {"machine": _machine(), "seconds": options.seconds, "rows": (rows := run.rows)}
            (options.json or options.work / "results.json").write_text(json.dumps(saved, indent=1))
    print(report.tables(report.Results(rows)))
    if options.plot:
        from benchmarks.speed.plot import draw

        draw(report.Results(rows), options.plot)


def _machine() -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{cpu[1] if cpu else platform.machine()}, Python {platform.python_version()}"


if __name__ == "__main__":
    main()
