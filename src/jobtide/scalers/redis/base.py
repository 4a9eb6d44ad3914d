"""What the Redis triggers share: their settings, and finding the server that has the key."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Set
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from jobtide.net import Address, NetError
from jobtide.runtime.clock import monotonic
from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.dsn import DsnError
from jobtide.scalers.common.sharing import shared_state
from jobtide.scalers.common.tls import TLS_KEYS, Tls
from jobtide.scalers.common.wakeups import WakeupWarnings
from jobtide.scalers.redis.connection import Connection
from jobtide.scalers.redis.resp import Refusal, command
from jobtide.scalers.redis.server import ConnectionOptions, Server, refused
from jobtide.scalers.redis.tracking import SHORTEST_GAP_S
from jobtide.triggers import A, E, Key, M, Problem, Settings, Trigger, TriggerError
from jobtide.triggers.settings import Port, Whole

_MOST_REDIRECTS = 5
# A failover closes the old master's connections, unless Sentinel cannot reach it and we can.
_ASK_SENTINEL_S = 30.0
# Such a master would show spare workers as idle while they take work from the new one.
_ASK_SENTINEL_WITH_SPARES_S = 1.0

Topology = Literal["single", "cluster", "sentinel"]


class _RedisTls(Tls, frozen=True, kw_only=True):
    cert: Annotated[str, Key("A client certificate, as PEM.", A, aliases=("Cert",))] = ""


class RedisSettings(Settings, frozen=True, kw_only=True):
    address: Annotated[
        tuple[str, ...] | None,
        Key("host:port; for a cluster or Sentinel, a list.", M, A, E, aliases=("addresses",)),
    ] = None
    host: Annotated[tuple[str, ...], Key("Instead of address.", M, E, A, aliases=("hosts",))] = ()
    port: Annotated[tuple[Port, ...], Key("One for each host.", M, E, A, aliases=("ports",))] = ()
    username: Annotated[str, Key("The ACL user.", M, E, A)] = ""
    password: Annotated[str, Key("The password.", M, E, A, secret=True)] = ""
    database_index: Annotated[Whole, Key("The database; a cluster has only 0.")] = 0
    sentinel_master: Annotated[str, Key("Sentinel's name for the master.", M, A, E)] = ""
    sentinel_username: Annotated[str, Key("The ACL user of Sentinel.", M, A, E)] = ""
    sentinel_password: Annotated[str, Key("The password of Sentinel.", M, A, E, secret=True)] = ""
    enable_tls: Annotated[bool, Key("Connect with TLS.", name="enableTLS")] = False
    tls_mode: Annotated[
        Literal["enable", "disable"], Key("Another way to ask for TLS.", A, name="tls")
    ] = "disable"
    tls: _RedisTls

    @property
    def topology(self) -> Topology:
        return "single"

    @property
    def follows_redirects(self) -> bool:
        return self.topology == "cluster"

    def problems(self) -> Iterator[Problem]:
        if self.address:
            yield from self._refusal("address", "use host:port, with no scheme and no password")
        elif not self.host:
            yield Problem("address|host", "is required; give host:port, or host and port")
        elif len(self.host) != len(self.port):
            yield Problem("port|address", "give one port for each host")
        else:
            yield from self._refusal("host", "use a name or an IP address, with no scheme or port")
        if self.topology == "sentinel" and not self.sentinel_master:
            yield Problem("sentinelMaster", "is required; give Sentinel's name for the master")

    def unused(self, given: Set[str]) -> Iterator[str]:
        # A list of nothing but commas is given, and yet leaves the choice to host.
        if "address" in given and self.address != ():
            yield from ("host", "port")
        if "password" not in given:
            yield "username"
        if self.topology == "cluster":
            yield "databaseIndex"
        if self.topology != "sentinel":
            yield from ("sentinelMaster", "sentinelUsername", "sentinelPassword")
        elif "sentinelPassword" not in given:
            yield "sentinelUsername"
        if self.tls_mode == "enable":
            yield "enableTLS"
        elif self.enable_tls:
            yield "tls"
        else:
            yield from TLS_KEYS

    def hosts(self) -> list[str]:
        hosts = [parts.split_address(text)[0] for text in self.address or ()] or self.host
        return [parts.host_name(host) for host in hosts[: self._most_seeds]]

    def seeds(self) -> list[Address]:
        """The servers to ask first."""
        return self._addresses()[: self._most_seeds]

    @property
    def _most_seeds(self) -> int | None:
        return 1 if self.topology == "single" else None

    def _addresses(self) -> list[Address]:
        given = list(map(parts.parse_address, self.address or ()))
        return given or list(map(parts.address, self.host, map(str, self.port)))

    def _refusal(self, key: str, fix: str) -> Iterator[Problem]:
        try:
            self._addresses()
        except DsnError:
            yield Problem(key, fix)


SettingsT = TypeVar("SettingsT", bound=RedisSettings)


class RedisTrigger(Trigger[SettingsT]):
    _connection: Connection | None = None
    _expires_at = float("inf")
    _watched: tuple[bytes, ...] = ()

    @property
    @abstractmethod
    def key(self) -> str: ...

    @property
    def endpoint(self) -> str:
        return self._connection.endpoint if self._connection else str(self.settings.seeds()[0])

    @property
    def deadline_s(self) -> float:
        """Each connection has its own time limit; this leaves time to try every address."""
        tries = len(self.settings.address or self.settings.host) + 2
        return tries * self.context.policy.timeout_s

    @property
    def min_interval_s(self) -> float:
        tracker = self.context.signal and self._connection and self._connection.tracker
        return tracker.gap_s if tracker else 10 * SHORTEST_GAP_S

    @property
    def signals(self) -> bool:
        connection = self._connection if self.context.signal else None
        return bool(connection and connection.tracker and not connection.failure)

    @property
    def written_by_takes(self) -> Set[bytes]:
        """Watched keys, of which every take writes one."""
        return set(self._watched)

    @property
    def unwritten(self) -> str | None:
        """Text that stays the same for as long as the keys are known not to be written to."""
        tracker = self._connection and self._connection.tracker
        if not tracker or (self.settings.topology == "sentinel" and not self.context.spares):
            return None
        each = [tracker.checkpoint(key) or "" for key in sorted(self.written_by_takes)]
        return " ".join(each) if all(each) else None

    @property
    def wakeup(self) -> str:
        return "client tracking" if self.signals else f"polling only: {self._why_no_signals()}"

    @property
    def server(self) -> Server:
        """The server that had the key when last asked."""
        assert self._connection
        where = self._connection.endpoint
        return next(s for _, _, s in self._servers if s.endpoint == where)

    async def start(self) -> None:
        self._servers: tuple[tuple[Address, bool, Server], ...] = ()
        self._failures = WakeupWarnings(self.context)
        self._watched = (self.key.encode(),)

    async def aclose(self) -> None:
        self._use(None)

    def wake(self) -> None:
        if self.context.signal:
            self.context.signal()

    def changed(self, key: bytes) -> None:
        self.wake()

    def reread(self) -> None:
        """The read that follows a signal is enough to have the key tracked again."""

    async def connect(self) -> Connection:
        connection = self._connection
        if connection is None or connection.failure or monotonic() > self._expires_at:
            connection = await self._locate()
            # Only now, since a server that stays away is the read's own failure.
            self._note_no_signals()
            self._use(connection)
        return connection

    async def ask(
        self, command_: bytes, seen: Callable[[Any], None] | None = None, *, elsewhere: bool = False
    ) -> Any:
        """The reply of the server that has the key; it may be a Refusal.

        Set `elsewhere` if the command names a key that a cluster may keep on another node.
        """
        connection = await self.connect()
        for _ in range(_MOST_REDIRECTS):
            on_reply = seen if elsewhere else partial(self._on_reply, connection, seen)
            reply = await connection.ask(command_, on_reply)
            redirected = isinstance(reply, Refusal) and reply.code in ("MOVED", "ASK")
            if not redirected or not self.settings.follows_redirects:
                return reply
            connection = await (await self._server(_redirect(connection, reply))).connection()
            if reply.code == "ASK":
                connection.send(command("ASKING"))
            elif not elsewhere:
                self._use(connection)
        raise TriggerError("the cluster keeps redirecting")

    def refused(self, name: str, reply: Any) -> TriggerError:
        assert self._connection
        return refused(self._connection, name, reply)

    def _on_reply(self, over: Connection, seen: Callable[[Any], None] | None, reply: Any) -> None:
        if over.tracker:
            over.tracker.note_reply(self.key.encode(), reply)
        if seen:
            seen(reply)

    def _use(self, connection: Connection | None, keys: tuple[bytes, ...] | None = None) -> None:
        """`keys` are those to watch from now on."""
        keys = self._watched if keys is None else keys
        # In this order, so that a key that stays on its connection keeps its checkpoint.
        if connection and connection.tracker:
            for key in keys:
                connection.tracker.add(key, self)
        if self._connection and self._connection.tracker:
            for key in self._watched:
                self._connection.tracker.remove(key, self)
        self._connection, self._watched = connection, keys
        self._note_no_signals()

    def _note_no_signals(self) -> None:
        if self.context.signal and self._connection and not self.signals:
            self._failures.note(self._why_no_signals())

    def _why_no_signals(self) -> str:
        if self._connection is None:
            return "not connected"
        return self._connection.untracked or f"CLIENT TRACKING failed: {self._connection.failure}"

    async def _locate(self) -> Connection:
        """Any node of a cluster will do, since it redirects to the right one."""
        sentinel = self.settings.topology == "sentinel"
        servers = [await self._server(seed, sentinel=sentinel) for seed in self.settings.seeds()]
        failures: list[Exception] = []
        for server in sorted(servers, key=lambda server: server.failed_at):
            try:
                connection = await server.connection()
                if not sentinel:
                    return connection
                master = await self._master(connection)
            except (TriggerError, NetError) as error:
                failures.append(error)
                continue
            trusted_s = _ASK_SENTINEL_WITH_SPARES_S if self.context.spares else _ASK_SENTINEL_S
            self._expires_at = monotonic() + trusted_s
            return await (await self._server(master)).connection()
        setup = all(isinstance(error, TriggerError) and error.setup for error in failures)
        raise TriggerError("; ".join(map(str, failures)), setup=setup)

    async def _master(self, sentinel: Connection) -> Address:
        name = self.settings.sentinel_master
        match reply := await sentinel.ask(command("SENTINEL", "get-master-addr-by-name", name)):
            case None:
                cause = "Sentinel knows no such master; check sentinelMaster"
                raise TriggerError(f"{sentinel.endpoint}: {cause}", setup=True)
            case [bytes(host), bytes(port)]:
                return _announced(sentinel, *(x.decode(errors="replace") for x in (host, port)))
        raise refused(sentinel, "SENTINEL", reply)

    async def _server(self, address: Address, *, sentinel: bool = False) -> Server:
        for known, is_sentinel, server in self._servers:
            if (known, is_sentinel) == (address, sentinel):
                return server
        await self.context.credentials.allow_host(address[0])
        settings, policy = self.settings, self.context.policy
        tls = settings.tls if settings.enable_tls or settings.tls_mode == "enable" else None
        if sentinel:
            login = ConnectionOptions(settings.sentinel_username, settings.sentinel_password, tls)
        else:
            database = 0 if settings.topology == "cluster" else settings.database_index
            tracking = self.context.signal is not None or self.context.spares > 0
            login = ConnectionOptions(settings.username, settings.password, tls, database, tracking)

        server = await shared_state(
            self.context, (address, login), lambda: Server(address, login, policy), Server.aclose
        )
        self._servers += ((address, sentinel, server),)
        return server


def _redirect(connection: Connection, reply: Refusal) -> Address:
    host, _, port = reply.rpartition(" ")[2].rpartition(":")
    return _announced(connection, host or connection.endpoint.rpartition(":")[0], port)


def _announced(by: Connection, host: str, port: str) -> Address:
    try:
        return parts.address(host, port)
    except DsnError:
        cause = "the server announced an address that is not valid"
        raise TriggerError(f"{by.endpoint}: {cause}") from None
