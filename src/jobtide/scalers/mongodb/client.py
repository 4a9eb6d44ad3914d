"""PyMongo, with the guard on every server that it finds through DNS or a replica set."""

from __future__ import annotations

import functools
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

import pymongo
from pymongo import AsyncMongoClient, errors, pool_shared
from pymongo.asynchronous.pool import AsyncConnection, Pool

from jobtide.auth.credentials import AuthError
from jobtide.net import Address, NetError
from jobtide.net.errors import cause_of
from jobtide.scalers.common.concurrency import first_to_answer
from jobtide.scalers.common.dsn import DsnError
from jobtide.scalers.common.queries import TOO_SLOW
from jobtide.scalers.mongodb.dsn import MongoDsn, check_host
from jobtide.triggers import TriggerError

_REFUSALS = {
    2: "the server refuses the query",
    13: "the user may not read this collection",
    18: "authentication failed",
}
_WATCH_REFUSALS = {
    13: "the user lacks the action changeStream on this collection",
    166: "the collection is a view",
    40573: "the server is not part of a replica set",
}


_checked: ContextVar[str | None] = ContextVar("checked", default=None)
_dial = pool_shared._async_create_connection


async def _dial_checked(address: tuple[str, int | None], options: Any) -> socket.socket:
    """The driver would look the name up again, and might get an address that is denied."""
    return await _dial((_checked.get() or address[0], address[1]), options)


pool_shared._async_create_connection = _dial_checked


async def _close(connection: AsyncConnection) -> None:
    await connection.close_conn(None)


class Client:
    """`guards` are those of the triggers that share it. One must allow each connection."""

    def __init__(self, dsn: MongoDsn, tls: ssl.SSLContext | None, timeout_s: float) -> None:
        self.guards: list[Callable[[str, int], Awaitable[list[str]]]] = []
        self._failures: dict[Address, str] = {}
        client = self

        class GuardedPool(Pool):
            async def connect(self, handler: Any = None) -> AsyncConnection:
                # The driver takes certificates only as files, and resumes a TLS session by
                # changing the context, which is shared.
                self.opts._PoolOptions__ssl_context = tls  # type: ignore[attr-defined]
                self._ssl_session_cache = None
                # Whether the name is checked is the context's business.
                self.opts._PoolOptions__tls_allow_invalid_hostnames = True  # type: ignore[attr-defined]
                address = Address(self.address[0], self.address[1] or 27017)
                try:
                    ips = await client._check(address)
                    attempt = functools.partial(self._connect_to, handler, len(ips) > 1)
                    connection = await first_to_answer(
                        ips, attempt, _close, timeout_s, client.explain
                    )
                except Exception as error:
                    # In words at once, since the driver goes on to strip the error of its cause.
                    client._failures[address] = _in_words(address, error)
                    raise
                client._failures.pop(address, None)
                return connection

            async def _connect_to(self, handler: Any, racing: bool, ip: str) -> AsyncConnection:
                checked = _checked.set(ip)
                try:
                    connection = await super().connect(handler)
                finally:
                    _checked.reset(checked)
                if racing and not connection.performed_handshake:
                    # A monitor would say hello only later, when no other address is left to try.
                    try:
                        await connection.hello()
                    except BaseException:
                        await _close(connection)
                        raise
                return connection

        self.driver: AsyncMongoClient[Any] = AsyncMongoClient(
            dsn.url,
            username=dsn.user or None,
            password=dsn.password or None,
            # The pool decides. This only keeps the driver from making a context of its own.
            tls=False,
            connectTimeoutMS=timeout_s * 1000,
            serverSelectionTimeoutMS=timeout_s * 1000,
            # Each change stream keeps one busy, so any limit could starve the counts.
            maxPoolSize=0,
            maxIdleTimeMS=120_000,
            _pool_class=GuardedPool,
        )

    async def aclose(self) -> None:
        # It first says goodbye. Cancelled while waiting to, it would leave its monitors running.
        with pymongo.timeout(0.5):
            await self.driver.close()

    def explain(self, error: Exception) -> TriggerError | None:
        match error:
            case errors.ExecutionTimeout():
                return TriggerError(TOO_SLOW)
            case errors.OperationFailure(code=int(code)):
                words = _REFUSALS.get(code, "refused")
                return TriggerError(f"{words} (MongoDB error {code})", setup=code in _REFUSALS)
            case errors.ServerSelectionTimeoutError():
                return TriggerError(self._why_none())
            case errors.InvalidName():
                return TriggerError("dbName or collection is not a valid name", setup=True)
            case errors.ConfigurationError():
                return TriggerError("the login or the server's version does not suit the driver")
        return None

    def explain_watch(self, error: Exception) -> TriggerError | None:
        match error:
            case errors.OperationFailure(code=int(code)) if code in _WATCH_REFUSALS:
                return TriggerError(f"{_WATCH_REFUSALS[code]} (MongoDB error {code})")
        return self.explain(error)

    def _why_none(self) -> str:
        for host, port in self.driver.topology_description.server_descriptions():
            if failure := self._failures.get(Address(host, port or 27017)):
                return failure
        return "no server that fits replicaSet and readPreference answered in time"

    async def _check(self, address: Address) -> list[str]:
        check_host(address.host)
        # While it closes there is no guard, and any error but its own would cut the closing short.
        refusal: Exception = errors.ConnectionFailure("no trigger uses this connection")
        for guard in list(self.guards):
            try:
                return await guard(*address)
            except AuthError as error:
                refusal = error
        raise refusal


async def connect(dsn: MongoDsn, tls: ssl.SSLContext | None, timeout_s: float) -> Client:
    """Connects before it is shared: each concurrent first use would start its own monitors."""
    try:
        client = Client(dsn, tls, timeout_s)
    except (errors.ConfigurationError, ValueError):
        message = "has options with wrong values, or that contradict each other"
        raise TriggerError(message, key="connectionString") from None
    try:
        await client.driver.aconnect()
    except errors.ConfigurationError:
        raise TriggerError("the look-up of its SRV and TXT records failed") from None
    return client


def _in_words(address: Address, error: Exception) -> str:
    if isinstance(error, NetError):
        return str(error)
    return f"{address}: {error if isinstance(error, AuthError | DsnError) else cause_of(error)}"
