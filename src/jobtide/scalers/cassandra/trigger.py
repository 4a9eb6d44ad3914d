"""Counts with a CQL query, through the one node that is named."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Set
from typing import Annotated, Literal, get_args

import msgspec
from msgspec.structs import replace

from jobtide.net import Address
from jobtide.scalers.cassandra.client import Login, Session, connect
from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.concurrency import first_to_answer
from jobtide.scalers.common.connections import Connections, shared_connections
from jobtide.scalers.common.queries import Queries, reading
from jobtide.scalers.common.tls import TLS_KEYS, Tls
from jobtide.triggers import A, Activation, Key, Problem, Reading, Settings, Target, Trigger
from jobtide.triggers.settings import Port

# In the order of their codes, from 1.
Consistency = Literal[
    "ONE",
    "TWO",
    "THREE",
    "QUORUM",
    "ALL",
    "LOCAL_QUORUM",
    "EACH_QUORUM",
    "SERIAL",
    "LOCAL_SERIAL",
    "LOCAL_ONE",
]
# A server takes one statement at a time, and a SELECT cannot write.
_SELECT = re.compile(r"(?>\s|(?:--|//)[^\r\n]*+|/\*.*?\*/)*+select\b", re.IGNORECASE | re.DOTALL)


class CassandraSettings(Settings, frozen=True, kw_only=True):
    queries: Queries
    target_query_value: Annotated[Target, Key("How much of the count one Job takes.")]
    activation_target_query_value: Activation = 0
    address: Annotated[
        str, Key("A node, or a name for several, as host or host:port.", name="clusterIPAddress")
    ]
    port: Annotated[Port, Key("Its port, unless the address has one.")] = 9042
    username: Annotated[str, Key("Who signs in.")] = ""
    password: Annotated[str, Key("That user's password.", A, secret=True)] = ""
    keyspace: Annotated[str, Key("Names the metric. Write tables as keyspace.table.")] = ""
    consistency: Annotated[Consistency, Key("How many replicas must answer.")] = "ONE"
    protocol_version: Annotated[
        int, msgspec.Meta(ge=3, le=5), Key("Of the native protocol. For 5, jobtide speaks 4.")
    ] = 4
    tls_mode: Annotated[
        Literal["enable", "disable"],
        Key("Use TLS. The server's certificate is checked only if `ca` is given.", A, name="tls"),
    ] = "disable"
    tls: Tls

    def host_and_port(self) -> Address:
        return parts.parse_address(self.address, self.port)

    def problems(self) -> Iterator[Problem]:
        yield from parts.problems_in("clusterIPAddress", self.host_and_port)
        yield from parts.problems_in("username", lambda: parts.check_text(self.username))
        for key, text in zip(("query", "heldQuery"), self.queries.texts, strict=False):
            if not _SELECT.match(text):
                yield Problem(key, "must be a SELECT")

    def unused(self, given: Set[str]) -> Iterator[str]:
        if parts.split_address(self.address)[1]:
            yield "port"
        if self.tls_mode == "disable" and "tls" not in given:
            yield from TLS_KEYS


class Cassandra(Trigger[CassandraSettings]):
    settings_type = CassandraSettings
    scaler_name = "cassandraScaler"
    metric_format = "cassandra-{keyspace}"
    min_interval_s = 1.0

    async def start(self) -> None:
        settings, policy = self.settings, self.context.policy
        self._login = Login(
            address=settings.host_and_port(),
            user=settings.username,
            password=settings.password,
            version=min(settings.protocol_version, 4),
        )
        # A node's certificate seldom has the name by which clients know the cluster.
        tls = settings.tls if settings.tls.ca else replace(settings.tls, unsafe_ssl=True)
        secured = settings.tls_mode == "enable"
        self._tls = tls.context(policy, check_hostname=False) if secured else None
        self._sessions: Connections[Session] = await shared_connections(
            self.context, [self._login.address], (self._login, secured and tls)
        )

    async def read(self) -> Reading:
        return reading(self.settings, await self._sessions.use(self._connect, self._numbers))

    @property
    def deadline_s(self) -> float:
        return super().deadline_s + self.settings.queries.total_s

    async def _connect(self) -> Session:
        ips, policy = await self.context.addresses(*self._login.address), self.context.policy
        attempt = functools.partial(connect, self._login, self._tls, policy)
        return await first_to_answer(ips, attempt, Session.aclose, policy.timeout_s)

    async def _numbers(self, session: Session) -> list[float]:
        queries, level = (
            self.settings.queries,
            get_args(Consistency).index(self.settings.consistency),
        )
        return [await session.number(text, level + 1, queries.timeout) for text in queries.texts]
