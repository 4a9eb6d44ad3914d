"""Asks who holds work, where that takes a request of its own."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from jobtide.auth.credentials import AuthError
from jobtide.net import NetError
from jobtide.runtime.clock import monotonic
from jobtide.triggers import Context, TriggerError
from jobtide.triggers.holders import ASK_AGAIN_S, named

_TIMEOUT_S = 2.0


class Holders:
    """The names are not worth a failed read, nor much of a delay to the counts.

    Leave half of the policy's timeout for them in the trigger's deadline.
    """

    def __init__(self, context: Context) -> None:
        self._timeout_s = min(context.policy.timeout_s / 2, _TIMEOUT_S)
        self._ask_at = 0.0

    async def of(
        self, held: float, ask: Callable[[], Awaitable[Iterable[str | None]]]
    ) -> frozenset[str] | None:
        """`ask` gives one name for each holder, and is called only while work is held."""
        if not held:
            return frozenset()
        if monotonic() < self._ask_at:
            return None
        try:
            async with asyncio.timeout(self._timeout_s):
                return named(await ask())
        except (NetError, TriggerError, AuthError, TimeoutError):
            self._ask_at = monotonic() + ASK_AGAIN_S
            return None
