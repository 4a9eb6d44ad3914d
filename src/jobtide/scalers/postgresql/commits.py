"""Notices changes that no NOTIFY announces, such as a delayed task, a retry or a freed lock."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable

from jobtide.runtime.clock import monotonic
from jobtide.scalers.common.sharing import SharedRead

SHARE = 0.1
"""The most of one connection's time that a trigger's reads take, and all the checks together."""
_EVERY_S = 1.0


class Commits:
    """For all who sign in alike. A server on which nothing is written gets one query a second."""

    def __init__(self) -> None:
        self._snapshots: SharedRead[str] = SharedRead()
        self._turn = asyncio.Lock()
        self._rested_at = 0.0

    async def follow(
        self, snapshot: Callable[[], Awaitable[str]], differs: Callable[[], Awaitable[bool]]
    ) -> AsyncGenerator[bool]:
        """For `Wakeups`. Every commit changes `snapshot`, and `differs` then counts again."""
        yield True
        last = None
        while True:
            await asyncio.sleep(_EVERY_S)
            before, last = last, await self._snapshots.get(snapshot, max_age_s=0.8 * _EVERY_S)
            if last != before and await self._in_turn(differs):
                yield True

    async def _in_turn(self, differs: Callable[[], Awaitable[bool]]) -> bool:
        async with self._turn:
            await asyncio.sleep(self._rested_at - monotonic())
            began = monotonic()
            found = await differs()
            self._rested_at = began + (monotonic() - began) / SHARE
            return found
