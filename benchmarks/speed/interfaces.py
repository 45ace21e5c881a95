"""What bidcast costs apart from requests over HTTP, all on one core."""

import json
import subprocess
import time
from itertools import cycle
from pathlib import Path
from statistics import median

from benchmarks.speed import models
from benchmarks.speed.cases import Case
from benchmarks.speed.servers import PINNED, SERVERS, serving
from benchmarks.speed.turns import Figures, throughput

from bidcast import Predictor


def python_call(predictor: Predictor, bodies: list[bytes], seconds: float) -> Figures:
    requests, times = cycle([json.loads(body) for body in bodies[:200]]), [time.perf_counter()]
    while times[-1] - times[0] < seconds:
        predictor.predict(next(requests))
        times.append(time.perf_counter())
    return {"median_ms": median(map(float.__sub__, times[1:], times)) * 1000}


def commands(work: Path, case: Case, bodies: list[bytes]) -> Figures:
    """The worker's memory is read after it has served `case` at full load."""
    bundle, log = models.bundle(work, case.model), models.long_log(work)
    figures = {
        "help_s": _timed("--help"),
        "predict_rows_per_s": models.LONG_ROWS / _timed("predict", bundle, log, "--out", work / "predicted.parquet"),
    }
    start = time.perf_counter()
    with serving(SERVERS[0], bundle) as running:
        running.ask(case, bodies[0])
        figures["ready_s"] = time.perf_counter() - start
        throughput(running, running.requests(case, bodies), 0.5)
        figures["worker_mb"] = max(child.memory_info().rss for child in running.process.children()) / 1e6
    return figures


def _timed(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([*PINNED, models.BIDCAST, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start
