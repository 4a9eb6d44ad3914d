"""Counts with a PostgreSQL query, and wakes on NOTIFY."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Iterator, Set
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import replace

from jobtide.manifests.problems import Problem
from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.connections import Connections, shared_connections
from jobtide.scalers.common.queries import Queries, reading
from jobtide.scalers.common.sharing import shared_state
from jobtide.scalers.common.tls import TLS_KEYS, Tls
from jobtide.scalers.common.wakeups import ListeningTrigger, Wakeups
from jobtide.scalers.postgresql import dsn as postgresql
from jobtide.triggers import A, Activation, E, Key, M, Reading, Settings, Target, TriggerError

if TYPE_CHECKING:
    from jobtide.scalers.postgresql.client import Session

_AZURE_SCOPE = "https://ossrdbms-aad.database.windows.net/.default"
_LONGEST_CHANNEL = 63


class PostgreSqlSettings(Settings, frozen=True, kw_only=True):
    queries: Queries
    target_query_value: Annotated[Target, Key("How much of the count one Job takes.")]
    activation_target_query_value: Activation = 0
    connection: Annotated[
        str, Key("A URL, or key=value pairs. Stands for the next six keys.", A, E, secret=True)
    ] = ""
    host: Annotated[str, Key("The server.", A, M)] = ""
    port: Annotated[str, Key("Its port; 5432 if not given.", A, M)] = ""
    user_name: Annotated[str, Key("Who signs in.", A, M)] = ""
    password: Annotated[str, Key("Not needed with azure-workload.", A, E, secret=True)] = ""
    db_name: Annotated[str, Key("The database.", A, M)] = ""
    sslmode: Annotated[str, Key("As in libpq; prefer if not given.", A, M)] = ""
    listen_channel: Annotated[
        str, Key("A NOTIFY on this channel causes a read at once. Only in jobtide.")
    ] = ""
    tls: Tls

    def dsn(self) -> postgresql.PostgresDsn:
        if self.connection:
            return postgresql.parse(self.connection)
        server = {"host": self.host, "port": self.port, "sslmode": self.sslmode}
        login = {"user": self.user_name, "password": self.password, "dbname": self.db_name}
        return postgresql.from_options(server | login)

    def problems(self) -> Iterator[Problem]:
        if self.connection or (self.host and self.user_name):
            yield from parts.problems_in("connection" if self.connection else "host", self.dsn)
        else:
            yield Problem(
                "connection|host|userName", "is required, unless host and userName are given"
            )
        if len(self.listen_channel.encode()) > _LONGEST_CHANNEL or "\0" in self.listen_channel:
            yield Problem("listenChannel", f"use a name of at most {_LONGEST_CHANNEL} bytes")

    def unused(self, given: Set[str]) -> Iterator[str]:
        if "connection" in given:
            yield from ("host", "port", "userName", "password", "dbName", "sslmode")
        if (dsn := parts.parsed(self.dsn)) and not dsn.verifies(with_ca="ca" in given):
            yield from TLS_KEYS if dsn.ssl_mode == "disable" else ("unsafeSsl",)

    def hosts(self) -> list[str]:
        found = self.dsn().addresses if self.connection else postgresql.addresses(self.host, "")
        return [address.host for address in found]


class PostgreSql(ListeningTrigger[PostgreSqlSettings]):
    settings_type = PostgreSqlSettings
    libraries = ("asyncpg",)
    extra = "postgresql"
    scaler_name = "postgreSQLScaler"
    min_interval_s = 1.0

    async def start(self) -> None:
        from jobtide.scalers.postgresql.listen import Listener, explain

        context, tls, dsn = self.context, self.settings.tls, await self._login()
        tls = tls if dsn.verifies(with_ca=bool(tls.ca)) else replace(tls, unsafe_ssl=True)
        self._tls = None
        if dsn.ssl_mode != "disable":
            self._tls = tls.context(context.policy, check_hostname=dsn.ssl_mode == "verify-full")
        self._sessions: Connections[Session] = await shared_connections(
            context, dsn.addresses, (dsn, tls)
        )
        if (channel := self.settings.listen_channel) and context.signal:
            key = (Listener, dsn, tls)
            new = functools.partial(Listener, context.policy.timeout_s)
            listener = await shared_state(context, key, new, Listener.aclose)
            listen = functools.partial(listener.listen, channel, self._connect, self._notify)
            self.wakeups = Wakeups(context, "LISTEN", listen, explain)

    async def poll(self) -> Reading:
        settings, queries = self.settings, self.settings.queries
        numbers = await self._sessions.use(
            self._connect, lambda session: session.numbers(queries.texts, queries.timeout)
        )
        return reading(settings, numbers)

    def explain(self, error: Exception) -> TriggerError | None:
        from jobtide.scalers.postgresql.client import explain

        return explain(error)

    @property
    def endpoint(self) -> str:
        return ",".join(map(str, self.settings.dsn().addresses))

    @property
    def deadline_s(self) -> float:
        connect_s = self.context.policy.timeout_s * len(self.settings.dsn().addresses)
        return 2 * connect_s + self.settings.queries.total_s

    async def _notify(self, channel: str) -> None:
        async with asyncio.timeout(self.deadline_s):
            await self._sessions.use(self._connect, lambda session: session.notify(channel))

    async def _login(self) -> postgresql.PostgresDsn:
        dsn, credentials = self.settings.dsn(), self.context.credentials
        if await credentials.pod_identity() == "azure":
            # Each host must be one that the identity may be sent to.
            for host, _ in dsn.addresses:
                dsn = replace(dsn, password=await credentials.azure_token(_AZURE_SCOPE, host=host))
        return dsn

    async def _connect(self) -> Session:
        from jobtide.scalers.postgresql.client import connect

        return await connect(await self._login(), self._tls, self.context)
