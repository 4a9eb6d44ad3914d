"""What the PostgreSQL triggers share: the keys that name a server, and its connections."""

from __future__ import annotations

import asyncio
import functools
from abc import abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Set
from typing import TYPE_CHECKING, Annotated, TypeVar

from msgspec.structs import replace

from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.connections import Connections, shared_connections
from jobtide.scalers.common.sharing import shared_state
from jobtide.scalers.common.tls import TLS_KEYS, Tls
from jobtide.scalers.common.wakeups import ListeningTrigger, Wakeups
from jobtide.scalers.postgresql import dsn as postgresql
from jobtide.triggers import A, E, Key, M, Problem, Settings, TriggerError

if TYPE_CHECKING:
    from jobtide.scalers.postgresql.client import Session

LONGEST_NAME = 63
"""In bytes, of a channel, a schema or a table. The server cuts longer ones."""
_AZURE_SCOPE = "https://ossrdbms-aad.database.windows.net/.default"


class ServerSettings(Settings, frozen=True, kw_only=True):
    connection: Annotated[
        str, Key("A URL, or key=value pairs. Stands for the next six keys.", A, E, secret=True)
    ] = ""
    host: Annotated[str, Key("The server.", A, M)] = ""
    port: Annotated[str, Key("Its port; 5432 if not given.", A, M)] = ""
    user_name: Annotated[str, Key("Who signs in.", A, M)] = ""
    password: Annotated[str, Key("Not needed with azure-workload.", A, E, secret=True)] = ""
    db_name: Annotated[str, Key("The database.", A, M)] = ""
    sslmode: Annotated[str, Key("As in libpq; prefer if not given.", A, M)] = ""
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

    def unused(self, given: Set[str]) -> Iterator[str]:
        if "connection" in given:
            yield from ("host", "port", "userName", "password", "dbName", "sslmode")
        if (dsn := parts.parsed(self.dsn)) and not dsn.verifies(with_ca="ca" in given):
            yield from TLS_KEYS if dsn.ssl_mode == "disable" else ("unsafeSsl",)

    def hosts(self) -> list[str]:
        found = self.dsn().addresses if self.connection else postgresql.addresses(self.host, "")
        return [address.host for address in found]


SettingsT = TypeVar("SettingsT", bound=ServerSettings)
T = TypeVar("T")


class PostgresTrigger(ListeningTrigger[SettingsT]):
    libraries = ("asyncpg",)
    extra = "postgresql"

    @property
    @abstractmethod
    def queries_s(self) -> float:
        """How long the server may take over the queries of one read."""

    async def start(self) -> None:
        context, tls, dsn = self.context, self.settings.tls, await self._login()
        tls = tls if dsn.verifies(with_ca=bool(tls.ca)) else replace(tls, unsafe_ssl=True)
        self._tls = None
        if dsn.ssl_mode != "disable":
            self._tls = tls.context(context.policy, check_hostname=dsn.ssl_mode == "verify-full")
        self.server = (dsn, tls)
        """Equal for all who sign in alike."""
        self._sessions: Connections[Session] = await shared_connections(
            context, dsn.addresses, self.server, protocol="postgresql"
        )

    async def ask(self, question: Callable[[Session], Awaitable[T]]) -> T:
        return await self._sessions.use(self._connect, question)

    async def listen(
        self, channel: str, topic_in: Callable[[str], str] | None = None, topic: str = ""
    ) -> None:
        """Sets `wakeups`. With `topic_in`, only a payload in which it finds `topic` wakes."""
        from jobtide.scalers.postgresql.listen import Channel, Listener

        new = functools.partial(Listener, self.context.policy.timeout_s)
        listener = await shared_state(self.context, (Listener, self.server), new, Listener.aclose)

        def listen() -> AsyncGenerator[bool]:
            return listener.listen(Channel(channel, topic_in), topic, self._connect, self._notify)

        self.wakeups = Wakeups(self.context, "LISTEN", listen, self.explain)

    def explain(self, error: Exception) -> TriggerError | None:
        from jobtide.scalers.postgresql.client import explain

        return explain(error)

    @property
    def endpoint(self) -> str:
        return ",".join(map(str, self.settings.dsn().addresses))

    @property
    def deadline_s(self) -> float:
        connect_s = self.context.policy.timeout_s * len(self.settings.dsn().addresses)
        return 2 * connect_s + self.queries_s

    async def _notify(self, channel: str) -> None:
        async with asyncio.timeout(self.deadline_s):
            await self.ask(lambda session: session.notify(channel))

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
