"""Asks for what is good to know beside the count, such as who holds work."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from jobtide.auth.credentials import AuthError
from jobtide.net import NetError
from jobtide.runtime.retry import Retry
from jobtide.triggers import Context, TriggerError
from jobtide.triggers.holders import ASK_AGAIN_S, named

T = TypeVar("T")

_TIMEOUT_S = 2.0


class SideQuestion:
    """Its answer is not worth a failed read, nor much of a delay to the counts."""

    def __init__(self) -> None:
        self._retry = Retry()

    async def ask(self, question: Callable[[], Awaitable[T]], left_s: float) -> T | None:
        """Takes at most half of `left_s`. Gives None after a failure, and for a while after it."""
        if not self._retry.due:
            return None
        try:
            async with asyncio.timeout(min(left_s / 2, _TIMEOUT_S)):
                return await question()
        except (NetError, TriggerError, AuthError, TimeoutError):
            self._retry.postpone(ASK_AGAIN_S)
            return None


class Holders:
    """Leave half of the policy's timeout for them in the trigger's deadline."""

    def __init__(self, context: Context) -> None:
        self._left_s = context.policy.timeout_s
        self._question = SideQuestion()

    async def of(
        self, held: float, ask: Callable[[], Awaitable[Iterable[str | None]]]
    ) -> frozenset[str] | None:
        """`ask` gives one name for each holder, and is called only while work is held."""
        names = await self._question.ask(ask, self._left_s) if held else ()
        return None if names is None else named(names)
