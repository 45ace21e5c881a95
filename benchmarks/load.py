"""An open-loop HTTP load generator for a server on loopback.

Requests are due at a fixed rate whatever the server does, and each one's latency runs from when it was due. A server
that stalls is therefore charged for every request that it kept waiting.

    result = load.run(8000, [load.post("/v1/predict", b"{}")], rate=5000, seconds=10)
    result.counts(), result.percentile(99)
"""

import selectors
import socket
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter

import httptools
import numpy as np

# In place of an HTTP status:
UNANSWERED = 0  # no reply by the end of the run
BROKEN = 1  # its connection ended first
REFUSED = 2  # no connection could be made


@dataclass
class Result:
    """One entry for each request, in the order in which they were due."""

    rate: float
    status: np.ndarray
    latency: np.ndarray  # seconds

    def counts(self) -> Counter[int]:
        return Counter(self.status.tolist())

    def percentile(self, percent: float) -> float:
        """Of the latency of the requests that got a 200, in milliseconds."""
        return float(np.percentile(self.latency[self.status == 200], percent)) * 1000

    def throughput(self) -> float:
        """Requests that got a 200, for each second from the start to the last reply."""
        done = np.arange(len(self.status)) / self.rate + self.latency
        return float((self.status == 200).sum() / done.max())


def post(path: str, body: bytes, headers: Mapping[str, str] | None = None) -> bytes:
    """A whole HTTP request."""
    fields = {"host": "localhost", "content-type": "application/json", "content-length": len(body), **(headers or {})}
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    return "\r\n".join(lines).encode() + body


def run(
    port: int,
    requests: Sequence[bytes],
    rate: float,
    seconds: float,
    connections: int = 256,
    on_reply: Callable[[int, int, bytes], None] | None = None,
    grace: float = 5.0,
) -> Result:
    """Send `requests`, made by `post`, in turn. One that is due while every connection is busy waits for one.

    `on_reply` gets a request's number, its status and the reply's body. Replies are awaited for `grace` more seconds.
    Above 500 requests a second this keeps a core busy, since a sleep is too coarse to keep the schedule.
    """
    total = int(rate * seconds)
    status, latency = np.zeros(total, np.int16), np.zeros(total)
    statuses, latencies = status.data, latency.data
    with selectors.DefaultSelector() as selector:
        free = deque(_Client(port, selector) for _ in range(connections))
        clients, sent, start = list(free), 0, perf_counter()

        def finish(client: _Client, code: int) -> None:
            number, client.number = client.number, None
            statuses[number], latencies[number] = code, perf_counter() - start - number / rate
            if on_reply:
                on_reply(number, code, b"".join(client.chunks))
            free.append(client)

        while (now := perf_counter() - start) < seconds + grace and (sent < total or len(free) < connections):
            # A few at a time, so that replies are still timed promptly when the generator is behind.
            for number in range(sent, min(int(now * rate) + 1, total, sent + len(free), sent + 64)):
                client, sent = free.popleft(), sent + 1
                if failure := client.send(number, requests[number % len(requests)]):
                    finish(client, failure)
            pause = sent / rate - now - 0.002 if free and sent < total else 0.01
            for key, _ in selector.select(pause):
                if code := key.data.receive():
                    finish(key.data, code)
        for client in clients:
            client.close()
    return Result(rate, status, latency)


class _Client:
    """One connection, with at most one request under way."""

    def __init__(self, port: int, selector: selectors.BaseSelector) -> None:
        self.number: int | None = None
        self.chunks: list[bytes] = []
        self.on_body = self.chunks.append
        self._port, self._selector = port, selector
        self._connect()

    def send(self, number: int, request: bytes) -> int | None:
        """Returns the status if it failed."""
        self.number, self._code = number, None
        self.chunks.clear()
        try:
            if not self._socket:
                self._connect()
            self._socket.sendall(request)
        except OSError:
            failure = BROKEN if self._socket else REFUSED
            self.close()
            return failure
        return None

    def receive(self) -> int | None:
        """Returns the status once the request is over."""
        try:
            data = self._socket.recv(1 << 16)
        except OSError:
            data = b""
        if not data:
            self.close()
            return None if self.number is None else BROKEN
        self._parser.feed_data(data)
        return self._code

    def on_message_complete(self) -> None:
        self._code = self._parser.get_status_code()
        if not self._parser.should_keep_alive():
            self.close()

    def close(self) -> None:
        if self._socket:
            self._selector.unregister(self._socket)
            self._socket.close()
            self._socket = None

    def _connect(self) -> None:
        self._socket = None
        self._socket = socket.create_connection(("127.0.0.1", self._port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._parser = httptools.HttpResponseParser(self)
        self._selector.register(self._socket, selectors.EVENT_READ, self)
