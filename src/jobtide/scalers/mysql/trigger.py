"""Counts with a MySQL or MariaDB query."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import replace

from jobtide.manifests.problems import Problem
from jobtide.net import Address
from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.connections import Connections, shared_connections
from jobtide.scalers.common.queries import Queries, reading
from jobtide.scalers.common.tls import TLS_KEYS, Tls
from jobtide.scalers.mysql import dsn as mysql
from jobtide.triggers import A, Activation, E, Key, M, Reading, Settings, Target, Trigger
from jobtide.triggers.errors import TriggerError

if TYPE_CHECKING:
    from jobtide.scalers.mysql.client import Session


class MySqlSettings(Settings, frozen=True, kw_only=True):
    queries: Queries
    query_value: Annotated[Target, Key("How much of the count one Job takes.")]
    activation_query_value: Activation = 0
    connection_string: Annotated[
        str,
        Key("As user:password@tcp(host:port)/db. Stands for the next five.", A, E, secret=True),
    ] = ""
    host: Annotated[str, Key("The server.", M, A)] = ""
    port: Annotated[str, Key("Its port; 3306 if not given.", M, A)] = ""
    username: Annotated[str, Key("Who signs in.", M, A, E)] = ""
    password: Annotated[str, Key("That user's password.", A, E, secret=True)] = ""
    db_name: Annotated[str, Key("The database.", M, A)] = ""
    tls: Tls

    def dsn(self) -> mysql.MySqlDsn:
        if self.connection_string:
            return mysql.parse(self.connection_string)
        parts.check_text(self.username + self.password + self.db_name)
        return mysql.MySqlDsn(
            address=parts.address(self.host, self.port, 3306),
            user=self.username,
            password=self.password,
            database=self.db_name,
        )

    def problems(self) -> Iterator[Problem]:
        if self.connection_string or (self.host and self.username):
            key = "connectionString" if self.connection_string else "host"
            yield from parts.problems_in(key, self.dsn)
        elif self.host:
            yield Problem("username|connectionString", "is required with host")
        else:
            yield Problem(
                "connectionString|host", "is required, unless host and username are given"
            )

    def unused(self, given: Set[str]) -> Iterator[str]:
        if "connectionString" in given:
            yield from ("host", "port", "username", "password", "dbName")
        if (dsn := parts.parsed(self.dsn)) and dsn.tls != "true":
            yield from TLS_KEYS if dsn.tls == "false" else ("unsafeSsl",)

    def host_and_port(self) -> Address:
        return self.dsn().address


class MySql(Trigger[MySqlSettings]):
    settings_type = MySqlSettings
    libraries = ("aiomysql",)
    extra = "mysql"
    scaler_name = "mySQLScaler"
    min_interval_s = 1.0

    async def start(self) -> None:
        dsn, tls = self.settings.dsn(), self.settings.tls
        tls = replace(tls, unsafe_ssl=True) if dsn.tls == "skip-verify" else tls
        self._tls = None if dsn.tls == "false" else tls.context(self.context.policy)
        self._sessions: Connections[Session] = await shared_connections(
            self.context, [dsn.address], (dsn, tls)
        )

    async def read(self) -> Reading:
        from jobtide.scalers.mysql.client import connect

        settings, queries = self.settings, self.settings.queries
        numbers = await self._sessions.use(
            lambda: connect(settings.dsn(), self._tls, self.context),
            lambda session: session.numbers(queries.texts, queries.timeout),
        )
        return reading(settings, numbers)

    def explain(self, error: Exception) -> TriggerError | None:
        from jobtide.scalers.mysql.client import explain

        return explain(error)

    @property
    def metric(self) -> str:
        return f"mysql-{self.settings.dsn().database}"

    @property
    def deadline_s(self) -> float:
        return super().deadline_s + self.settings.queries.total_s
