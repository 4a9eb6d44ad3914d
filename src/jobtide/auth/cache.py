"""Credentials that are fetched once, shared, kept fresh, and revoked with their last holder."""

from __future__ import annotations

import asyncio
import math
import random
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from jobtide.api.cluster import Cluster, ClusterError, ObjectKey
from jobtide.api.policy import Policy
from jobtide.auth.credentials import AuthError
from jobtide.net import HttpClient, NetError, StatusError
from jobtide.runtime.cache import Cache, Entry, SingleFlight
from jobtide.runtime.clock import monotonic
from jobtide.runtime.redaction import Redacted
from jobtide.runtime.retry import Retry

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


class Fetched(Redacted, Generic[T], frozen=True):
    value: T
    lifetime_s: float = math.inf
    """It is replaced after two thirds of this, and never handed out after all of it."""
    refresh_s: float = math.inf
    """It is replaced at least this often."""
    renew: Callable[[], Awaitable[Fetched[T] | None]] | None = None
    """Tried before a new fetch, which follows if this is refused or gives None."""
    revoke: Callable[[], Awaitable[object]] | None = None
    """Called when the last holder leaves. A replaced value may be in use, so it just expires."""


class CredentialCache(Cache["_Entry"]):
    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        super().__init__()
        self.cluster = cluster
        self.policy = policy
        self.http = HttpClient(
            replace(policy, max_reply_bytes=min(policy.max_reply_bytes, _LARGEST_REPLY))
        )

    async def aclose(self) -> None:
        """Closes every handle. Outer ones go first, since revoking a secret needs its login."""
        outer = self.holders() - {entry.dependencies for entry in self.entries.values()}
        await asyncio.gather(*(handle.aclose() for handle in outer), self.wait_closed())
        await self.http.aclose()


class CacheHandle:
    """Holds the cached values that one user has asked for, and tells it when any changes."""

    __slots__ = ("_held", "cache", "changed")

    def __init__(self, cache: CredentialCache, changed: Callable[[], None]) -> None:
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
        entry = self.cache.entries.get(key)
        if entry is None or self not in entry.holders:
            entry = self.cache.hold(key, self, lambda: _Entry(self.cache, watch, quiet))
            self._held.append(entry)
        value: T = await entry.value()
        return value

    async def refresh(self) -> None:
        await asyncio.gather(*(entry.refresh() for entry in self._held or ()))

    async def aclose(self) -> None:
        held, self._held = self._held or [], None
        await self.cache.release(self, *held)


class _Entry(Entry):
    key: tuple[Any, ...]

    def __init__(self, cache: CredentialCache, watch: ObjectKey | None, quiet: bool) -> None:
        self.dependencies = CacheHandle(cache, self._invalidate)
        self._quiet = quiet
        self._outcome: Fetched[Any] | AuthError | None = None
        self._expires_at = self._fetched_at = math.inf
        self._invalid = True
        self._invalidations = 0
        self._retry: Retry | None = None
        self._updating = SingleFlight()
        self._timer: asyncio.TimerHandle | None = None
        self._unwatch = cache.cluster.on_change(watch, self._invalidate) if watch else None

    async def value(self) -> Any:
        if self._invalid or monotonic() >= self._expires_at:
            await self._updating.wait(self._update)
        if not self.holders or self._outcome is None:
            raise AuthError("these credentials are closed")
        if isinstance(self._outcome, AuthError):
            raise _as_auth_error(self._outcome)
        return self._outcome.value

    async def refresh(self) -> None:
        """What it depends on goes first. A watched value is up to date as it is."""
        await self.dependencies.refresh()
        if self.holders and not self._unwatch and monotonic() >= self._fetched_at + _REFETCH_S:
            await self._updating.wait(self._update)

    async def aclose(self) -> None:
        if self._unwatch:
            self._unwatch()
        await self._updating.aclose()
        if self._timer:
            self._timer.cancel()
        last, self._outcome = self._outcome, None
        if isinstance(last, Fetched) and last.revoke:
            # What cannot be revoked expires by itself.
            with suppress(AuthError, NetError):
                await last.revoke()
        await self.dependencies.aclose()

    def _invalidate(self) -> None:
        self._invalid = True
        self._invalidations += 1
        self._update_soon()

    def _update_soon(self) -> None:
        if self.holders:
            self._updating.start(self._update)

    async def _update(self) -> None:
        if self._timer:
            self._timer.cancel()
        before, seen = self._outcome, -1
        while seen != self._invalidations:
            seen = self._invalidations
            try:
                next_at = self._succeed(await self._fetch())
            except Exception as error:
                next_at = self._fail(_as_auth_error(error))
        self._invalid, self._fetched_at = False, monotonic()
        if next_at < math.inf:
            self._timer = asyncio.get_running_loop().call_at(next_at, self._update_soon)
        if before is not None and self._visible(before) != self._visible(self._outcome):
            for handle in list(self.holders):
                handle.changed()

    async def _fetch(self) -> Fetched[Any]:
        if isinstance(self._outcome, Fetched) and self._outcome.renew and not self._invalid:
            try:
                if renewed := await self._outcome.renew():
                    return renewed
            except (AuthError, NetError) as error:
                if isinstance(_as_auth_error(error), Unavailable):
                    raise
        fetch, *arguments = self.key
        fetched: Fetched[Any] = await fetch(self.dependencies, *arguments)
        return fetched

    def _succeed(self, fetched: Fetched[Any]) -> float:
        """Returns when to fetch again, as `_fail` does."""
        self._outcome, self._expires_at = fetched, monotonic() + fetched.lifetime_s
        self._retry = None
        wait_s = min(fetched.refresh_s, max(fetched.lifetime_s * 2 / 3, _SHORTEST_RENEWAL_S))
        # Jitter, so that what was fetched together is not refreshed together.
        return monotonic() + wait_s * random.uniform(0.9, 1)

    def _fail(self, error: AuthError) -> float:
        outage = isinstance(error, Unavailable)
        usable = isinstance(self._outcome, Fetched) and monotonic() < self._expires_at
        if not (outage and usable):
            self._outcome, self._expires_at = error, math.inf
        if self._unwatch and not outage:
            return math.inf
        longest_s = _LONGEST_CLUSTER_RETRY_S if self._unwatch else _LONGEST_STORE_RETRY_S
        self._retry = self._retry or Retry(1)
        self._retry.failed(min(longest_s, self.dependencies.cache.policy.refresh_s))
        return self._retry.at

    def _visible(self, outcome: Fetched[Any] | AuthError | None) -> object:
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
