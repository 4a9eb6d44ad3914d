"""The operator's ports: one for probes, and those for what it has to tell."""

from __future__ import annotations

import asyncio
import os
import socket
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from jobtide.kube.config import ConfigError
from jobtide.net import TENANT_HEADER, own_listener

# Any pod can connect. More would take the memory, the files and the turns that the Lease needs.
_MOST_CONNECTIONS = 128
# With more, handshakes make each turn of the loop long, and renewing the Lease takes many turns.
_ACCEPTS_A_TURN = 2


def probes(*waits: Callable[[], list[str]]) -> list[web.RouteDef]:
    """Each of `waits` says what keeps a part of the operator from being ready."""

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        if waiting := [reason for waiting_for in waits for reason in waiting_for()]:
            return web.Response(status=503, text="".join(f"waiting: {w}\n" for w in waiting))
        return web.Response(text="ok\n")

    return [web.get("/healthz", healthy), web.get("/readyz", ready)]


@asynccontextmanager
async def serving(
    flag: str, address: str, routes: Iterable[web.RouteDef], *, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    """`address` is as Go programs take it: `host:port`, `:port`, or `0` for none."""
    if address == "0":
        yield
        return
    app = web.Application(middlewares=[_refuse_triggers])
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    async with AsyncExitStack() as stack:
        listeners = await _bind(flag, address)
        for listener in listeners:
            stack.enter_context(own_listener(*listener.getsockname()[:2]))
        stack.push_async_callback(runner.cleanup)
        for listener in listeners:
            await web.SockSite(runner, listener, ssl_context=tls, backlog=_ACCEPTS_A_TURN).start()
            # asyncio uses that number for the kernel's queue too, which costs the loop nothing.
            listener.listen()
        yield


@web.middleware
async def _refuse_triggers(request: web.Request, handler: Handler) -> web.StreamResponse:
    """`own_listener` keeps out this process's triggers, and this those of any other replica."""
    if TENANT_HEADER in request.headers:
        return web.json_response({"message": "triggers may not read jobtide"}, status=403)
    return await handler(request)


async def _bind(flag: str, address: str) -> list[_Listener]:
    host, colon, port = address.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise ConfigError(f"{flag}: got {address!r}; use HOST:PORT, :PORT, or 0 to turn it off")
    try:
        # asyncio knows which of the host's addresses can be bound here.
        bound = await asyncio.get_running_loop().create_server(
            asyncio.Protocol, host.strip("[]") or None, int(port), start_serving=False
        )
        with closing(bound):
            return [_Listener(os.dup(each.fileno())) for each in bound.sockets]
    except OSError as error:
        raise ConfigError(f"{flag} {address}: {error.strerror}; choose another") from None


class _Listener(socket.socket):
    """When full, it drops the oldest connection of the peer that has most, so none is shut out."""

    def __init__(self, fileno: int) -> None:
        super().__init__(fileno=fileno)
        self._peers: dict[socket.socket, str] = {}
        self.listen()

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        self._peers = {each: peer for each, peer in self._peers.items() if each.fileno() >= 0}
        if len(self._peers) >= _MOST_CONNECTIONS:
            [(busiest, _)] = Counter(self._peers.values()).most_common(1)
            oldest = next(each for each, peer in self._peers.items() if peer == busiest)
            del self._peers[oldest]
            with suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        self._peers[connection] = address[0]
        return connection, address
