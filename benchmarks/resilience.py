"""Model swaps, a killed worker, overload and a soak, against real processes on loopback. Linux, two cores or more.

    python benchmarks/resilience.py [swaps] [kill] [overload] [soak] [--scale 0.1]

The service runs on one core and the load on another. The models are the defaults, trained on a simulated market.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import load
import numpy as np
import psutil

from bidcast import Predictor
from bidcast.logs.simulator import ADS, TEST_SPAN, Market

BIDCAST = [sys.executable, "-m", "bidcast_cli"]
*_, LOAD_CORE, SERVICE_CORE = sorted(os.sched_getaffinity(0))
OUTCOMES = {load.UNANSWERED: "unanswered", load.BROKEN: "cut off", load.REFUSED: "refused a connection"}

Rows = Iterator[tuple[str, str]]


class Service:
    def __init__(self, bundle: Path, workers: int) -> None:
        command = ["taskset", "-c", str(SERVICE_CORE), *BIDCAST, "serve", bundle, "--port=0", f"--workers={workers}"]
        log = bundle.with_suffix(".log")
        with log.open("w") as stream:
            self.process = psutil.Popen(command, stderr=stream)
        while not (lines := log.read_text()).endswith("\n"):
            time.sleep(0.05)
        if '"ready"' not in lines:
            sys.exit(lines)
        self.port = int(json.loads(lines)["url"].rpartition(":")[2])

    def metric(self, start: str) -> float:
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/metrics") as reply:
            return sum(float(line.split()[-1]) for line in reply.read().decode().splitlines() if line.startswith(start))

    def megabytes(self) -> float:
        """The resident memory of the supervisor and the workers."""
        return sum(process.memory_info().rss for process in (self.process, *self.process.children())) / 1e6


@contextmanager
def serving(bundle: Path, workers: int) -> Iterator[Service]:
    service = Service(bundle, workers)
    try:
        yield service
    finally:
        if service.process.poll() is None:
            service.process.terminate()
        service.process.wait()


def bodies(candidates: int) -> list[dict]:
    """Varied requests, each candidate with a value, so that every one is bid for."""
    rng = np.random.default_rng(0)
    auctions = Market(0).draw(rng, 200, *TEST_SPAN)
    return [
        {
            "time": float(auctions.time[row]),
            "auction": "second" if auctions.second[row] else "first",
            "floor": float(auctions.floor[row]),
            "features": auctions.features(row),
            "candidates": [
                {"id": int(ad), "features": ADS[ad], "value": {"click": 0.1, "install": 0.5}}
                for ad in rng.choice(len(ADS), candidates, replace=False)
            ],
        }
        for row in range(200)
    ]


def posts(sent: list[dict]) -> list[bytes]:
    return [load.post("/v1/predict", json.dumps(body, separators=(",", ":")).encode()) for body in sent]


def tally(result: load.Result) -> str:
    counts = result.counts().most_common()
    return ", ".join(f"{count:,} {OUTCOMES.get(status, f'got {status}')}" for status, count in counts)


def swaps(folder: Path, scale: float) -> Rows:
    count, live, sent = int(200 * scale), folder / "live.bidcast", bodies(20)
    paths = [folder / "0.bidcast", folder / "1.bidcast"]
    models = {model.manifest.model: model for model in map(Predictor.load, paths)}
    expected = {name: [model.predict(body) for body in sent] for name, model in models.items()}
    shutil.copy(paths[0], live)
    wrong, memory = 0, []

    def check(number: int, status: int, body: bytes) -> None:
        nonlocal wrong
        if status == 200:
            reply = json.loads(body)
            pair = reply, expected[reply["model"]][number % len(sent)]
            got, right = ([own["expected_price"], *(ad["p_click"] for ad in own["candidates"])] for own in pair)
            wrong += not np.allclose(got, right, rtol=1e-4, atol=0)

    def swap(service: Service) -> list[float]:
        for number in range(count):
            content = paths[(number + 1) % 2].read_bytes()
            if number % 5 == 0:
                live.write_bytes(content[: len(content) // 2])
                time.sleep(0.4)
            live.with_suffix(".new").write_bytes(content)
            live.with_suffix(".new").replace(live)
            time.sleep(0.4)
            memory.append(service.megabytes())
        reloads = [service.metric(f'bidcast_reloads_total{{result="{result}"}}') for result in ("success", "failure")]
        service.process.terminate()
        return reloads

    with serving(live, 2) as service, ThreadPoolExecutor() as pool:
        swapping = pool.submit(swap, service)
        result = load.run(service.port, posts(sent), 400, count * 0.5 + 5, on_reply=check)
        loaded, refused = swapping.result()
        status = service.process.wait()
    ended = np.flatnonzero(result.status == load.REFUSED)[0]
    yield f"{count} swaps and a SIGTERM, 400 requests/s", f"{loaded:.0f} loaded, {refused:.0f} damaged files refused"
    yield "requests, until the port closed", tally(load.Result(400, result.status[:ended], result.latency[:ended]))
    yield "replies that differ from the model that they name", str(wrong)
    yield "latency p50, p99", f"{result.percentile(50):.1f} ms, {result.percentile(99):.1f} ms"
    yield "memory of all three processes, second and last tenth", _growth(memory)
    yield "exit status", str(status)


def kill(folder: Path, scale: float) -> Rows:
    def kill_one(service: Service) -> int:
        time.sleep(2)
        worker = service.process.children()[0]
        held = sum(own.status == psutil.CONN_ESTABLISHED for own in worker.net_connections())
        worker.kill()
        return held

    with serving(folder / "0.bidcast", 2) as service, ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_one, service)
        result = load.run(service.port, posts(bodies(20)), 1000, 3 + 7 * scale, connections=64)
        yield f"a worker killed, with {killing.result()} of 64 connections, 1,000 requests/s", tally(result)
        yield "longest wait", f"{result.percentile(100):.0f} ms"


def overload(folder: Path, scale: float) -> Rows:
    for candidates, excess in ((200, 3), (20, 1.3)):
        requests, seconds = posts(bodies(candidates)), 20 * scale
        with serving(folder / "0.bidcast", 1) as service:
            # No more than 64 are ever under way here, so the service runs flat out and sheds nothing.
            peak = load.run(service.port, requests, 100_000, seconds / 4, 64, grace=0).counts()[200] / (seconds / 4)
            result = load.run(service.port, requests, excess * peak, seconds, connections=2000)
            after = load.run(service.port, requests, peak / 4, 1)
        yield f"{excess}x the peak of {peak:,.0f} requests/s, {candidates} candidates", tally(result)
        yield "latency of the answered, p50, p99", f"{result.percentile(50):.1f} ms, {result.percentile(99):.1f} ms"
        yield "throughput", f"{result.throughput() / peak:.0%} of peak"
        yield "the next second, at a quarter of peak", f"{tally(after)}; p99 {after.percentile(99):.1f} ms"


def soak(folder: Path, scale: float) -> Rows:
    seconds, rng = 600 * scale, np.random.default_rng(0)
    sent = [*bodies(1), *bodies(20), *bodies(200)[:10]]
    # Values that the model has never seen must not pile up anywhere.
    raw = [{"imp": [{"bidfloor": 0.3}], "site": {"domain": f"new{number}.example"}} for number in range(100_000)]
    requests = posts(sent) * 500 + [load.post("/v1/openrtb", json.dumps(body).encode()) for body in raw]
    requests = [requests[index] for index in rng.permutation(len(requests))]

    def scrape(service: Service) -> list[float]:
        memory = []
        for _ in range(100):
            time.sleep(seconds / 100)
            service.metric("bidcast_workers")
            memory.append(service.megabytes())
        return memory

    with serving(folder / "0.bidcast", 1) as service, ThreadPoolExecutor() as pool:
        scraping = pool.submit(scrape, service)
        result = load.run(service.port, requests, 2000, seconds)
        memory = scraping.result()
    yield f"{seconds:.0f} s of both routes, 1 to 200 candidates, 2,000 requests/s", tally(result)
    yield "latency p50, p99", f"{result.percentile(50):.1f} ms, {result.percentile(99):.1f} ms"
    yield "memory of both processes, second and last tenth", _growth(memory)


def _growth(memory: list[float]) -> str:
    tenths = np.array_split(memory, 10)
    return f"{np.median(tenths[1]):.0f} MB, {np.median(tenths[-1]):.0f} MB"


def main() -> None:
    trials = {trial.__name__: trial for trial in (swaps, kill, overload, soak)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"any of {', '.join(trials)} (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="of each trial's length, from 0.05 (default: 1)")
    parser.add_argument("--models", type=Path, help="a folder in which to keep the models, for the next run")
    options = parser.parse_args()
    if unknown := set(options.trials) - trials.keys():
        parser.error(f"no such trial: {', '.join(unknown)}")

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.models or Path(scratch)
        if not (folder / "1.bidcast").exists():
            train = ["train", folder / "train.parquet", "--spec", folder / "spec.toml"]
            commands = [["simulate", "--rows=30000", "--seed=0", "--out", folder]]
            commands += [[*train, f"--seed={seed}", "--out", folder / f"{seed}.bidcast"] for seed in (0, 1)]
            for command in commands:
                subprocess.run([*BIDCAST, *command], check=True, stdout=sys.stderr)
        os.sched_setaffinity(0, [LOAD_CORE])
        for name in options.trials or trials:
            print(f"\n| {name} | result |\n|---|---|")
            for measure, found in trials[name](folder, options.scale):
                print(f"| {measure} | {found} |", flush=True)


if __name__ == "__main__":
    main()
