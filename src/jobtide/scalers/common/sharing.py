"""Spares a rate-limited API: one read for all who ask the same, and one pause for an account."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, Generic, TypeVar

from jobtide.net import NetError, Reply
from jobtide.runtime.clock import monotonic
from jobtide.runtime.retry import Retry
from jobtide.triggers import Context, TriggerError
from jobtide.triggers.errors import detached

T = TypeVar("T")

# No limit's window is longer, so a longer wait is a wrong clock or a wrong header.
_LONGEST_PAUSE_S = 3600.0


class SharedRead(Generic[T]):
    """The latest answer to one question. Get it from `shared_read`."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._asked_at = -math.inf
        self._answered_at = -math.inf
        self._answer: T | NetError | TriggerError

    @property
    def age_s(self) -> float:
        """Of the latest answer; add it to a Reading's `stale_s`."""
        return monotonic() - self._asked_at

    async def get(self, fetch: Callable[[], Awaitable[T]], *, max_age_s: float) -> T:
        """Calls `fetch` unless an answer, or a refusal, is that recent or came while waiting."""
        called_at = monotonic()
        async with self._lock:
            if self._answered_at < called_at - max_age_s:
                asked_at = monotonic()
                try:
                    self._answer = await fetch()
                except (NetError, TriggerError) as error:
                    self._answer = detached(error)
                self._asked_at, self._answered_at = asked_at, monotonic()
            if isinstance(self._answer, NetError | TriggerError):
                raise self._answer.with_traceback(None)
            return self._answer


async def shared_state(
    context: Context,
    key: Hashable,
    new: Callable[[], T],
    close: Callable[[T], Awaitable[object]] | None = None,
) -> T:
    """`Context.shared` for an object that is made with no I/O, and outlives a failed read."""

    async def open() -> T:
        return new()

    return await context.shared(key, open, close, keep_on_failure=True)


async def shared_read(context: Context, question: Hashable) -> SharedRead[Any]:
    """Ask once, in `start`, after `context.allow`. The question must hold the credentials."""
    return await shared_state(context, (SharedRead, context.spec.type, question), SharedRead)


class Throttled(TriggerError):
    """The server has asked for a pause."""


class Quota:
    """Sends nothing while the server wants a pause, and asks each question once for everyone."""

    def __init__(self, context: Context, reads: SharedRead[Any], retry: Retry) -> None:
        self._context = context
        self._reads = reads
        self._retry = retry
        self._last: tuple[Any, float] = (None, -math.inf)

    @classmethod
    async def join(cls, context: Context, account: Hashable, question: Hashable) -> Quota:
        """`account` holds the host and the credentials. Call `context.allow` first."""
        retry = await shared_state(context, (Quota, account), Retry)
        return cls(context, await shared_read(context, (account, question)), retry)

    async def ask(
        self, fetch: Callable[[], Awaitable[T]], *, every_s: float, repeat_s: float = 0
    ) -> tuple[T, float]:
        """The answer and its age. During a pause, the last one serves until `repeat_s` old."""
        try:
            # A little less, or a reader that comes on the dot would get the old answer.
            answer = await self._reads.get(fetch, max_age_s=0.8 * every_s)
            self._last = (answer, monotonic() - self._reads.age_s)
        except Throttled:
            if monotonic() - self._last[1] >= repeat_s:
                raise
        return self._last[0], monotonic() - self._last[1]

    async def request(self, method: str, url: str, **options: Any) -> Reply:
        """`send` for one plain request. `options` are those of `HttpClient.request`."""
        http = self._context.http
        return await self.send(lambda: http.request(method, url, check=False, **options))

    async def send(self, request: Callable[[], Awaitable[Reply]]) -> Reply:
        """Heeds Retry-After on any reply. Of the statuses, only 429 is checked."""
        self.check()
        reply = await request()
        self.pause(number_in(reply, "Retry-After") or 0)
        if reply.status == 429:
            raise self.throttled(10)
        return reply

    def check(self) -> None:
        """Raises during a pause. For a request that does not go through `send`."""
        if not self._retry.due:
            raise self.throttled()

    def pause(self, seconds: float) -> None:
        self._retry.postpone(min(seconds, _LONGEST_PAUSE_S))

    def throttled(self, default_s: float = 0) -> Throttled:
        """The error to raise. Pauses for `default_s` unless the server has named a time."""
        if self._retry.due:
            self.pause(default_s)
        end = time.gmtime(time.time() + self._retry.at - monotonic())
        return Throttled(f"the rate limit is reached; waiting until {time.strftime('%T', end)} UTC")


def number_in(reply: Reply, header: str) -> int | None:
    text = reply.headers.get(header, "")
    return int(text) if text.isdecimal() and len(text) < 20 else None
