"""All that a trigger may use of its surroundings."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any, TypeVar

from jobtide.api.cluster import Cluster
from jobtide.api.policy import Policy
from jobtide.api.ref import Ref
from jobtide.api.triggers import TriggerSpec
from jobtide.auth.credentials import Credentials
from jobtide.net import HttpClient, resolve
from jobtide.triggers.allowance import Allowance, Arguments
from jobtide.triggers.pool import Pool, Shared, close_quietly
from jobtide.triggers.urls import host_of

T = TypeVar("T")


class SharedResources:
    """What all the triggers of one process have in common."""

    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self.cluster = cluster
        self.policy = policy
        self.pool = Pool()
        self._allowances: dict[str, Allowance] = {}
        self._users: Counter[str] = Counter()

    def join(self, namespace: str) -> Allowance:
        """The namespace's allowance, which lasts until all who joined have left."""
        if not self._users[namespace]:
            self._allowances[namespace] = Allowance(self.policy)
        self._users[namespace] += 1
        return self._allowances[namespace]

    async def leave(self, namespace: str) -> None:
        self._users[namespace] -= 1
        if not self._users[namespace]:
            del self._users[namespace]
            await self._allowances.pop(namespace).http.aclose()


class Context:
    __slots__ = (
        "_allowance",
        "_commons",
        "_deferred",
        "_held",
        "credentials",
        "owner",
        "signal",
        "spares",
        "spec",
    )

    def __init__(
        self,
        commons: SharedResources,
        allowance: Allowance,
        owner: Ref,
        spec: TriggerSpec,
        credentials: Credentials,
        signal: Callable[[], None] | None,
        spares: int,
    ) -> None:
        self._commons = commons
        self._allowance = allowance
        self._held: tuple[Shared, ...] = ()
        self._deferred: tuple[Callable[[], Awaitable[object]], ...] = ()
        self.owner = owner
        self.spec = spec
        self.credentials = credentials
        self.signal = signal
        """Call it when the backlog may have changed. None if nobody is listening."""
        self.spares = spares
        """How many workers are kept waiting for work: the ScaledJob's `minReplicaCount`."""

    @property
    def policy(self) -> Policy:
        return self._commons.policy

    @property
    def cluster(self) -> Cluster:
        return self._commons.cluster

    @property
    def http(self) -> HttpClient:
        """Refuses denied addresses and bounds replies. Call `allow` for each host first."""
        return self._allowance.http

    async def parse(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Runs work that grows with a reply in a thread, one at a time for each namespace."""
        return await self._allowance.parse(function, *arguments)

    async def allow(self, url: str) -> None:
        """Raise unless this trigger's credentials may be sent to the URL's host."""
        await self.credentials.allow_host(host_of(url))

    async def addresses(self, host: str, port: int) -> list[str]:
        """The IP addresses to try, if the policy and the credentials allow the host."""
        await self.credentials.allow_host(host)
        return await resolve(host, port, self.policy)

    async def resolve(self, host: str, port: int) -> str:
        """The first of `addresses`, for a client that can take only one."""
        return (await self.addresses(host, port))[0]

    def defer(self, close: Callable[[], Awaitable[object]]) -> None:
        """Run `close` when the trigger is closed; the last one given runs first."""
        self._deferred = (close, *self._deferred)

    async def shared(
        self,
        key: Hashable,
        open: Callable[[], Coroutine[Any, Any, T]],
        close: Callable[[T], Awaitable[object]] | None = None,
        *,
        heals: bool = False,
    ) -> T:
        """One thing for all the triggers that give an equal key, which must hold the credentials.

        When a holder's read fails, later askers get a new one; unless the thing `heals` itself.
        """
        shared = self._commons.pool.hold(key, open, close, heals)
        self._held += (shared,)
        thing: T = await asyncio.shield(shared.opening)
        return thing

    async def _close(self, *, failed: bool) -> None:
        """After a failure, things that heal stay held until the next call."""
        pool = self._commons.pool
        while self._deferred:
            close, self._deferred = self._deferred[0], self._deferred[1:]
            await close_quietly(close)
        for shared in self._held[::-1]:
            if failed and shared.heals and shared.opening.done():
                continue
            if failed:
                pool.evict(shared)
            at = self._held.index(shared)
            self._held = self._held[:at] + self._held[at + 1 :]
            await pool.release(shared)
