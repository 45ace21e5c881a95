import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from bidcast import Predictor
from bidcast_service import examples


def _until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


class Client:
    """One connection, on which a request and its reply can be kept apart."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self._stream = self.socket.makefile("rb")

    @staticmethod
    def request(path, body=None, headers=None, method=None):
        content = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        fields = {"Host": "localhost", "Content-Length": len(content), **(headers or {})}
        start = f"{method or ('GET' if body is None else 'POST')} {path} HTTP/1.1\r\n"
        return (start + "".join(f"{name}: {value}\r\n" for name, value in fields.items()) + "\r\n").encode() + content

    def send(self, *request, **more):
        self.socket.sendall(self.request(*request, **more))

    def receive(self, head_only=False):
        """The status, and the body: parsed if it is JSON."""
        line = self._stream.readline()
        if not line:
            raise ConnectionError("closed with no reply")
        self.headers = http.client.parse_headers(self._stream)
        body = b"" if head_only else self._stream.read(int(self.headers.get("content-length", 0)))
        is_json = body and self.headers["content-type"] == "application/json"
        return int(line.split()[1]), json.loads(body) if is_json else body.decode()

    def ask(self, *request, **more):
        self.send(*request, **more)
        return self.receive()

    def has_ended(self):
        return self._stream.read() == b""

    def close(self):
        self._stream.close()
        self.socket.close()


class Service:
    """A real `bidcast` process. `prelude` is Python that it runs first, to inject a fault."""

    def __init__(self, folder, arguments, env, prelude):
        self._log = folder / "log"
        self.clients = []
        program = f"{prelude}\nfrom bidcast_cli.main import main\nraise SystemExit(main())"
        with self._log.open("w") as log:
            self.process = psutil.Popen(
                [sys.executable, "-c", program, *map(str, arguments)],
                env=os.environ | {"BIDCAST_PORT": "0", "BIDCAST_WORKERS": "1", "BIDCAST_DRAIN": "0"} | env,
                stdout=log,
                stderr=subprocess.STDOUT,
                cwd=folder,
            )

    def await_ready(self):
        _until(lambda: self.events("ready") or self.process.poll() is not None, 180)
        assert self.events("ready"), self.log
        self.url = self.events("ready")[0]["url"]
        self.port = int(self.url.rpartition(":")[2])

    @property
    def log(self):
        return self._log.read_text()

    @property
    def workers(self):
        return self.process.children()

    def events(self, name):
        lines = [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["event"] == name]

    def connect(self):
        self.clients.append(Client(self.port))
        return self.clients[-1]

    def ask(self, *request, **more):
        with closing(Client(self.port)) as client:
            return client.ask(*request, **more)

    def samples(self, name, **labels):
        families = text_string_to_metric_families(self.ask("/metrics")[1])
        every = [sample for family in families for sample in family.samples]
        return [sample for sample in every if sample.name == name and labels.items() <= sample.labels.items()]

    def metric(self, name, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))

    def models(self):
        return {sample.labels["model"] for sample in self.samples("bidcast_model_info")}

    def stop(self):
        for client in self.clients:
            client.close()
        if self.process.poll() is None:
            for process in (*self.workers, self.process):
                process.kill()
        self.process.wait()


@contextmanager
def _running(folder, *arguments, command="serve", env=None, prelude=""):
    service = Service(folder, [command, *arguments], env or {}, prelude)
    try:
        service.await_ready()
        yield service
    finally:
        service.stop()


@pytest.fixture
def serve(tmp_path_factory):
    """Starts a service of the test's own, with `bidcast serve`'s arguments."""
    with ExitStack() as stack:
        yield lambda *given, **more: stack.enter_context(_running(tmp_path_factory.mktemp("service"), *given, **more))


@pytest.fixture(scope="session")
def service(bundle, tmp_path_factory):
    """One worker, shared by the tests that leave it as it was."""
    with _running(tmp_path_factory.mktemp("service"), bundle, "--rate", "jpy=0.01") as running:
        yield running


@pytest.fixture(scope="session")
def served(bundle):
    """The model of `service`, without HTTP."""
    return Predictor.load(bundle, {"JPY": 0.01})


@pytest.fixture
def example(served):
    return examples.flat(served) | {"time": "2027-01-02T09:30:00Z"}


@pytest.fixture
def live(bundle, tmp_path):
    """A copy of the bundle, for a test to replace."""
    return shutil.copy(bundle, tmp_path / "live.bidcast")


@pytest.fixture(scope="session")
def until():
    """Waits for a function to return something true, and returns that."""
    return _until
