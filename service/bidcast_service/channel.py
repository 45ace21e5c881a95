"""Messages from the supervisor to a worker: a bundle's bytes, or STOP."""

import socket
from collections.abc import Iterator

STOP = b""
_LENGTH = 8


def send(channel: socket.socket, message: bytes) -> None:
    channel.sendall(len(message).to_bytes(_LENGTH))
    channel.sendall(message)


def messages(channel: socket.socket) -> Iterator[bytes]:
    """They end when the supervisor does."""
    with channel.makefile("rb") as stream:
        while head := stream.read(_LENGTH):
            length = int.from_bytes(head)
            if len(message := stream.read(length)) == length:
                yield message
