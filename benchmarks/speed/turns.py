"""One turn of one server under one kind of load. Each returns its figures by name."""

import resource
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from benchmarks import load
from benchmarks.speed.servers import Running

CONNECTIONS = 64
Figures = dict[str, float]


def throughput(running: Running, requests: list[bytes], seconds: float) -> Figures:
    """wrk keeps every connection busy. `busy` and `load_busy` are the shares of their cores that the two sides used."""
    clock, script = running.cpu_clock(), Path(__file__).with_name("replay.lua")
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"\0".join(requests))
        file.flush()
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{int(seconds) + 5}", f"-s{script}"]
        own = _children_cpu()
        with subprocess.Popen(
            [*command, f"http://127.0.0.1:{running.port}", "--", file.name], stdout=subprocess.PIPE
        ) as wrk:
            wrk.stdout.readline()
            before = clock()
            time.sleep(seconds)
            wrk.send_signal(signal.SIGINT)  # Its own duration is in whole seconds.
            good, failed, elapsed = map(float, wrk.stdout.readlines()[-1].split())
            cpu = clock() - before
    return {
        "rps": good / elapsed,
        "per_core": good / cpu,
        "cpu_us": cpu / good * 1e6,
        "failed": failed,
        "busy": cpu / elapsed,
        "load_busy": (_children_cpu() - own) / elapsed,
    }


def one_connection(running: Running, requests: list[bytes], seconds: float) -> Figures:
    """Each request goes as soon as the last is answered. The time includes the Python client's own."""
    clock, times = running.cpu_clock(), []
    before, most = clock(), 100_000
    load.run(
        running.port,
        requests,
        most * 1e6,
        1e-6,
        1,
        lambda _, status, __: times.append((time.perf_counter(), status)),
        seconds,
    )
    at, status = np.array(times).T
    return {
        "median_ms": float(np.median(np.diff(at))) * 1000,
        "cpu_us": (clock() - before) / len(at) * 1e6,
        "failed": int((status != 200).sum()),
    }


def fixed_rate(running: Running, requests: list[bytes], seconds: float, rate: float) -> Figures:
    result = load.run(running.port, requests, rate, seconds, CONNECTIONS)
    return {
        "rate": rate,
        **{f"p{percent}_ms": result.percentile(percent) for percent in (50, 99, 99.9)},
        "failed": int((result.status != 200).sum()),
    }


def hold_up(running: Running, small: list[bytes], large: list[bytes], seconds: float) -> Figures:
    """Small requests at 2,000 a second with every hundredth a large one, and the longest wait after each of those."""
    every = 100
    mixed = [
        large[n // every] if n % every == 0 else small[n] for n in range(every * min(len(large), len(small) // every))
    ]
    alone = load.run(running.port, large, 20, min(seconds, 1), 1)
    result = load.run(running.port, mixed, 2000, seconds, CONNECTIONS)
    rounds = result.latency[: len(result.latency) // every * every].reshape(-1, every) * 1000
    usual = float(np.median(rounds[:, every // 2 :]))
    return {
        "large_alone_ms": alone.percentile(50),
        "small_usual_ms": usual,
        "small_delay_ms": float(np.median(rounds[:, 1 : every // 2].max(1))) - usual,
        "failed": int((result.status != 200).sum() + (alone.status != 200).sum()),
    }


def _children_cpu() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
