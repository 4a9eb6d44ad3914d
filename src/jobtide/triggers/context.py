"""All that a trigger may use of its surroundings."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from jobtide.api.cluster import Cluster
from jobtide.api.policy import Policy
from jobtide.api.ref import Ref
from jobtide.api.triggers import TriggerSpec
from jobtide.auth.credentials import Credentials
from jobtide.net import HttpClient, resolve
from jobtide.triggers.pool import Arguments, NamespaceResources, Shared, close_quietly
from jobtide.triggers.urls import host_of

T = TypeVar("T")


@dataclass(slots=True, eq=False, repr=False)
class Context:
    _resources: NamespaceResources
    owner: Ref
    spec: TriggerSpec
    credentials: Credentials
    signal: Callable[[], None] | None
    """Call it when the backlog may have changed. None if nobody is listening."""
    spares: int
    """How many workers are kept waiting for work: the owner's `minReplicaCount`."""
    _held: tuple[Shared, ...] = ()
    _deferred: tuple[Callable[[], Awaitable[object]], ...] = ()

    @property
    def policy(self) -> Policy:
        return self._resources.policy

    @property
    def cluster(self) -> Cluster:
        return self._resources.cluster

    @property
    def http(self) -> HttpClient:
        """Refuses denied addresses and bounds replies. Call `allow` for each host first."""
        return self._resources.http

    async def parse(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Runs work that grows with a reply in a thread, one at a time for each namespace."""
        return await self._resources.parse(function, *arguments)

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
        keep_on_failure: bool = False,
    ) -> T:
        """One thing for all the triggers that give an equal key, which must hold the credentials.

        When a holder's read fails, later askers get a new one, unless `keep_on_failure` is set.
        """
        shared = self._resources.pool.hold(key, self, lambda: Shared(keep_on_failure))
        if shared not in self._held:
            self._held += (shared,)
        value: T = await shared.get(open, close)
        return value

    async def _close(self, *, failed: bool) -> None:
        """After a failure, what is kept on failure stays held until the next call."""
        pool = self._resources.pool
        while self._deferred:
            close, self._deferred = self._deferred[0], self._deferred[1:]
            await close_quietly(close)
        for shared in self._held[::-1]:
            if failed and shared.keep_on_failure and shared.is_open:
                continue
            if failed:
                pool.evict(shared)
            self._held = tuple(each for each in self._held if each is not shared)
            await pool.release(self, shared)
