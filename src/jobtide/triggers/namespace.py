"""One namespace's share of the operator, so that its triggers can slow down only each other."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from jobtide.api.cluster import Cluster
from jobtide.api.policy import Policy
from jobtide.net import HttpClient
from jobtide.runtime.cache import Cache, Entry
from jobtide.triggers.pool import Shared

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# Twice the limit for one host, so that a hung host leaves room for the namespace's others.
_CONNECTIONS = 200
# Not the loop's own small pool, which credentials and imports need.
_PARSERS = ThreadPoolExecutor(16, "parse")


class NamespaceResources(Entry):
    """Its own connections, its own budget of reply bytes, and one thread at a time.

    The cluster, the policy and the pool are the same for all namespaces.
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
