"""PostgreSQL's LISTEN, on a connection that has been shown to hear."""

from __future__ import annotations

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import NamedTuple

import asyncpg

from jobtide.runtime.clock import monotonic
from jobtide.scalers.postgresql.client import Session
from jobtide.triggers import TriggerError
from jobtide.triggers.pool import close_quietly

Connect = Callable[[], Awaitable[Session]]
Notify = Callable[[str], Awaitable[None]]

_DEAF = (
    "a test NOTIFY was not heard, as behind a pooler in transaction mode;"
    " use session mode, or connect to the server itself"
)
_STANDBY = "the server is a standby; connect to the primary"
# Each test takes a connection, or the whole time limit where it fails, and the triggers take turns.
_TEST_AGAIN_S = 60.0
# A connection that a failover or a firewall has cut stays open, and hears nothing.
_HEARTBEAT_S = 30.0


class Channel(NamedTuple):
    name: str
    topic_in: Callable[[str], str] | None
    """Finds in a payload whom it is for. Without it, each NOTIFY is for all."""


class _Audience:
    """The triggers of one channel. A payload is read once, however many they are."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._events: dict[str, set[asyncio.Event]] = {}

    @property
    def is_empty(self) -> bool:
        return not self._events

    def add(self, topic: str, woken: asyncio.Event) -> None:
        self._events.setdefault(topic, set()).add(woken)

    def remove(self, topic: str, woken: asyncio.Event) -> None:
        self._events[topic].remove(woken)
        if not self._events[topic]:
            del self._events[topic]

    def hear(self, _connection: object, _sender: int, _channel: str, payload: str) -> None:
        topic_in = self.channel.topic_in
        for topic in (topic_in(payload),) if topic_in else self._events:
            for woken in self._events.get(topic, ()):
                woken.set()


class Listener:
    """One connection that hears the channels of all who sign in alike."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._session: Session | None = None
        self._lock = asyncio.Lock()
        self._audiences: dict[Channel, _Audience] = {}
        self._refusal = ""
        self._refused_until = self._asked_at = 0.0

    async def listen(
        self, channel: Channel, topic: str, connect: Connect, notify: Notify
    ) -> AsyncGenerator[bool]:
        """For `Wakeups`. `notify` must send on another connection."""
        woken = asyncio.Event()

        def wake(*_: object) -> None:
            woken.set()

        async with self._lock:
            if self._session is None or self._session.lost:
                self._session, self._audiences = await self._open(connect, notify), {}
            session, connection = self._session, self._session.connection
            audience = self._audiences.setdefault(channel, _Audience(channel))
            await self._ask(session, connection.add_listener(channel.name, audience.hear))
            audience.add(topic, woken)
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
            audience.remove(topic, woken)
            await close_quietly(lambda: self._leave(session, audience))

    async def aclose(self) -> None:
        if self._session:
            await self._session.aclose()

    async def _open(self, connect: Connect, notify: Notify) -> Session:
        if monotonic() < self._refused_until:
            raise TriggerError(self._refusal)
        session = await connect()
        try:
            try:
                self._refusal = "" if await self._hears(session, notify) else _DEAF
            except asyncpg.ReadOnlySQLTransactionError:
                self._refusal = _STANDBY
            if self._refusal:
                self._refused_until = monotonic() + _TEST_AGAIN_S
                raise TriggerError(self._refusal)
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

    async def _leave(self, session: Session, audience: _Audience) -> None:
        channel, connection = audience.channel, session.connection
        async with self._lock:
            if audience.is_empty and self._audiences.get(channel) is audience and not session.lost:
                del self._audiences[channel]
                await self._ask(session, connection.remove_listener(channel.name, audience.hear))

    async def _ask(self, session: Session, statement: Awaitable[object]) -> None:
        try:
            async with asyncio.timeout(self._timeout_s):
                await statement
        except BaseException:
            await session.aclose()
            raise
