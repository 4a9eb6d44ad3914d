"""How the loops of a large fleet take turns at what they share."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator

_WRITERS = 8
_LONGEST_TURN_S = 1
# More for one batch gains nothing from an API server.
_WIDEST_BATCH = 32
# Fewer than there are connections, so that a loop that wants one Job finds a connection free.
_CREATES_IN_FLIGHT = 64


class BatchLimiter:
    """Shares the creates that may be in flight evenly among the loops that are creating Jobs."""

    def __init__(self) -> None:
        self._count = 0

    @property
    def width(self) -> int:
        """How many creates each batch may have in flight now."""
        return max(min(_CREATES_IN_FLIGHT // self._count, _WIDEST_BATCH), 1)

    @contextlib.contextmanager
    def one_more(self) -> Iterator[None]:
        self._count += 1
        try:
            yield
        finally:
            self._count -= 1


class WriteLimiter:
    """Lets a few loops write status at once. One that overstays goes on, and holds up no other."""

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_WRITERS)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        await self._places.acquire()
        loop = asyncio.get_running_loop()
        place = loop.create_future()
        place.add_done_callback(lambda _: self._places.release())
        timer = loop.call_later(_LONGEST_TURN_S, place.cancel)
        try:
            yield
        finally:
            timer.cancel()
            place.cancel()
