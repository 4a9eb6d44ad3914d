"""Selenium Grid: the nodes that its queue of session requests calls for."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import Annotated

import msgspec

from jobtide.scalers.common.http import HttpSettings, HttpTrigger
from jobtide.scalers.common.http_auth import basic
from jobtide.scalers.common.sharing import shared_read
from jobtide.scalers.selenium.matching import Node, NodeKind
from jobtide.triggers import A, E, HttpUrl, Key, M, Reading
from jobtide.triggers.settings import WholeActivation

_QUERY = (
    "{ sessionsInfo { sessionQueueRequests } nodesInfo { nodes"
    " { status sessionCount maxSession stereotypes sessions { slot { stereotype } } } } }"
)
# The Grid learns from a node's events that a session has ended.
_STALE_S = 2.0


class GridSettings(HttpSettings, frozen=True, kw_only=True):
    held_key = "includeOngoingSessions"
    held_until_done = True
    evidence = "split"

    url: Annotated[HttpUrl, Key("The GraphQL endpoint, such as http://hub:4444/graphql.", A, M)]
    node: NodeKind
    activation_threshold: Annotated[
        WholeActivation,
        Key("No Job starts until the new nodes needed and the counted sessions are more."),
    ] = 0
    include_ongoing_sessions: Annotated[
        bool, Key("Count the nodes that run sessions. The default follows the strategy.")
    ] = True
    auth_type: Annotated[str, Key("Basic, or the scheme of accessToken.", A, E)] = ""
    username: Annotated[str, Key("For Basic.", A, E)] = ""
    password: Annotated[str, Key("For Basic.", A, E, secret=True)] = ""
    access_token: Annotated[str, Key("A token, by default a bearer's.", A, E, secret=True)] = ""

    def unused(self, given: Set[str]) -> Iterator[str]:
        yield from super().unused(given)
        if self.auth_type.lower() not in ("", "basic"):
            yield from ("username", "password")
        elif self.auth_type or (self.username and self.password):
            yield "accessToken"

    @property
    def uses_tls(self) -> bool:
        return not self.url.lower().startswith("http:")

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


class SeleniumGrid(HttpTrigger[GridSettings]):
    """Counts the new nodes that queued requests need, and the nodes that are busy."""

    settings_type = GridSettings
    scaler_name = "seleniumGridScaler"

    @property
    def metric(self) -> str:
        node = self.settings.node
        parts = ("selenium-grid", node.browser_name, node.browser_version, node.platform_name)
        return "-".join(filter(None, parts))

    async def start(self) -> None:
        settings = self.settings
        await self.context.allow(settings.url)
        await super().start()
        question = (settings.url, settings.tls, *settings.headers().values())
        self._reads = await shared_read(self.context, question)

    async def read(self) -> Reading:
        grid = await self._reads.get(self._fetch, max_age_s=self.min_interval_s / 2)
        requests = grid.sessions_info.session_queue_requests
        new, busy, sessions = await self.context.parse(
            self.settings.node.demand, requests, grid.nodes_info.nodes
        )
        with_held = self.settings.includes_held()
        return self.settings.reading(
            # In nodes, since one Job holds all the sessions of its node.
            new + busy * with_held,
            active=new + sessions * with_held > self.settings.activation_threshold,
            waiting=new,
            held=busy,
            stale_s=_STALE_S + self._reads.age_s,
        )

    async def _fetch(self) -> _Grid:
        answer = await self.fetch(_Answer, self.settings.url, method="POST", json={"query": _QUERY})
        return answer.data
