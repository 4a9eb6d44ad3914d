"""What triggers share through `Context.shared`, such as a connection, and how it is closed."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

import structlog

from jobtide.runtime.cache import Entry, SingleFlight

Open = Callable[[], Coroutine[Any, Any, Any]]
Close = Callable[[Any], Awaitable[object]]

# Longer, and a hung server would delay the report of its own failure and the operator's exit.
_CLOSE_S = 2.0
_log = structlog.get_logger()


async def close_quietly(close: Callable[[], Awaitable[object]]) -> None:
    """Closing a broken connection often fails or hangs, and nothing can be done about it."""
    try:
        async with asyncio.timeout(_CLOSE_S):
            await close()
    except Exception as error:
        _log.debug("trigger did not close cleanly", error=type(error).__name__)


class Shared(Entry):
    __slots__ = ("_close", "_opening", "_value", "is_open", "keep_on_failure")

    def __init__(self, keep_on_failure: bool) -> None:
        self.keep_on_failure = keep_on_failure
        self.is_open = False
        self._opening = SingleFlight()

    async def get(self, open: Open, close: Close | None) -> Any:
        """If opening fails, all who wait get the error, and the next to ask tries again."""
        if not self.is_open:
            await self._opening.run(partial(self._open, open, close))
        return self._value

    async def aclose(self) -> None:
        await close_quietly(self._opening.aclose)
        if self.is_open and self._close:
            await close_quietly(partial(self._close, self._value))

    async def _open(self, open: Open, close: Close | None) -> None:
        self._value, self._close, self.is_open = await open(), close, True
