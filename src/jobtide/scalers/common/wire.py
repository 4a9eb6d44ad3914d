"""TCP connections for drivers: to an allowed address, and with a bound on each reply."""

from __future__ import annotations

import asyncio
import errno
import socket
from typing import Any

MOST_REPLY_BYTES = 2**20
"""A count takes far less. Drivers parse on the event loop, outside the namespace's budget."""


class _Bounded(socket.socket):
    """Fails once the server has sent too much without being asked anew.

    Drivers buffer a message of whatever length the server announces.
    """

    limit = 0
    received = 0

    def send(self, *args: Any) -> int:
        self.received = 0
        return super().send(*args)

    def recv(self, *args: Any) -> bytes:
        data = super().recv(*args)
        self._count(len(data))
        return data

    def recv_into(self, *args: Any, **options: Any) -> int:
        size = super().recv_into(*args, **options)
        self._count(size)
        return size

    def dup(self) -> _Bounded:
        copy = super().dup()
        copy.limit = self.limit
        return copy

    def _count(self, size: int) -> None:
        self.received += size
        if self.received > self.limit:
            raise OSError(errno.EMSGSIZE, "the reply is too long")


async def dial(address: str, port: int, max_reply_bytes: int) -> socket.socket:
    """A socket for asyncio's `sock` argument, connected to an IP address that was checked."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    # asyncio turns Nagle's algorithm off only for sockets that name their protocol.
    wire = _Bounded(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        wire.limit = min(max_reply_bytes, MOST_REPLY_BYTES)
        wire.setblocking(False)
        wire.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        await asyncio.get_running_loop().sock_connect(wire, (address, port))
    except BaseException:
        wire.close()
        raise
    return wire
