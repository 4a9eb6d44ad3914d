"""asyncpg, with every argument given so that it reads no PG* variable and no file."""

from __future__ import annotations

import asyncio
import functools
import itertools
import re
import ssl
from collections.abc import Sequence
from typing import Any

import asyncpg

from jobtide.api.policy import Policy
from jobtide.net import Address, NetError
from jobtide.net.errors import cause_of
from jobtide.scalers.common.concurrency import first_to_answer
from jobtide.scalers.common.queries import NOT_READ_ONLY, TOO_SLOW, number_in
from jobtide.scalers.common.wire import dial
from jobtide.scalers.postgresql.dsn import PostgresDsn
from jobtide.triggers import Context, TriggerError

_BAD_PARAMETER = ("42704", "42602", "22023", "55P02")


class _DialingLoop:
    """The event loop as asyncpg sees it, which is its only seam for making connections."""

    def __init__(self, ip: str, policy: Policy) -> None:
        self._loop = asyncio.get_running_loop()
        self._ip, self._policy, self._dialled = ip, policy, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loop, name)

    async def create_connection(self, factory: Any, host: str, port: int) -> Any:
        if self._dialled:
            # A request to cancel a query. The server's own time limit ends that query.
            raise ConnectionAbortedError
        self._dialled = True
        wire = await dial(self._ip, port, self._policy.max_reply_bytes)
        return await self._loop.create_connection(factory, sock=wire)


class Session:
    def __init__(self, connection: asyncpg.Connection) -> None:
        self.connection = connection

    @property
    def lost(self) -> bool:
        return bool(self.connection.is_closed())

    async def numbers(self, queries: Sequence[str], limit_s: float) -> list[float]:
        await self._begin(limit_s)
        # As a prepared statement, of which the server takes only one. Each result is checked at
        # once, or a first query of COMMIT would let the second run outside the transaction.
        numbers = [number_in(await self.connection.fetchrow(query)) for query in queries]
        await self.connection.execute("ROLLBACK")
        return numbers

    async def row(
        self, query: str, *arguments: object, limit_s: float, settings: Sequence[str] = ()
    ) -> dict[str, Any]:
        """The one row of a query of our own. Each of `settings` is SQL, as `jit = off` is."""
        await self._begin(limit_s, *settings)
        row = await self.connection.fetchrow(query, *arguments)
        await self.connection.execute("ROLLBACK")
        return dict(row)

    async def _begin(self, limit_s: float, *settings: str) -> None:
        # Nothing is set for the session, which behind PgBouncer belongs to others too.
        limit = f"statement_timeout = {max(round(limit_s * 1000), 1)}"
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        await self.connection.execute("; SET LOCAL ".join((begin, limit, *settings)))

    async def notify(self, channel: str) -> None:
        """`channel` must be a plain identifier."""
        await self.connection.execute(f"NOTIFY {channel}")

    async def aclose(self) -> None:
        self.connection.terminate()


async def connect(dsn: PostgresDsn, tls: ssl.SSLContext | None, context: Context) -> Session:
    """To the first host that will do."""
    failure: Exception = ConnectionError()
    roles = ("standby", "any") if dsn.role == "prefer-standby" else (dsn.role,)
    policy = context.policy
    for role, address in itertools.product(roles, dsn.addresses):
        attempt = functools.partial(_negotiate, dsn, address, role, tls, policy)
        try:
            async with asyncio.timeout(policy.timeout_s):
                ips = await context.addresses(*address)
                return await first_to_answer(
                    ips, attempt, Session.aclose, policy.timeout_s, explain
                )
        except (
            OSError,
            NetError,
            asyncpg.CannotConnectNowError,
            asyncpg.TargetServerAttributeNotMatched,
        ) as error:
            failure = error
        except asyncpg.PostgresError as error:
            # The last is PgBouncer's, which has one code for all its refusals.
            if error.sqlstate in _BAD_PARAMETER or "unsupported startup parameter" in str(error):
                words = f"has a parameter that the server refuses (SQLSTATE {error.sqlstate})"
                raise TriggerError(f"{words}; check its name and value", key="connection") from None
            raise
    raise failure


async def _negotiate(
    dsn: PostgresDsn,
    address: Address,
    role: str,
    tls: ssl.SSLContext | None,
    policy: Policy,
    ip: str,
) -> Session:
    async def attempt(transport: ssl.SSLContext | None) -> Session:
        connection = await asyncpg.connect(
            host=address.host,
            port=address.port,
            user=dsn.user,
            password=dsn.password,
            database=dsn.database,
            ssl=transport or False,
            direct_tls=False,
            target_session_attrs=role,
            server_settings={"application_name": "jobtide"} | dict(dsn.server_settings),
            # Windows' library: a server that asks for Kerberos gets none of the operator's tickets.
            gsslib="sspi",
            statement_cache_size=0,
            loop=_DialingLoop(ip, policy),
        )
        return Session(connection)

    if dsn.ssl_mode not in ("allow", "prefer"):
        return await attempt(tls)
    first, second = (tls, None) if dsn.ssl_mode == "prefer" else (None, tls)
    try:
        return await attempt(first)
    except (ConnectionRefusedError, asyncpg.InvalidPasswordError):
        raise
    except (OSError, asyncpg.InvalidAuthorizationSpecificationError):
        pass
    return await attempt(second)


def explain(error: Exception) -> TriggerError | None:
    match error:
        case asyncpg.ReadOnlySQLTransactionError():
            return TriggerError(NOT_READ_ONLY, key="query")
        case asyncpg.QueryCanceledError():
            return TriggerError(TOO_SLOW)
        case asyncpg.TargetServerAttributeNotMatched():
            return TriggerError("no host has the role that target_session_attrs asks for")
        case asyncpg.ConnectionDoesNotExistError():
            return TriggerError(cause_of(error.__cause__ or ConnectionError()))
        case asyncpg.PostgresError() if code := getattr(type(error), "sqlstate", None):
            # The name of the code, since the server's message quotes data.
            name = type(error).__name__.removeprefix("Postgres")
            words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
            return TriggerError(f"{words} (SQLSTATE {code})", setup=code[:2] in ("28", "3D", "42"))
        case ConnectionError() if "rejected SSL upgrade" in str(error):
            return TriggerError("the server does not offer TLS, which sslmode asks for")
    return None
