"""What every request goes through: the token, the size limit and gzip. Then the batcher or the FastAPI app."""

import asyncio
import zlib
from hmac import compare_digest
from math import inf, isnan, nan

import httptools
from starlette.types import ASGIApp, Message

from bidcast import limits
from bidcast.errors import RequestError
from bidcast_service import log
from bidcast_service.batcher import FAULT, Batcher
from bidcast_service.connection import TOO_LARGE, Call
from bidcast_service.metrics import OPENRTB, OTHER, ROUTES

_ROUTES = {path.encode(): index for index, path in enumerate(ROUTES[:OTHER])}
_NO_TOKEN = RequestError("send the service's token as `Authorization: Bearer ...`", status=401)
_ONLY_POST = RequestError("Method Not Allowed", status=405)


class Router:
    def __init__(self, app: ASGIApp, batcher: Batcher, token: str | None) -> None:
        self._app, self._batcher = app, batcher
        self._token = token.encode() if token else None
        self._tasks: set[asyncio.Task[None]] = set()  # The loop keeps only weak references.

    def route(self, call: Call) -> None:
        path, connection = call.url, call.connection
        if path not in _ROUTES:
            path = _path(path)
        call.route = _ROUTES.get(path, OTHER)
        if call.refusal:
            connection.fail(call, call.refusal)
        elif self._token and path.startswith(b"/v1") and not _bears(call, self._token):
            connection.fail(call, _NO_TOKEN, b"www-authenticate: Bearer\r\n")
        elif call.route > OPENRTB:
            if _prepared(call):
                self._tasks.add(task := asyncio.create_task(self._ask_app(call, path)))
                task.add_done_callback(self._tasks.discard)
        elif call.method != b"POST":
            connection.fail(call, _ONLY_POST, b"allow: POST\r\n")
        elif self._batcher.admits(call) and _prepared(call):
            self._batcher.add(call)

    async def _ask_app(self, call: Call, path: bytes) -> None:
        """One ASGI exchange. The app's replies are small, so they are sent whole."""
        sent: list[Message] = []

        async def receive() -> Message:
            return {"type": "http.request", "body": call.body}

        async def send(message: Message) -> None:
            sent.append(message)

        scope = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.4"},
            "http_version": "1.1",
            "method": "GET" if call.method == b"HEAD" else call.method.decode(),
            "path": path.decode("latin-1"),
            "query_string": b"",
            "headers": list(call.headers.items()),
        }
        try:
            await self._app(scope, receive, send)
        except Exception:
            log.fault("request failed")
            call.connection.fail(call, FAULT)
        else:
            start, *parts = sent
            headers = b"".join(b"%b: %b\r\n" % pair for pair in start["headers"] if pair[0] != b"content-length")
            call.connection.reply(call, start["status"], b"".join(part["body"] for part in parts), headers)


def _path(url: bytes) -> bytes:
    try:
        return httptools.parse_url(url).path or b"/"
    except httptools.HttpParserInvalidURLError:
        return b"/"


def _bears(call: Call, token: bytes) -> bool:
    scheme, _, given = call.headers.get(b"authorization", b"").partition(b" ")
    return compare_digest(given.strip(), token) and scheme.lower() == b"bearer"


def _prepared(call: Call) -> bool:
    """Unpack the body and read the deadline, or else refuse the call."""
    headers = call.headers
    try:
        if len(call.body) > limits.BODY_BYTES:
            raise RequestError(TOO_LARGE.message, status=413)
        if b"content-encoding" in headers:
            call.body = _unpacked(call.body, headers[b"content-encoding"].strip().lower())
        call.deadline = call.arrived + _seconds(headers[b"x-timeout-ms"]) if b"x-timeout-ms" in headers else inf
    except RequestError as error:
        call.connection.fail(call, error)
        return False
    return True


def _unpacked(body: bytes, encoding: bytes) -> bytes:
    if encoding in (b"identity", b""):
        return body
    if encoding not in (b"gzip", b"x-gzip"):
        raise RequestError("Content-Encoding: only gzip is supported", status=415)
    stream = zlib.decompressobj(zlib.MAX_WBITS | 16)
    try:
        body = stream.decompress(body, limits.BODY_BYTES + 1)
    except zlib.error:
        body = b""
    if len(body) > limits.BODY_BYTES:
        raise RequestError(f"{TOO_LARGE.message} once unpacked", status=413)
    if not stream.eof or stream.unused_data:
        raise RequestError("the body is not one whole gzip stream", status=400)
    return body


def _seconds(milliseconds: bytes) -> float:
    try:
        seconds = float(milliseconds) / 1000
    except ValueError:
        seconds = nan
    if isnan(seconds):
        raise RequestError("X-Timeout-Ms: expected a number of milliseconds", status=400)
    return seconds
