"""uvicorn's server, for our connections: it sweeps them, and closes the port without losing one."""

import asyncio
import resource
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp

from bidcast_service import listeners
from bidcast_service.connection import Call, Connection
from bidcast_service.metrics import Recorder
from bidcast_service.options import Options

_SWEEP_SECONDS = 0.5
_CONNECTIONS = 10_000
_ACCEPTS = 16


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, route: Callable[[Call], None], recorder: Recorder, options: Options) -> None:
        self.drain = options.drain
        self._recorder, self._stall_seconds = recorder, options.stall_timeout
        self._protocol = partial(Connection, route, recorder)
        config = uvicorn.Config(
            app,
            http=cast(Any, self._protocol),
            ws="none",
            lifespan="off",
            log_config=None,
            backlog=listeners.BACKLOG,
            timeout_graceful_shutdown=round(options.stall_timeout + 2),
        )
        super().__init__(config)

    async def serve_on(self, listener: socket.socket) -> None:
        self._listener = listener
        listener.setblocking(False)
        self._sweep(_connection_limit())
        # libuv accepts one connection from each socket in a turn, and under load a turn is a whole batch.
        await self.serve([listener.dup() for _ in range(_ACCEPTS)])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.server_state.lame_duck = True
        await asyncio.sleep(self.drain)
        for server in self.servers:
            server.close()
        # Closing the port resets the connections in its queue, whose clients may have sent their requests.
        queued = []
        with self._listener, suppress(OSError):
            for _ in range(listeners.BACKLOG):
                queued.append(self._listener.accept()[0])
        adopt = partial(asyncio.get_running_loop().connect_accepted_socket, partial(self._protocol, self.server_state))
        await asyncio.gather(*map(adopt, queued), return_exceptions=True)
        await super().shutdown(sockets)

    def _sweep(self, limit: int) -> None:
        asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep, limit)
        connections, now = list(cast(set[Connection], self.server_state.connections)), monotonic()
        self._recorder.beat(len(connections))
        for connection in connections:
            connection.expire(now, self._stall_seconds)
        if len(connections) > limit:
            for connection in sorted(connections, key=lambda each: each.active_at)[:-limit]:
                connection.evict()


def _connection_limit() -> int:
    """How many connections to keep, leaving file descriptors for those that come before the next sweep."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = 2 * _CONNECTIONS if hard == resource.RLIM_INFINITY else min(2 * _CONNECTIONS, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, files), hard))
    return files // 2
