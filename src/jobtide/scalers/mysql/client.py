"""aiomysql, held to one statement at a time and to TLS where that was asked for."""

from __future__ import annotations

import asyncio
import functools
import socket
import ssl
from collections.abc import Sequence

import aiomysql
import pymysql
from aiomysql.connection import _open_connection
from pymysql.constants import CLIENT, CR, ER

from jobtide.api.policy import Policy
from jobtide.scalers.common.concurrency import first_to_answer
from jobtide.scalers.common.queries import NOT_READ_ONLY, TOO_SLOW, number_in
from jobtide.scalers.common.wire import dial
from jobtide.scalers.mysql.dsn import MySqlDsn
from jobtide.triggers import Context, TriggerError

_NAMES = {code: name for name, code in vars(ER).items() if isinstance(code, int)}
_MILLISECONDS_IN = {"max_execution_time": 1, "max_statement_time": 1000}  # MySQL's, and MariaDB's.
_READ_ONLY = "SET SESSION TRANSACTION READ ONLY"
_READ_ONLY_TRANSACTION = 1792
_TIMED_OUT = (3024, 1969)  # MySQL's code, and MariaDB's.
_SETUP = (
    *(ER.ACCESS_DENIED_ERROR, ER.DBACCESS_DENIED_ERROR, ER.TABLEACCESS_DENIED_ERROR),
    *(ER.BAD_DB_ERROR, ER.BAD_FIELD_ERROR, ER.NO_SUCH_TABLE, ER.PARSE_ERROR),
)


class Session:
    def __init__(self, connection: aiomysql.Connection, time_limit: str | None) -> None:
        self._connection, self._time_limit = connection, time_limit

    @property
    def lost(self) -> bool:
        return bool(self._connection.closed or self._connection._reader.at_eof())

    async def numbers(self, queries: Sequence[str], limit_s: float) -> list[float]:
        cursor = await self._connection.cursor()
        if name := self._time_limit:
            limit = max(round(limit_s * 1000), 1) / _MILLISECONDS_IN[name]
            await cursor.execute(f"SET SESSION {name} = {limit:g}")
        await cursor.execute("START TRANSACTION READ ONLY")
        numbers = []
        for query in queries:
            await cursor.execute(query)
            numbers.append(number_in(await cursor.fetchone()))
        await self._connection.rollback()
        return numbers

    async def aclose(self) -> None:
        try:
            await self._connection.ensure_closed()
        finally:
            self._connection.close()


async def connect(dsn: MySqlDsn, tls: ssl.SSLContext | None, context: Context) -> Session:
    addresses, policy = await context.addresses(*dsn.address), context.policy
    attempt = functools.partial(_connect, dsn, tls, policy)
    return await first_to_answer(addresses, attempt, Session.aclose, policy.timeout_s, explain)


async def _connect(dsn: MySqlDsn, tls: ssl.SSLContext | None, policy: Policy, ip: str) -> Session:
    connection = aiomysql.Connection(
        host=dsn.address.host,
        user=dsn.user,
        # The driver sends it as Latin-1, and servers hash UTF-8.
        password=dsn.password.encode().decode("latin-1"),
        db=dsn.database,
        charset="utf8mb4",
        ssl=tls,
        program_name="jobtide",
    )
    connection.client_flag &= ~CLIENT.MULTI_STATEMENTS
    try:
        async with asyncio.timeout(policy.timeout_s):
            await _sign_in(
                connection, dsn, await dial(ip, dsn.address.port, policy.max_reply_bytes)
            )
            cursor = await connection.cursor()
            time_limit = await _time_limit(cursor)
            await _set_up(cursor, dsn)
    except BaseException:
        connection.close()
        raise
    return Session(connection, time_limit)


async def _time_limit(cursor: aiomysql.Cursor) -> str | None:
    """The server's variable for it. The version tells nothing, since a proxy announces its own."""
    await cursor.execute("SHOW VARIABLES LIKE 'max%time'")
    known = {row[0] for row in await cursor.fetchall()}
    return next((name for name in _MILLISECONDS_IN if name in known), None)


async def _set_up(cursor: aiomysql.Cursor, dsn: MySqlDsn) -> None:
    # DDL ends the open transaction first, so that one's being read-only is not enough.
    await cursor.execute(_READ_ONLY)
    if dsn.variables:
        try:
            # One statement, so that all values are worked out before any can allow writing.
            await cursor.execute("SET " + ", ".join(map(" = ".join, dsn.variables)))
        except pymysql.MySQLError as error:
            if told := explain(error):
                words = f"has a variable that the server refuses; check its name and value: {told}"
                raise TriggerError(words, key="connectionString") from None
            raise
        await cursor.execute(_READ_ONLY)
    await cursor.execute("SET SESSION sql_select_limit = 1")


async def _sign_in(connection: aiomysql.Connection, dsn: MySqlDsn, wire: socket.socket) -> None:
    """The driver's own steps. It would dial by name, and go on without TLS if none is offered."""
    connection._reader, connection._writer = await _open_connection(sock=wire)
    connection._next_seq_id = 0
    await connection._get_server_information()
    if dsn.tls != "false" and not connection.server_capabilities & CLIENT.SSL:
        if not dsn.tls_optional:
            raise TriggerError("the server does not offer TLS, which tls asks for")
        connection.client_flag &= ~CLIENT.SSL
    await connection._request_authentication()


def explain(error: Exception) -> TriggerError | None:
    code = error.args[0] if isinstance(error, pymysql.MySQLError) and error.args else None
    if code == _READ_ONLY_TRANSACTION:
        return TriggerError(NOT_READ_ONLY, key="query")
    if code in _TIMED_OUT:
        return TriggerError(TOO_SLOW)
    if not isinstance(code, int) or code == CR.CR_SERVER_LOST:
        return None
    # The name of the code, since the server's message quotes data.
    words = _NAMES.get(code, "refused").removesuffix("_ERROR").replace("_", " ").lower()
    return TriggerError(f"{words} (MySQL error {code})", setup=code in _SETUP)
