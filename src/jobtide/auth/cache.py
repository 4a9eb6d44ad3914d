"""Values that are fetched once, shared, kept fresh, and forgotten with their last user."""

from __future__ import annotations

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from jobtide.api.cluster import Cluster, ClusterError, ObjectKey
from jobtide.api.policy import Policy
from jobtide.auth.credentials import AuthError
from jobtide.net import HttpClient, NetError, StatusError

T = TypeVar("T")

# A lifetime near zero, as a token has at its end, must not become a busy loop.
_SHORTEST_RENEWAL_S = 1.0
# A change in the cluster is promised to take effect in 10 s; a store may charge by the request.
_LONGEST_CLUSTER_RETRY_S = 5.0
_LONGEST_STORE_RETRY_S = 60.0
# A failing trigger has a value fetched again once it is this old. At every failure, one queue's
# outage would flood the secret stores.
_REFETCH_S = 60.0
# No store holds a secret of over 1 MiB, and its reply is decoded on the event loop.
_LARGEST_REPLY = 2 * 2**20


class Unavailable(AuthError):
    """The source gave no answer, so the last value stays good until it expires."""


class Fetched(msgspec.Struct, Generic[T], frozen=True):
    value: T
    lifetime_s: float = math.inf
    """It is replaced after two thirds of this, and never handed out after all of it."""
    refresh_s: float = math.inf
    """It is replaced at least this often."""
    renew: Callable[[], Awaitable[Fetched[T] | None]] | None = None
    """Tried before a new fetch, which follows if this is refused or gives None."""
    revoke: Callable[[], Awaitable[object]] | None = None
    """Called when the last user leaves. A replaced value may be in use, so it is left to expire."""

    def __repr__(self) -> str:
        return "Fetched(…)"


class Cache:
    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self.cluster = cluster
        self.policy = policy
        self.http = HttpClient(
            replace(policy, max_reply_bytes=min(policy.max_reply_bytes, _LARGEST_REPLY))
        )
        self.entries: dict[Hashable, _Entry] = {}
        self.closing: set[asyncio.Task[None]] = set()

    async def aclose(self) -> None:
        """Ends every claim. Outer ones go first, since revoking a lease needs its login."""
        inner = {entry.needs for entry in self.entries.values()}
        outer = {user for entry in self.entries.values() for user in entry.users} - inner
        await asyncio.gather(*(user.aclose() for user in outer), *self.closing)
        await self.http.aclose()


class CacheHandle:
    """The cached values that one user has asked for. It is told when any of them changes."""

    __slots__ = ("_held", "cache", "changed")

    def __init__(self, cache: Cache, changed: Callable[[], None]) -> None:
        self.cache = cache
        self.changed = changed
        self._held: list[_Entry] | None = []

    async def get(
        self,
        fetch: Callable[..., Awaitable[Fetched[T]]],
        *arguments: Hashable,
        watch: ObjectKey | None = None,
        quiet: bool = False,
    ) -> T:
        """The value of `fetch(handle, *arguments)`, shared with all who ask the same.

        So check the asker's rights first. It is fetched again when `watch` changes, or anything
        that it got through its own `handle`. A `quiet` value is renewed without telling anyone.
        """
        if self._held is None:
            raise AuthError("these credentials are closed")
        key = (fetch, *arguments)
        if (entry := self.cache.entries.get(key)) is None:
            entry = self.cache.entries[key] = _Entry(self.cache, key, watch, quiet)
        if self not in entry.users:
            entry.users.add(self)
            self._held.append(entry)
        value: T = await entry.value()
        return value

    async def refresh(self) -> None:
        await asyncio.gather(*(entry.refresh() for entry in self._held or ()))

    async def aclose(self) -> None:
        held, self._held = self._held or [], None
        for entry in held:
            entry.users.remove(self)
        if closing := [entry.close() for entry in held if not entry.users]:
            await asyncio.wait(closing)


