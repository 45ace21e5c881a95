"""The figures as Markdown tables. A cell is the median over the repeats, ± half their range."""

from collections.abc import Iterator, Sequence
from statistics import median

from benchmarks.speed.cases import CASES
from benchmarks.speed.servers import NAMES, SERVERS

_PEERS = [server.name for server in SERVERS if server.peer]


class Results:
    def __init__(self, rows: list[dict]) -> None:
        self.rows = rows

    def values(self, part: str, server: str, case: str, figure: str) -> list[float]:
        return [row[figure] for row in self.rows if (row["part"], row["server"], row["case"]) == (part, server, case)]

    def servers(self, part: str) -> list[str]:
        found = {row["server"] for row in self.rows if row["part"] == part}
        return [name for name in NAMES if name in found]

    def cases(self, part: str) -> list[str]:
        found = {row["case"] for row in self.rows if row["part"] == part}
        return [case.name for case in CASES if case.name in found]

    def best_peer(self, part: str, case: str, figure: str) -> str:
        timed = [peer for peer in _PEERS if self.values(part, peer, case, figure)]
        return min(timed, key=lambda peer: median(self.values(part, peer, case, figure)), default="")


def tables(results: Results) -> str:
    sections = [
        _by_server(results, "Requests served a second, on one core", "throughput", "rps"),
        _by_server(results, "Server CPU for each request, µs", "throughput", "cpu_us"),
        _ratios(results),
        _by_server(results, "Median latency with one connection, ms", "one-connection", "median_ms"),
        _by_figure(results, "Latency from the scheduled time, at half of full load", "fixed-rate"),
        _by_figure(results, "Small requests behind one of 500 candidates", "hold-up"),
        _python(results),
        _by_figure(results, "Commands, on one core", "commands"),
        "\n".join(_doubts(results)),
    ]
    return "\n\n".join(filter(None, sections))


def _by_server(results: Results, title: str, part: str, figure: str) -> str:
    servers = results.servers(part)
    lines = [
        [case, *(_cell(results.values(part, server, case, figure)) for server in servers)]
        for case in results.cases(part)
    ]
    return _table(title, ["case", *servers], lines)


def _by_figure(results: Results, title: str, part: str) -> str:
    """For a part with one case."""
    if not (rows := [row for row in results.rows if row["part"] == part]):
        return ""
    case, figures = rows[0]["case"], [name for name in rows[0] if name not in ("part", "server", "case", "failed")]
    lines = [
        [server, *(_cell(results.values(part, server, case, figure)) for figure in figures)]
        for server in results.servers(part)
    ]
    return _table(f"{title} ({case})", ["server", *figures], lines)


def _ratios(results: Results) -> str:
    """Each is taken within a repeat. Per core means per second of CPU, so that waiting for a batch costs nothing."""

    def ratio(figure: str, case: str, server: str, other_case: str, part: str = "throughput") -> str:
        ours, theirs = results.values(part, "bidcast", case, figure), results.values(part, server, other_case, figure)
        return _cell([own / other for own, other in zip(ours, theirs, strict=False)])

    lines = []
    for case in results.cases("throughput") if "bidcast" in results.servers("throughput") else []:
        fastest = results.best_peer("throughput", case, "cpu_us")
        quickest = results.best_peer("one-connection", case, "median_ms")
        cells = [
            fastest,
            ratio("per_core", case, fastest, case),
            ratio("rps", case, fastest, case),
            ratio("per_core", case, "fastapi-tutorial", case),
            ratio("median_ms", case, quickest, case, "one-connection"),
            ratio("cpu_us", case, "bidcast", case.replace("openrtb", "flat")) if "openrtb" in case else "",
        ]
        lines += [[case, *cells]] * any(cells)
    header = ["best peer", "requests per core, to its", "requests served, to its", "per core, to fastapi-tutorial's"]
    header += ["latency with one connection, to the lowest peer's", "CPU, to the flat form's"]
    return _table("bidcast's ratios", ["case", *header], lines)


def _python(results: Results) -> str:
    lines = [
        [
            case,
            _cell([1000 * ms for ms in results.values("python", "bidcast", case, "median_ms")]),
            _cell([1000 * ms for ms in results.values("one-connection", "bidcast", case, "median_ms")]),
            _cell(results.values("one-connection", "bidcast", case, "cpu_us")),
        ]
        for case in results.cases("python")
    ]
    header = ["case", "`Predictor.predict`", "HTTP, latency", "HTTP, server CPU"]
    return _table("One request at a time, µs", header, lines)


def _doubts(results: Results) -> Iterator[str]:
    """What would make a figure unsafe to quote."""
    for row in results.rows:
        if row.get("failed"):
            yield f"- {row['server']}, {row['case']}, {row['part']}: {row['failed']:.0f} requests got no 200."
    for server in results.servers("throughput"):
        busy, loading = (
            [median(found) for case in CASES if (found := results.values("throughput", server, case.name, figure))]
            for figure in ("busy", "load_busy")
        )
        if min(busy) < 0.9 or max(loading) > 0.9:
            shares = f"as little as {min(busy):.0%} of its core, and wrk up to {max(loading):.0%} of its own"
            yield f"- At full load {server} used {shares}."


def _cell(values: Sequence[float]) -> str:
    if not values:
        return ""
    middle = median(values)
    digits = 0 if abs(middle) >= 100 else 1 if abs(middle) >= 10 else 2
    return f"{middle:,.{digits}f}" + f" ± {(max(values) - min(values)) / 2:,.{digits}f}" * (len(values) > 1)


def _table(title: str, header: list[str], lines: list[list[str]]) -> str:
    rows = [header, ["---", *["--:"] * (len(header) - 1)], *lines]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows) if lines else ""
