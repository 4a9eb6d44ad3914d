"""What triggers share, by key or by namespace, and how it is closed."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

import structlog

from jobtide.api.cluster import Cluster
from jobtide.api.policy import Policy
from jobtide.net import HttpClient
from jobtide.runtime.cache import Cache, Entry, SingleFlight

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
Open = Callable[[], Coroutine[Any, Any, Any]]
Close = Callable[[Any], Awaitable[object]]

# Longer, and a hung server would delay the report of its own failure and the operator's exit.
_CLOSE_S = 2.0
# Twice the limit for one host, so that a hung host leaves room for the namespace's others.
_CONNECTIONS = 200
# Not the loop's own small pool, which credentials and imports need.
_PARSERS = ThreadPoolExecutor(16, "parse")
_log = structlog.get_logger()


async def close_quietly(close: Callable[[], Awaitable[object]]) -> None:
    """Closing a broken connection often fails or hangs, and nothing can be done about it."""
    try:
        async with asyncio.timeout(_CLOSE_S):
            await close()
    except Exception as error:
        _log.debug("trigger did not close cleanly", error=type(error).__name__)


class Shared(Entry):
    """What `Context.shared` keeps, such as a connection."""

    __slots__ = ("_close", "_opening", "_value", "is_open", "keep_on_failure")

    def __init__(self, keep_on_failure: bool) -> None:
        self.keep_on_failure = keep_on_failure
        self.is_open = False
        self._opening = SingleFlight()

    async def get(self, open: Open, close: Close | None) -> Any:
        """If opening fails, all who wait get the error, and the next to ask tries again."""
        if not self.is_open:
            await self._opening.run(partial(self._open, open, close))
        return self._value

    async def aclose(self) -> None:
        await close_quietly(self._opening.aclose)
        if self.is_open and self._close:
            await close_quietly(partial(self._close, self._value))

    async def _open(self, open: Open, close: Close | None) -> None:
        self._value, self._close, self.is_open = await open(), close, True


class NamespaceResources(Entry):
    """One namespace's share of the operator, so that its triggers can slow down only each other.

    It has its own connections, its own budget of reply bytes, and one thread at a time. The
    cluster, the policy and the pool are the same for all namespaces.
    """

    def __init__(self, cluster: Cluster, policy: Policy, pool: Cache[Shared]) -> None:
        self.cluster, self.policy, self.pool = cluster, policy, pool
        self.http = HttpClient(policy, connections=_CONNECTIONS)
        self._turn = asyncio.Lock()

    async def parse(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        await self._turn.acquire()
        running = asyncio.wrap_future(_PARSERS.submit(function, *arguments))
        # A thread cannot be stopped, so the turn lasts until it ends, even if nobody waits for it.
        running.add_done_callback(self._done)
        return await asyncio.shield(running)

    async def aclose(self) -> None:
        await self.http.aclose()

    def _done(self, running: asyncio.Future[T]) -> None:
        self._turn.release()
        # Collects a failure that comes after the caller gave up, which asyncio would log.
        running.exception()