class _Entry:
    def __init__(
        self, cache: Cache, key: tuple[Any, ...], watch: ObjectKey | None, quiet: bool
    ) -> None:
        self.users: set[CacheHandle] = set()
        self.needs = CacheHandle(cache, self._invalidate)
        self._cache = cache
        self._key = key
        self._quiet = quiet
        self._outcome: Fetched[Any] | AuthError | None = None
        self._expires_at = self._fetched_at = math.inf
        self._invalid = True
        self._invalidations = 0
        self._failures = 0
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._unwatch = cache.cluster.on_change(watch, self._invalidate) if watch else None

    async def value(self) -> Any:
        if self.users and (self._invalid or time.monotonic() >= self._expires_at):
            # Unlike `await`, this leaves the shared fetch running if one asker is cancelled.
            await asyncio.wait([self._start()])
        if isinstance(self._outcome, Fetched):
            return self._outcome.value
        error = self._outcome or AuthError("these credentials are closed")
        raise type(error)(*error.args)

    async def refresh(self) -> None:
        """What it depends on goes first. A watched value is up to date as it is."""
        await self.needs.refresh()
        if self.users and not self._unwatch and time.monotonic() >= self._fetched_at + _REFETCH_S:
            await asyncio.wait([self._start()])

    def close(self) -> asyncio.Task[None]:
        del self._cache.entries[self._key]
        if self._unwatch:
            self._unwatch()
        for pending in (self._timer, self._task):
            if pending:
                pending.cancel()
        last, self._outcome = self._outcome, None
        task = asyncio.create_task(self._release(last))
        self._cache.closing.add(task)
        task.add_done_callback(self._cache.closing.discard)
        return task

    async def _release(self, last: Fetched[Any] | AuthError | None) -> None:
        if isinstance(last, Fetched) and last.revoke:
            # What cannot be revoked expires by itself.
            with suppress(AuthError, NetError):
                await last.revoke()
        await self.needs.aclose()

    def _invalidate(self) -> None:
        self._invalid = True
        self._invalidations += 1
        if self.users:
            self._start()

    def _start(self) -> asyncio.Task[None]:
        if self._timer:
            self._timer.cancel()
        self._task = self._task or asyncio.create_task(self._refresh())
        return self._task

    async def _refresh(self) -> None:
        before, seen = self._outcome, -1
        while seen != self._invalidations:
            seen = self._invalidations
            try:
                wait_s = self._succeed(await self._fetch())
            except Exception as error:
                wait_s = self._fail(_as_auth_error(error))
        self._invalid, self._task, self._fetched_at = False, None, time.monotonic()
        if wait_s < math.inf:
            # Jitter, so that what was fetched together is not refreshed together.
            wait_s *= random.uniform(0.9, 1)
            self._timer = asyncio.get_running_loop().call_later(wait_s, self._start)
        if before is not None and self._news(before) != self._news(self._outcome):
            for user in list(self.users):
                user.changed()

    async def _fetch(self) -> Fetched[Any]:
        if isinstance(self._outcome, Fetched) and self._outcome.renew and not self._invalid:
            try:
                if renewed := await self._outcome.renew():
                    return renewed
            except (AuthError, NetError) as error:
                if isinstance(_as_auth_error(error), Unavailable):
                    raise
        fetch, *arguments = self._key
        fetched: Fetched[Any] = await fetch(self.needs, *arguments)
        return fetched

    def _succeed(self, fetched: Fetched[Any]) -> float:
        self._outcome, self._failures = fetched, 0
        self._expires_at = time.monotonic() + fetched.lifetime_s
        return min(fetched.refresh_s, max(fetched.lifetime_s * 2 / 3, _SHORTEST_RENEWAL_S))

    def _fail(self, error: AuthError) -> float:
        outage = isinstance(error, Unavailable)
        usable = isinstance(self._outcome, Fetched) and time.monotonic() < self._expires_at
        if not (outage and usable):
            self._outcome, self._expires_at = error, math.inf
        if self._unwatch and not outage:
            return math.inf
        self._failures += 1
        longest_s = _LONGEST_CLUSTER_RETRY_S if self._unwatch else _LONGEST_STORE_RETRY_S
        return min(2.0 ** min(self._failures - 1, 10), longest_s, self._cache.policy.refresh_s)

    def _news(self, outcome: Fetched[Any] | AuthError | None) -> object:
        """The part of an outcome whose change is worth telling."""
        if isinstance(outcome, Fetched):
            return None if self._quiet else [outcome.value]
        return str(outcome)


def _as_auth_error(error: Exception) -> AuthError:
    """A new error, since the traceback of the old one holds on to whole replies."""
    match error:
        case AuthError():
            return type(error)(*error.args)
        case StatusError(status=status) if status < 500 and status not in (408, 429):
            return AuthError(str(error))
        case NetError() | ClusterError():
            return Unavailable(str(error))
    # Only the type: a library's own message may quote a secret.
    return AuthError(f"failed with {type(error).__name__}")
