"""The listening sockets."""

import os
import socket

from bidcast.errors import BidcastError

BACKLOG = 4096


def listen(host: str, port: int, count: int) -> list[socket.socket]:
    """A socket for each worker, all on one port. On one shared socket, the quickest worker takes most connections."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 if there is a choice
    except (OSError, UnicodeError):
        raise BidcastError(f"--host {host}: not an address or a known name") from None
    both = host == "::" and socket.has_dualstack_ipv6()
    try:
        # First without SO_REUSEPORT, which would quietly share the port with another bidcast.
        with socket.create_server(address, family=family, dualstack_ipv6=both) as probe:
            address = probe.getsockname()
        listeners = [
            socket.create_server(address, family=family, dualstack_ipv6=both, backlog=BACKLOG, reuse_port=True)
            for _ in range(count)
        ]
    except OSError as error:
        raise BidcastError(f"cannot listen on {url(host, port)}: {os.strerror(error.errno or 0)}") from None
    for listener in listeners:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listeners


def url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
