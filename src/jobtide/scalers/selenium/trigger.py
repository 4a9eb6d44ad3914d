"""Selenium Grid: the nodes that its queue of session requests calls for."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import Annotated, ClassVar

import msgspec

from jobtide.manifests.problems import Problem
from jobtide.scalers.common.http_auth import basic
from jobtide.scalers.common.sharing import shared_read
from jobtide.scalers.common.tls import Tls
from jobtide.scalers.selenium.matching import Node, NodeKind
from jobtide.triggers.base import Trigger
from jobtide.triggers.reading import Reading
from jobtide.triggers.settings import A, E, Key, M, Settings, all_fields
from jobtide.triggers.urls import endpoint_of, host_of, url_problems

_QUERY = (
    "{ sessionsInfo { sessionQueueRequests } nodesInfo { nodes"
    " { status sessionCount maxSession stereotypes sessions { slot { stereotype } } } } }"
)
# The Grid learns from a node's events that a session has ended.
_STALE_S = 2.0


class GridSettings(Settings, frozen=True, kw_only=True):
    held_key: ClassVar[str] = "includeOngoingSessions"

    url: Annotated[str, Key("The GraphQL endpoint, such as http://hub:4444/graphql.", A, M)]
    node: NodeKind
    activation_threshold: Annotated[
        int, Key("No Job starts until the new nodes needed and the counted sessions are more.")
    ] = 0
    include_ongoing_sessions: Annotated[
        bool, Key("Count the nodes that run sessions. The default follows the strategy.")
    ] = True
    auth_type: Annotated[str, Key("Basic, or the scheme of accessToken.", A, E)] = ""
    username: Annotated[str, Key("For Basic.", A, E)] = ""
    password: Annotated[str, Key("For Basic.", A, E, secret=True)] = ""
    access_token: Annotated[str, Key("A token, by default a bearer's.", A, E, secret=True)] = ""
    tls: Tls

    def problems(self) -> Iterator[Problem]:
        yield from url_problems("url", self.url)

    def unused(self, given: Set[str]) -> Iterator[str]:
        if self.plain:
            yield from (field.names[0] for field in all_fields(Tls))
        if self.auth_type.lower() not in ("", "basic"):
            yield from ("username", "password")
        elif self.auth_type or (self.username and self.password):
            yield "accessToken"

    def hosts(self) -> Iterator[str]:
        yield host_of(self.url)

    @property
    def plain(self) -> bool:
        return self.url.lower().startswith("http:")

    def includes_held(self) -> bool:
        return self.include_ongoing_sessions

    def headers(self) -> dict[str, str]:
        scheme = self.auth_type.lower()
        if scheme in ("", "basic") and self.username and self.password:
            return {"Authorization": basic(self.username, self.password)}
        if scheme != "basic" and self.access_token:
            return {"Authorization": f"{self.auth_type or 'Bearer'} {self.access_token}"}
        return {}


# The lists are bounded because they are kept until the next read, outside the namespace's budget.
class _Queue(msgspec.Struct, rename="camel"):
    session_queue_requests: Annotated[list[str], msgspec.Meta(max_length=100_000)]


class _Nodes(msgspec.Struct):
    nodes: Annotated[list[Node], msgspec.Meta(max_length=10_000)]


class _Grid(msgspec.Struct, rename="camel"):
    sessions_info: _Queue
    nodes_info: _Nodes


class _Answer(msgspec.Struct):
    data: _Grid


class SeleniumGrid(Trigger[GridSettings]):
    """Counts the new nodes that queued requests need, and the nodes that are busy."""

    settings_type = GridSettings
    scaler_name = "seleniumGridScaler"
    min_interval_s = 1.0

    @property
    def endpoint(self) -> str:
        return endpoint_of(self.settings.url)

    @property
    def metric(self) -> str:
        node = self.settings.node
        parts = ("selenium-grid", node.browser_name, node.browser_version, node.platform_name)
        return "-".join(filter(None, parts))

    async def start(self) -> None:
        settings = self.settings
        await self.context.allow(settings.url)
        self._tls = None if settings.plain else settings.tls.context(self.context.policy)
        question = (settings.url, settings.tls, *settings.headers().values())
        self._reads = await shared_read(self.context, question)

    async def read(self) -> Reading:
        grid = await self._reads.get(self._fetch, max_age_s=self.min_interval_s / 2)
        requests = grid.sessions_info.session_queue_requests
        new, busy, sessions = await self.context.parse(
            self.settings.node.demand, requests, grid.nodes_info.nodes
        )
        with_held = self.settings.includes_held()
        return Reading(
            # In nodes, since one Job holds all the sessions of its node.
            count=new + busy * with_held,
            target=1,
            active=new + sessions * with_held > self.settings.activation_threshold,
            includes_held=with_held,
            waiting=new,
            held=busy,
            held_until_done=True,
            stale_s=_STALE_S + self._reads.age_s,
        )

    async def _fetch(self) -> _Grid:
        url, headers = self.settings.url, self.settings.headers()
        reply = await self.context.http.request(
            "POST", url, json={"query": _QUERY}, headers=headers, tls=self._tls
        )
        return await self.context.parse(lambda: reply.json(_Answer).data)
