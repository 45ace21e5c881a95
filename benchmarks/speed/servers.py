"""The servers: how each is started, and what it is given to do."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from benchmarks import load
from benchmarks.speed.cases import Case
from benchmarks.speed.models import BIDCAST

*_, LOAD_CORE, SERVER_CORE = sorted(os.sched_getaffinity(0))
PINNED = ["taskset", "-c", str(SERVER_CORE)]
ROOT = Path(__file__).parents[2]

_PEERS = "benchmarks.speed.peers"
_MOSEC = f"{{peers}}/mosec/bin/python -m {_PEERS}.on_mosec --address=127.0.0.1 --port={{port}} --log-level=warning"
_UVICORN = "{python} -m uvicorn --port={port} --loop=uvloop --http=httptools --no-access-log"
_LEAN = "--no-proxy-headers --no-server-header --no-date-header --lifespan=off"
# By number of candidates: mosec's batch size and its wait in ms, tuned on the small model for CPU per request.
_BATCHES = {1: (64, 3), 20: (32, 2), 200: (8, 1)}


def _listed(case: Case) -> bool:
    return case.candidates > 0


def _flat(case: Case) -> bool:
    return _listed(case) and case.form == "flat"


def _small_flat(case: Case) -> bool:
    return _flat(case) and case.model == "small"


@dataclass(frozen=True)
class Server:
    name: str
    command: str
    takes: Callable[[Case], bool]
    settings: Mapping[str, str] = field(default_factory=dict)
    peer: bool = True  # whether the ratios count it
    path: str = "/v1/{route}"
    headers: Mapping[str, str] = field(default_factory=dict)


def _batched(name: str, takes: Callable[[Case], bool], **borrowed: str) -> Iterator[Server]:
    """One mosec for each number of candidates, with the batch that suits it. With a part of bidcast, it is no peer."""
    for size, (batch, wait) in _BATCHES.items():

        def own(case: Case, size: int = size) -> bool:
            return takes(case) and case.candidates == size

        yield Server(name, _MOSEC, own, {"BATCH": str(batch), "WAIT_MS": str(wait), **borrowed}, not borrowed)


SERVERS = [
    Server("bidcast", "{bidcast} serve {bundle} --port={port} --workers=1 --drain=0", lambda _: True, peer=False),
    *_batched("mosec-batched", _listed),
    Server("mosec", _MOSEC, _listed, {"BATCH": "1"}),
    Server(
        "triton",
        f"{{peers}}/triton/bin/python -m {_PEERS}.on_triton",
        _small_flat,
        {"BATCH": "64", "WAIT_MS": "5"},
        path="/v2/models/{route}/infer",
        headers={"content-type": "application/octet-stream", "inference-header-content-length": "0"},
    ),
    Server("fastapi-tuned", f"{_UVICORN} {_LEAN} {_PEERS}.tuned_fastapi:app", _listed),
    Server("fastapi-tutorial", f"{_UVICORN} {_PEERS}.tutorial_fastapi:app", _small_flat),
    *_batched("mosec-graph", _small_flat, GRAPH="bidcast"),
    *_batched("mosec-predictor", _small_flat, GLUE="borrowed"),
    Server("empty", f"{_UVICORN} {_LEAN} {_PEERS}.empty:app", lambda case: _small_flat(case) and case.bid, peer=False),
]

NAMES = list(dict.fromkeys(server.name for server in SERVERS))


@dataclass
class Running:
    server: Server
    process: psutil.Popen
    port: int
    log: Path
    family: list[psutil.Process] = field(default_factory=list)  # its processes, once it has been told to stop

    def stop(self) -> None:
        if not self.family and self.process.poll() is None:
            self.family = [self.process, *self.process.children(recursive=True)]
            self.process.terminate()

    def requests(self, case: Case, bodies: list[bytes]) -> list[bytes]:
        return [load.post(self.server.path.format(route=case.route), body, self.server.headers) for body in bodies]

    def ask(self, case: Case, body: bytes) -> bytes:
        """The reply's body. It waits for a server that is still starting."""
        url = f"http://127.0.0.1:{self.port}{self.server.path.format(route=case.route)}"
        request = urllib.request.Request(url, body, {"content-type": "application/json", **self.server.headers})
        deadline = time.monotonic() + 120
        while True:
            try:
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
                    return reply.read()
            except OSError as error:
                if (
                    getattr(error, "code", None) == 500
                    or self.process.poll() is not None
                    or time.monotonic() > deadline
                ):
                    sys.exit(f"{self.server.name} does not answer: {error}; see {self.log}")
                time.sleep(0.02)

    def reply(self, body: bytes) -> dict:
        if "inference-header-content-length" in self.server.headers:  # A JSON header, a length, and then the tensor.
            body = body[json.JSONDecoder().raw_decode(body.decode("latin-1"))[1] + 4 :]
        return json.loads(body)

    def cpu_clock(self) -> Callable[[], float]:
        """CPU seconds of all its processes, by Linux's clock for each (clock_getcpuclockid); /proc has 10 ms ticks."""
        clocks = [~process.pid << 3 | 2 for process in (self.process, *self.process.children(recursive=True))]
        return lambda: sum(map(time.clock_gettime, clocks))

    def settle(self) -> None:
        """Wait until it has finished the requests that a turn left behind, which would slow the next server's."""
        clock, before = self.cpu_clock(), -1.0
        for _ in range(100):
            if (now := clock()) - before < 0.002:
                return
            before = now
            time.sleep(0.02)


@contextmanager
def serving(server: Server, bundle: Path, routes: Iterable[str] = (), peers: Path | None = None) -> Iterator[Running]:
    """Start it on the server's core. `peers` is the folder of the peers' environments."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = {"python": sys.executable, "peers": peers, "bidcast": BIDCAST, "bundle": bundle, "port": port}
    environment = {
        **os.environ,
        **dict.fromkeys(("ORT_DISABLE_TELEMETRY", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "models")]),
        "BUNDLE": str(bundle),
        "PORT": str(port),
        "ROUTES": " ".join(routes),
        **server.settings,
    }
    log = bundle.with_name("-".join([server.name, *server.settings.values()]) + ".log")
    command = [*PINNED, *(word.format(**words) for word in server.command.split())]
    with log.open("w") as stream, tempfile.TemporaryDirectory() as scratch:
        process = psutil.Popen(command, env=environment | {"TMPDIR": scratch}, stdout=stream, stderr=subprocess.STDOUT)
        try:
            yield (running := Running(server, process, port, log))
        finally:
            running.stop()
            for survivor in psutil.wait_procs(running.family, timeout=20)[1]:
                survivor.kill()
