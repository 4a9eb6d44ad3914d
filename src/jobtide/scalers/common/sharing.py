"""Spares a rate-limited API: one read for all who ask the same thing."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, Generic, TypeVar

from jobtide.net import NetError
from jobtide.runtime.clock import monotonic
from jobtide.triggers.context import Context
from jobtide.triggers.errors import TriggerError, detached

T = TypeVar("T")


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
