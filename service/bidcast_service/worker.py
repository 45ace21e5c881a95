"""One worker process: uvicorn on its own socket, and a thread that loads what the supervisor sends."""

import asyncio
import gc
import resource
import socket
import sys
import threading
from functools import partial
from time import monotonic
from typing import Any, cast

import uvicorn
import uvloop

from bidcast.errors import BidcastError
from bidcast_service import channel, listeners, log
from bidcast_service.app import create_app
from bidcast_service.batcher import Batcher
from bidcast_service.connection import Connection
from bidcast_service.loading import load
from bidcast_service.metrics import Metrics, Recorder
from bidcast_service.options import Options
from bidcast_service.router import Router

_SWEEP_SECONDS = 0.5
_CONNECTIONS = 10_000
_ACCEPTS = 16


class Worker:
    def __init__(self, options: Options, metrics: Metrics, slot: int, content: bytes) -> None:
        self._options = options
        self._recorder = Recorder(metrics, slot)
        self._batcher = Batcher(load(content, options), self._recorder, options.max_wait)
        app = create_app(self._batcher, metrics, self._recorder, lambda: self._server.should_exit, bool(options.token))
        router = Router(app, self._batcher, options.token)
        config = uvicorn.Config(
            app,
            http=cast(Any, partial(Connection, router.route, self._recorder)),
            ws="none",
            lifespan="off",
            log_config=None,
            backlog=listeners.BACKLOG,
            timeout_lame_duck=cast(int, options.drain),
            timeout_graceful_shutdown=cast(int, options.stall_timeout + 1),
        )
        self._server: uvicorn.Server = uvicorn.Server(config)

    def run(self, listener: socket.socket, supervisor: socket.socket) -> None:
        sys.setswitchinterval(0.0005)  # The longest that the loading thread's Python keeps the loop waiting.
        gc.freeze()  # A full collection would otherwise walk every imported module, for tens of milliseconds.
        self._recorder.serving(self._batcher.predictor)
        threading.Thread(target=self._follow, args=[supervisor], daemon=True).start()
        uvloop.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        self._sweep(_connection_limit())
        # libuv accepts one connection from each socket in a turn, and under load a turn is a whole batch.
        await self._server.serve([listener, *(listener.dup() for _ in range(_ACCEPTS - 1))])

    def _sweep(self, limit: int) -> None:
        asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep, limit)
        connections, now = list(cast(set[Connection], self._server.server_state.connections)), monotonic()
        self._recorder.beat(len(connections))
        for connection in connections:
            connection.expire(now, self._options.stall_timeout)
        if len(connections) > limit:
            for connection in sorted(connections, key=lambda each: each.active_at)[:-limit]:
                connection.evict()

    def _follow(self, supervisor: socket.socket) -> None:
        for message in channel.messages(supervisor):
            if message == channel.STOP:
                self._server.should_exit = True
            else:
                self._switch(message)
        # An orphan finishes what it has accepted, but frees the port at once for whatever starts in its place.
        self._server.config.timeout_lame_duck = 0
        self._server.should_exit = True

    def _switch(self, content: bytes) -> None:
        try:
            predictor = load(content, self._options)
        except BidcastError as error:  # The supervisor has loaded these very bytes, so this is a lack of memory.
            log.error("worker keeps its model", reason=str(error))
        else:
            self._recorder.serving(predictor)
            self._batcher.predictor = predictor


def _connection_limit() -> int:
    """How many connections to keep, leaving file descriptors for those that come before the next sweep."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = 2 * _CONNECTIONS if hard == resource.RLIM_INFINITY else min(2 * _CONNECTIONS, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, files), hard))
    return files // 2
