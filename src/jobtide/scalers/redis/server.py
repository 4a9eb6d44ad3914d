"""One server, as seen with one set of credentials. Triggers share it, and it reconnects."""

from __future__ import annotations

import asyncio
from typing import Any

import msgspec

from jobtide.api.policy import Policy
from jobtide.net import Address, NetError, resolve
from jobtide.net.errors import cause_of
from jobtide.runtime.cache import SingleFlight
from jobtide.runtime.clock import monotonic
from jobtide.runtime.redaction import Redacted
from jobtide.scalers.common.concurrency import first_to_answer
from jobtide.scalers.common.tls import Tls
from jobtide.scalers.redis.blocked import BlockedClients
from jobtide.scalers.redis.connection import Connection
from jobtide.scalers.redis.pace import Pace
from jobtide.scalers.redis.resp import Refusal, command
from jobtide.scalers.redis.tracking import Tracker
from jobtide.triggers import TriggerError

# The replies asked for are counts and lists of consumer groups. Parsing more would stall the loop.
_MOST_BYTES = 2**20
# CLIENT LIST for about 10,000 clients. It is one string, and so quick to parse.
_MOST_BYTES_ASIDE = 5 * 2**20
# Far below the time after which load balancers drop a quiet connection without a word.
_KEEP_ASIDE_S = 30.0

_CAUSES = {
    "NOAUTH": "the server wants a password",
    "WRONGPASS": "the username or password is wrong",
    "NOPERM": "the user's ACL does not allow {name} on this key",
    "MOVED": "the server is part of a cluster; use a redis-cluster type",
    "WRONGTYPE": "the key holds another type of value",
    "LOADING": "the server is still loading its data",
    "BUSY": "the server is busy with a script",
    "CLUSTERDOWN": "the cluster is down",
    "MASTERDOWN": "this replica has lost its master",
    "DENIED": "the server is in protected mode",
}


def refused(connection: Connection, name: str, reply: Any) -> TriggerError:
    """For any reply to the command `name` that is not the one expected."""
    if not isinstance(reply, Refusal):
        return TriggerError(f"{connection.endpoint}: the reply to {name} is not as expected")
    cause = _CAUSES.get(reply.code, "the server refused {name}").format(name=name)
    setup = reply.code in ("NOAUTH", "WRONGPASS", "NOPERM", "MOVED")
    return TriggerError(f"{connection.endpoint}: {cause}", setup=setup)


class ConnectionOptions(Redacted, frozen=True):
    username: str
    password: str
    tls: Tls | None
    database: int = 0
    tracking: bool = False


class Server:
    def __init__(
        self, address: Address, login: ConnectionOptions, policy: Policy, limit: int = _MOST_BYTES
    ) -> None:
        self.failed_at = 0.0
        self.pace = Pace()
        self.endpoint = str(address)
        self.blocked = BlockedClients(self.ask_separately, login.database)
        self._most_bytes = limit
        self._aside: Server | None = None
        self._idle_timer: asyncio.TimerHandle | None = None
        self._address = address
        self._login = login
        self._policy = policy
        self._tls = login.tls.context(policy) if login.tls else None
        self._connection: Connection | None = None
        self._connecting = SingleFlight()

    async def connection(self) -> Connection:
        if self._connection is None or self._connection.failure:
            await self._connecting.run(self._connect)
        assert self._connection
        return self._connection

    async def ask_separately(self, command_: bytes) -> Any:
        """For what a count can do without. Raises TriggerError or NetError.

        It goes over a connection of its own, so that a reply that is too large, or a proxy that
        hangs up on the command, fails nobody's read.
        """
        if self._aside is None:
            login = msgspec.structs.replace(self._login, tracking=False)
            self._aside = Server(self._address, login, self._policy, _MOST_BYTES_ASIDE)
        connection = await self._aside.connection()
        if self._idle_timer:
            self._idle_timer.cancel()
        keep_s = _KEEP_ASIDE_S + self._policy.timeout_s
        self._idle_timer = asyncio.get_running_loop().call_later(keep_s, connection.close)
        return await connection.ask(command_)

    async def aclose(self) -> None:
        await self.blocked.aclose()
        if self._idle_timer:
            self._idle_timer.cancel()
        if self._aside:
            await self._aside.aclose()
        await self._connecting.aclose()
        if self._connection:
            self._connection.close()

    async def _connect(self) -> None:
        try:
            connection = await self._log_in()
            if self._login.tracking:
                try:
                    await _track(connection)
                except TriggerError:
                    # Some proxies hang up on a command that they do not know.
                    cause, connection = connection.failure, await self._log_in()
                    connection.untracked = f"CLIENT TRACKING failed: {cause}"
                except asyncio.CancelledError:
                    connection.close()
                    raise
        except (TriggerError, NetError):
            self.failed_at = monotonic()
            raise
        self._connection = connection

    async def _log_in(self) -> Connection:
        addresses = await resolve(*self._address, self._policy)
        try:
            return await first_to_answer(addresses, self._log_in_at, _close, self._policy.timeout_s)
        except OSError as error:
            raise TriggerError(f"{self.endpoint}: {cause_of(error)}") from None

    async def _log_in_at(self, ip: str) -> Connection:
        login, connection = self._login, await self._dial(ip)
        steps: list[tuple[str, ...]] = [("SELECT", str(login.database))] if login.database else []
        if login.password:
            steps.insert(0, ("AUTH", *filter(None, [login.username]), login.password))
        try:
            for step in steps or [("PING",)]:
                reply = await connection.ask(command(*step))
                if (
                    step == ("AUTH", login.password)
                    and isinstance(reply, Refusal)
                    and reply.code == "ERR"
                ):
                    # A server that needs no password refuses one, unless it comes with a user.
                    reply = await connection.ask(command("AUTH", "default", login.password))
                # PING only shows that the server answers; an ACL need not allow it.
                if isinstance(reply, Refusal) and step != ("PING",):
                    raise refused(connection, step[0], reply)
        except BaseException:
            connection.close()
            raise
        return connection

    async def _dial(self, ip: str) -> Connection:
        async with asyncio.timeout(self._policy.timeout_s):
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: Connection(self.endpoint, self._policy, self._most_bytes),
                ip,
                self._address.port,
                ssl=self._tls,
                server_hostname=self._address.host if self._tls else None,
            )
        return connection


async def _close(connection: Connection) -> None:
    connection.close()


async def _track(connection: Connection) -> None:
    """Only RESP 3 carries invalidations on the connection that reads."""
    hello = await connection.ask(command("HELLO", "3"))
    if isinstance(hello, Refusal):
        connection.untracked = "the server refused HELLO 3, which CLIENT TRACKING needs"
    elif await connection.ask(command("CLIENT", "TRACKING", "ON")) == b"OK":
        connection.tracker = Tracker(on_master=isinstance(hello, list) and b"master" in hello)
    else:
        connection.untracked = "the server refused CLIENT TRACKING"
