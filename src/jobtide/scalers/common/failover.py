"""Asks whichever of a cluster's equal servers answers."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from jobtide.net import Address, NetError, Reply, StatusError
from jobtide.scalers.common.dsn import MAX_HOSTS
from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.paths import url_below
from jobtide.scalers.common.sharing import Throttled, shared_state
from jobtide.triggers import Context, Problem, TriggerError
from jobtide.triggers.urls import address_of, host_of, is_http

S = TypeVar("S")
T = TypeVar("T")


class Failover(Generic[S]):
    """Stays with a server until it fails. That outlasts a read, which a hung server may use up."""

    def __init__(self, servers: Sequence[S]) -> None:
        self._servers = servers
        self._at = 0

    @classmethod
    async def join(cls, context: Context, servers: tuple[S, ...]) -> Failover[S]:
        key = (Failover, context.owner.namespace, servers)
        return await shared_state(context, key, lambda: cls(servers))

    @property
    def current(self) -> S:
        return self._servers[self._at]

    async def ask(self, question: Callable[[S], Awaitable[T]]) -> T:
        """Tries each server at most once. `question` must have a time limit of its own."""
        first, size = self._at, len(self._servers)
        for at in range(first, first + size):
            try:
                return await question(self._servers[at % size])
            except (NetError, TriggerError) as error:
                if _is_the_same_everywhere(error):
                    raise
                self._at, failure = (at + 1) % size, error
        raise failure


def _is_the_same_everywhere(error: NetError | TriggerError) -> bool:
    if isinstance(error, TriggerError):
        return error.setup or isinstance(error, Throttled)
    return isinstance(error, StatusError) and error.status < 502


def problems_in_urls(key: str, urls: Sequence[str]) -> Iterator[Problem]:
    if not (0 < len(urls) <= MAX_HOSTS and all(map(is_http, urls))):
        yield Problem(key, f"use 1 to {MAX_HOSTS} URLs such as https://host:port, with commas")


class ClusterSettings(HttpSettings, frozen=True, kw_only=True):
    def urls(self) -> tuple[str, ...]:
        raise NotImplementedError

    def host_and_port(self) -> Address | None:
        return address_of(self.urls()[0])

    def hosts(self) -> list[str]:
        return [host_of(url) for url in self.urls()]

    def identity(self) -> Hashable:
        """A URL may hold a login."""
        return super().identity(), self.urls()


ClusterSettingsT = TypeVar("ClusterSettingsT", bound=ClusterSettings)


class ClusterQuery(HttpQuery[ClusterSettingsT]):
    """A query that any of several URLs can answer."""

    async def start(self) -> None:
        await super().start()
        self._failover = await Failover.join(self.context, self.settings.urls())

    async def post(self, *path: str, **options: Any) -> Reply:
        """`request` to the first server that answers, at these segments below its URL."""
        # Most redirects drop the body, and a search with no body finds everything.
        options |= {"method": "POST", "follow_redirects": False}
        return await self._failover.ask(lambda url: self.request(url_below(url, *path), **options))
