"""Counts with a SQL Server query."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import replace

from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.connections import Connections, shared_connections
from jobtide.scalers.common.queries import Queries, reading
from jobtide.scalers.common.tls import TLS_KEYS, Tls
from jobtide.scalers.mssql import dsn as mssql
from jobtide.triggers import A, Activation, E, Key, M, Problem, Reading, Settings, Target, Trigger
from jobtide.triggers.errors import TriggerError
from jobtide.triggers.settings import Port

if TYPE_CHECKING:
    from jobtide.scalers.mssql.client import Session


class MsSqlSettings(Settings, frozen=True, kw_only=True):
    queries: Queries
    target_value: Annotated[Target, Key("How much of the count one Job takes.")]
    activation_target_value: Activation = 0
    connection_string: Annotated[
        str,
        Key(
            "A `sqlserver://` URL, ADO pairs, or ODBC pairs after `odbc:`. Stands for the next"
            " five keys.",
            A,
            E,
            secret=True,
        ),
    ] = ""
    host: Annotated[str, Key("The server.", A, M)] = ""
    port: Annotated[Port | None, Key("Its port; 1433 if not given.", A, M)] = None
    username: Annotated[str, Key("Who signs in. `DOMAIN\\user` does so with NTLM.", A, M)] = ""
    password: Annotated[str, Key("Not needed with azure-workload.", A, E, secret=True)] = ""
    database: Annotated[str, Key("The database; the user's default if not given.", A, M)] = ""
    tls: Tls

    def dsn(self) -> mssql.MsSqlDsn:
        if self.connection_string:
            return mssql.parse(self.connection_string)
        host, port = parts.split_address(self.host)
        server = {"server": host, "port": port or str(self.port or ""), "database": self.database}
        return mssql.from_options(server | {"user id": self.username, "password": self.password})

    def problems(self) -> Iterator[Problem]:
        if self.connection_string or self.host:
            key = "connectionString" if self.connection_string else "host"
            yield from parts.problems_in(key, self.dsn)
        else:
            yield Problem("connectionString|host", "is required, unless host is given")

    def unused(self, given: Set[str]) -> Iterator[str]:
        if "connectionString" in given:
            yield from ("host", "port", "username", "password", "database")
        if (dsn := parts.parsed(self.dsn)) and dsn.encryption == "disable":
            yield from TLS_KEYS

    def hosts(self) -> list[str]:
        return [address.host for address in self.dsn().addresses]

    def hosts_advice(self) -> str:
        return "If the server redirects, as Azure SQL does, also cover its targets with *.DOMAIN"


class MsSql(Trigger[MsSqlSettings]):
    settings_type = MsSqlSettings
    libraries = ("pytds", "spnego")
    extra = "mssql"
    scaler_name = "mssqlScaler"
    min_interval_s = 1.0

    async def start(self) -> None:
        from jobtide.scalers.mssql.client import Login, azure_token

        context, dsn, tls = self.context, self.settings.dsn(), self.settings.tls
        uses_token = await context.credentials.pod_identity() == "azure"
        # With no word on encryption, KEDA's driver takes any certificate, or none.
        chosen = dsn.encryption or ("mandatory" if uses_token or tls.ca else None)
        trusts_any = not chosen if dsn.trusts_any is None else dsn.trusts_any
        if trusts_any and chosen != "strict":
            tls = replace(tls, unsafe_ssl=True)
        dsn = replace(dsn, encryption=chosen or "optional")
        alpn = ("tds/8.0",) if chosen == "strict" else ()
        secured = None if chosen == "disable" else tls.context(context.policy, alpn=alpn)
        self._login = Login(dsn, secured, uses_token)
        if uses_token:
            # Only triggers with the same identity may share a connection.
            dsn = replace(dsn, password=await azure_token(context, dsn.addresses[0].host))
        self._sessions: Connections[Session] = await shared_connections(
            context, dsn.addresses, (dsn, tls, uses_token)
        )

    async def read(self) -> Reading:
        from jobtide.scalers.mssql.client import connect

        context, queries = self.context, self.settings.queries
        numbers = await self._sessions.use(
            lambda: connect(self._login, context),
            lambda session: session.numbers(queries.texts, queries.timeout, context),
        )
        return reading(self.settings, numbers)

    def explain(self, error: Exception) -> TriggerError | None:
        from jobtide.scalers.mssql.client import explain

        return explain(error)

    @property
    def endpoint(self) -> str:
        return ",".join(map(str, self.settings.dsn().addresses))

    @property
    def deadline_s(self) -> float:
        servers = len(self.settings.dsn().addresses)
        return servers * super().deadline_s + self.settings.queries.total_s
