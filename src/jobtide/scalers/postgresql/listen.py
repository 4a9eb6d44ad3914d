"""PostgreSQL's LISTEN, on a connection that has been shown to hear."""

from __future__ import annotations

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable

import asyncpg

from jobtide.runtime.clock import monotonic
from jobtide.scalers.postgresql import client as postgresql
from jobtide.scalers.postgresql.client import Session
from jobtide.triggers import TriggerError
from jobtide.triggers.pool import close_quietly

Connect = Callable[[], Awaitable[Session]]
Notify = Callable[[str], Awaitable[None]]

_DEAF = (
    "a test NOTIFY was not heard, as behind a pooler in transaction mode;"
    " use session mode, or connect to the server itself"
)
# Each test takes the whole time limit where it fails, and the triggers take turns.
_TEST_AGAIN_S = 60.0
# A connection that a failover or a firewall has cut stays open, and hears nothing.
_HEARTBEAT_S = 30.0


class Listener:
    """One connection that hears the channels of all who sign in alike."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._session: Session | None = None
        self._lock = asyncio.Lock()
        self._deaf_until = self._asked_at = 0.0

    async def listen(
        self, channel: str, wanted: Callable[[str], bool], connect: Connect, notify: Notify
    ) -> AsyncGenerator[bool]:
        """For `Wakeups`. `notify` must send on another connection."""
        woken = asyncio.Event()

        def wake(*_: object) -> None:
            woken.set()

        def hear(_connection: object, _sender: int, _channel: str, payload: str) -> None:
            if not woken.is_set() and wanted(payload):
                woken.set()

        async with self._lock:
            if self._session is None or self._session.lost:
                self._session = await self._open(connect, notify)
            session, connection = self._session, self._session.connection
            await self._ask(session, connection.add_listener(channel, hear))
            connection.add_termination_listener(wake)
        try:
            woken.set()
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_HEARTBEAT_S):
                        await woken.wait()
                await self._check(session)
                if woken.is_set():
                    woken.clear()
                    yield True
        finally:
            connection.remove_termination_listener(wake)
            await close_quietly(lambda: self._leave(session, channel, hear))

    async def aclose(self) -> None:
        if self._session:
            await self._session.aclose()

    async def _open(self, connect: Connect, notify: Notify) -> Session:
        if monotonic() < self._deaf_until:
            raise TriggerError(_DEAF)
        session = await connect()
        try:
            if not await self._hears(session, notify):
                self._deaf_until = monotonic() + _TEST_AGAIN_S
                raise TriggerError(_DEAF)
        except BaseException:
            await session.aclose()
            raise
        return session

    async def _hears(self, session: Session, notify: Notify) -> bool:
        """On a channel of its own, since behind a pooler a LISTEN stays with other clients."""
        channel, heard = f"jobtide_{uuid.uuid4().hex}", asyncio.Event()

        def hear(*_: object) -> None:
            heard.set()

        await self._ask(session, session.connection.add_listener(channel, hear))
        await notify(channel)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._timeout_s):
                await heard.wait()
        # The next statement would lend it the pooler's connection, on which the NOTIFY may wait.
        in_time = heard.is_set()
        await self._ask(session, session.connection.remove_listener(channel, hear))
        return in_time

    async def _check(self, session: Session) -> None:
        if session.lost:
            raise ConnectionError
        if monotonic() - self._asked_at >= _HEARTBEAT_S:
            self._asked_at = monotonic()
            async with self._lock:
                await self._ask(session, session.connection.execute("SELECT 1"))

    async def _leave(self, session: Session, channel: str, hear: Callable[..., None]) -> None:
        async with self._lock:
            if not session.lost:
                await self._ask(session, session.connection.remove_listener(channel, hear))

    async def _ask(self, session: Session, statement: Awaitable[object]) -> None:
        try:
            async with asyncio.timeout(self._timeout_s):
                await statement
        except BaseException:
            await session.aclose()
            raise


def explain(error: Exception) -> TriggerError | None:
    if isinstance(error, asyncpg.ReadOnlySQLTransactionError):
        return TriggerError("the server is a standby; connect to the primary")
    return postgresql.explain(error)
