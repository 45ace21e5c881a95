"""One client's connection: uvicorn's HTTP protocol class, replaced by one that reads each request whole.

uvicorn's own class gives every request a task, a scope, an event and a timer, which together cost as much as scoring
it. Here httptools parses, a request is one `Call`, and a reply is one write.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from http import HTTPStatus
from time import monotonic
from typing import Any, cast

import httptools
from uvicorn.server import ServerState

from bidcast import limits, wire
from bidcast.errors import RequestError
from bidcast_service.metrics import OTHER, Recorder

JSON = b"content-type: application/json\r\n"
IDLE_SECONDS = 620.0  # Longer than load balancers keep a connection, so that they are the ones to close it.
TOO_LARGE = RequestError(f"the body is larger than {limits.BODY_BYTES} bytes", status=413)

_WIRE_BYTES = 2 * limits.BODY_BYTES  # of one request, with its headers and chunk framing
_REPLIES = {
    status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n%bcontent-length: %d\r\n\r\n%b".encode()
    for status in HTTPStatus
}


class Call:
    """One request. Whoever holds it must call `connection.reply` or `connection.fail`, once."""

    __slots__ = ("arrived", "body", "connection", "deadline", "headers", "last", "method", "refusal", "route", "url")

    body: bytes
    deadline: float
    last: bool  # whether the connection closes after it

    def __init__(self, connection: "Connection") -> None:
        self.connection = connection
        self.arrived = monotonic()
        self.method = self.url = b""
        self.headers: dict[bytes, bytes] = {}
        self.route = OTHER
        self.refusal: RequestError | None = None  # for a request that could not be read to its end


class Connection(asyncio.Protocol):
    def __init__(self, route: Callable[[Call], None], recorder: Recorder, server_state: ServerState, **_: Any) -> None:
        self.closed = False
        self.active_at = monotonic()
        self._route, self._count = route, recorder.request
        self._all = cast(set[Connection], server_state.connections)
        self._server = server_state
        self._idle_seconds = IDLE_SECONDS
        self._chunks: list[bytes] = []
        self.on_body = self._chunks.append
        self._parser = httptools.HttpRequestParser(self)
        self._incoming: Any = None  # the Call that is being read
        self._received = 0  # of its bytes
        self._calls: deque[Call] = deque()  # The first is being answered; others were pipelined behind it.
        self._refused = False
        self._blocked = False  # The client is not reading.
        self._held = False  # The first call waits for it to.

    def reply(self, call: Call, status: int, body: bytes, headers: bytes = JSON) -> None:
        self.active_at = now = monotonic()
        self._count(call.route, status, now - call.arrived)
        if self.closed:
            return
        if last := call.last or self._server.lame_duck:
            headers += b"connection: close\r\n"
        self._transport.write(_REPLIES[status] % (headers, len(body), b"" if call.method == b"HEAD" else body))
        self._calls.popleft()
        if call.refusal:
            # Closing with data unread would reset the connection, and the client might never see the reply.
            self._transport.write_eof()
            self._transport.resume_reading()
        elif last:
            self.closed = True
            self._transport.close()
        elif self._calls:
            asyncio.get_running_loop().call_soon(self._next)

    def fail(self, call: Call, error: RequestError, headers: bytes = b"") -> None:
        self.reply(call, error.status, wire.encode({"detail": error.detail}), JSON + headers)

    def expire(self, now: float, stall_seconds: float) -> None:
        """Cut off a client that has stalled, or has long been idle. One sweep calls this, in place of many timers."""
        quiet = now - self.active_at
        if self._refused or self._transport.get_write_buffer_size():
            if quiet > stall_seconds:
                self._transport.abort()
        elif self._calls:
            return
        elif self._incoming:
            if min(quiet, now - self._incoming.arrived) > stall_seconds:
                self._refuse(RequestError("the request took too long to arrive", status=408))
        elif quiet > self._idle_seconds:
            self._transport.close()

    def evict(self) -> None:
        if not self._calls:
            self._transport.abort()

    def shutdown(self) -> None:
        """uvicorn calls this once the port has closed. A client that has only just connected is about to send."""
        self._idle_seconds = 0.25

    # What the event loop calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._all.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        self._all.discard(self)
        self._calls.clear()
        del self._parser, self._incoming  # They refer back to this object.

    def data_received(self, data: bytes) -> None:
        while data and not self._refused:
            try:
                self._parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserCallbackError:
                raise  # Our fault and not the client's. The loop logs it and closes the connection.
            except httptools.HttpParserError:
                self._refuse(RequestError("not a valid HTTP/1.1 request", status=400))
            else:
                if self._incoming:
                    self._await_rest(len(data))
                return

    def eof_received(self) -> bool:
        """A client that has closed its half still gets its replies."""
        if self._calls:
            self._calls[-1].last = True
        return bool(self._calls)

    def pause_writing(self) -> None:
        self._blocked = True

    def resume_writing(self) -> None:
        self._blocked = False
        if self._held:
            asyncio.get_running_loop().call_soon(self._next)
            self._held = False

    # What httptools calls.

    def on_message_begin(self) -> None:
        self._incoming = Call(self)
        self._received = 0

    def on_url(self, part: bytes) -> None:
        self._incoming.url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._incoming.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self._incoming.method = self._parser.get_method()

    def on_message_complete(self) -> None:
        call, parser = self._incoming, self._parser
        if parser.should_upgrade():
            return
        call.body = b"".join(self._chunks)
        call.last = not parser.should_keep_alive() or (
            b"connection" in call.headers and parser.get_http_version() != "1.1"
        )
        self._chunks.clear()
        self._accept(call)

    def _accept(self, call: Call) -> None:
        self._incoming = None
        self._calls.append(call)
        if len(self._calls) > 1:
            self._transport.pause_reading()
        elif self._blocked:
            self._held = True
        else:
            self._route(call)

    def _next(self) -> None:
        if self._blocked:
            self._held = True
        elif self._calls:
            if len(self._calls) == 1:
                self._transport.resume_reading()
            self._route(self._calls[0])

    def _await_rest(self, received: int) -> None:
        self._received += received
        call = self._incoming
        if self._received > _WIRE_BYTES or float(call.headers.get(b"content-length", 0)) > limits.BODY_BYTES:
            self._refuse(TOO_LARGE)
        elif call.method and not self._calls and call.headers.pop(b"expect", None):
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _refuse(self, error: RequestError) -> None:
        """Give up on the request that is being read, and so on the connection."""
        call = self._incoming or Call(self)
        call.refusal, call.last = error, True
        self._refused = True
        self._chunks.clear()
        self._accept(call)

    def _decline_upgrade(self) -> bytes:
        """The request's head without its offer of HTTP/2, which Java's client makes and httptools stops at."""
        call, version = self._incoming, self._parser.get_http_version().encode()
        if call.headers.pop(b"upgrade", None) is None:
            self._refuse(RequestError("this is not a proxy", status=400))
        self._parser = httptools.HttpRequestParser(self)
        lines = [b"%b %b HTTP/%b" % (call.method, call.url, version), *map(b": ".join, call.headers.items())]
        return b"\r\n".join([*lines, b"", b""])
