"""A few connections to one server, for protocols that carry one question at a time."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import Generic, Protocol, TypeVar

from jobtide.net import Address
from jobtide.scalers.common.sharing import shared_state
from jobtide.triggers import Context
from jobtide.triggers.pool import close_quietly

# With one, a slow query delays every trigger that signs in alike; many use up the server's.
_MOST = 4


class Connection(Protocol):
    @property
    def lost(self) -> bool: ...
    async def aclose(self) -> None: ...


C = TypeVar("C", bound=Connection)
T = TypeVar("T")


class Connections(Generic[C]):
    def __init__(self) -> None:
        self._idle: list[C] = []
        self._slots = asyncio.Semaphore(_MOST)

    async def use(self, connect: Callable[[], Awaitable[C]], ask: Callable[[C], Awaitable[T]]) -> T:
        """A connection on which `ask` raises is closed, since its state is unknown."""
        async with self._slots:
            while True:
                reused = bool(self._idle)
                connection = self._idle.pop() if reused else await connect()
                try:
                    answer = await ask(connection)
                except BaseException as error:
                    # Servers and proxies hang up on idle clients, which is no failure.
                    again = reused and connection.lost and isinstance(error, Exception)
                    await close_quietly(connection.aclose)
                    if isinstance(error, asyncio.CancelledError):
                        # If the server fell silent, each of the others would cost a deadline too.
                        await self.aclose()
                    if not again:
                        raise
                else:
                    self._idle.append(connection)
                    return answer

    async def aclose(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(close_quietly(connection.aclose) for connection in idle))


async def shared_connections(
    context: Context, addresses: Iterable[Address], key: Hashable, *, protocol: str = ""
) -> Connections[C]:
    """`key` must hold the address and the credentials. Types that give a `protocol` share."""
    # Another trigger may have opened them, and then this one never dials.
    for address in addresses:
        await context.credentials.allow_host(address.host)
    key = (protocol or context.spec.type, key)
    return await shared_state(context, key, Connections[C], Connections.aclose)
